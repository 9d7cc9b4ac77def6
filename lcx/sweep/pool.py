"""Worker processes that outlast a run, and are replaced when one kills them."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Generator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from multiprocessing.connection import Connection, wait
from typing import Self

from lcx.launcher.processes import cause_of_death, start_process
from lcx.run.status import Status, Validated
from lcx.sweep.messages import CheckRequest, Outcome, RunRequest

log = logging.getLogger(__name__)

POLL_SECONDS = 1.0


@dataclass(frozen=True)
class Assignment:
    label: str
    request: CheckRequest | RunRequest
    pruner: Callable[[Validated], str | None] | None = None
    """A callback that gives the reason to prune after a validation, if there is one."""


Workflow = Generator[Assignment, Outcome, None]
"""A trial or a final: it yields each run that it needs, and is sent that run's outcome."""
PoolWatcher = Callable[[int, str, Status | None], None]
"""A callback that is told a worker's number, its label and its status, or None once it is idle."""


class WorkerProcess:
    """The sweep's end of a worker process, with the workflow that it is on."""

    def __init__(self, index: int, workers: int, watch: PoolWatcher, warn: Callable[[str], None]) -> None:
        self.index = index
        self.workers = workers
        self.watch = watch
        self.warn = warn
        self.workflow: Workflow | None = None
        self.start()

    def start(self) -> None:
        self.pipe, theirs = multiprocessing.Pipe()
        self.process = start_process(_serve, theirs, self.index, self.workers)
        theirs.close()

    def begin(self, workflow: Workflow) -> None:
        self.workflow = workflow
        self._assign(next(workflow, None))

    def listen(self) -> None:
        """Act on the worker's next message: an outcome, a status or a warning."""
        assert self.workflow is not None
        match self._receive():
            case Outcome() as outcome:
                if outcome.needs_new_worker:
                    self.kill()
                try:
                    self._assign(self.workflow.send(outcome))
                except StopIteration:
                    self._assign(None)
            case Status() as status:
                self.watch(self.index, self.assignment.label, status)
                if status.validated:
                    pruner = self.assignment.pruner
                    self._send(pruner(status.validated) if pruner else None)
            case warning:
                self.warn(warning)

    def kill(self) -> None:
        self.process.kill()
        self.process.join()

    def _assign(self, assignment: Assignment | None) -> None:
        if assignment is None:
            self.workflow = None
            self.watch(self.index, "", None)
            return
        if not self.process.is_alive():
            self.pipe.close()
            self.start()
        self.assignment = assignment
        self.watch(self.index, assignment.label, Status("starting"))
        self._send(assignment.request)

    def _send(self, message: object) -> None:
        with suppress(OSError):  # it has just died, as the next wait will show
            self.pipe.send(message)

    def _receive(self) -> Status | Outcome | str:
        with suppress(EOFError, OSError):
            if self.pipe.poll():
                return self.pipe.recv()
        self.process.join(5)
        return Outcome("died", error=cause_of_death(self.process.exitcode), needs_new_worker=True)


class Pool:
    """Up to `workers` processes, which start when there is work for them."""

    def __init__(self, workers: int, watch: PoolWatcher) -> None:
        self.workers = workers
        self.watch = watch
        self.processes: list[WorkerProcess] = []
        self.warn_once = cache(partial(log.warning, "%s"))  # or each trial would repeat it

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """Stop the workers. A busy one gets to save its run, unless a second signal comes first."""
        try:
            for worker in self.processes:
                worker.pipe.close()
                worker.process.terminate()
            for worker in self.processes:
                worker.process.join()
        finally:
            for worker in self.processes:
                worker.kill()
            for workflow in (worker.workflow for worker in self.processes if worker.workflow):
                workflow.close()

    def work(self, take: Callable[[], Workflow | None], is_pending: Callable[[], bool] = lambda: False) -> None:
        """Run workflows until there is none to `take`, under way here, or pending, as on another machine."""
        while True:
            while len(self._busy()) < self.workers and (workflow := take()):
                self._idle_worker().begin(workflow)
            if not (busy := self._busy()) and not is_pending():
                return
            ready = wait([end for worker in busy for end in (worker.pipe, worker.process.sentinel)], POLL_SECONDS)
            for worker in busy:
                if worker.pipe in ready or worker.process.sentinel in ready:
                    worker.listen()

    def run_one(self, assignment: Assignment) -> Outcome:
        outcomes = []

        def only_workflow() -> Workflow:
            outcomes.append((yield assignment))

        workflows = iter([only_workflow()])
        self.work(lambda: next(workflows, None))
        return outcomes[0]

    def _busy(self) -> list[WorkerProcess]:
        return [worker for worker in self.processes if worker.workflow]

    def _idle_worker(self) -> WorkerProcess:
        if len(self._busy()) == len(self.processes):
            self.processes.append(WorkerProcess(len(self.processes), self.workers, self.watch, self.warn_once))
        return next(worker for worker in self.processes if not worker.workflow)


def _serve(pipe: Connection, index: int, workers: int) -> None:
    threading.Thread(target=_die_with_the_sweep, daemon=True).start()
    from lcx.sweep.worker import Worker, limit_to_share

    limit_to_share(index, workers)
    Worker(pipe).serve()


def _die_with_the_sweep() -> None:
    if sweep := multiprocessing.parent_process():
        sweep.join()
        os.killpg(os.getpid(), signal.SIGKILL)
