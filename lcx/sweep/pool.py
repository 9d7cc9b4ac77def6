"""Worker processes that outlast a run, and are replaced when one kills them."""

import logging
import multiprocessing
import os
import signal
import threading
from collections.abc import Callable, Generator
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import Self

from lcx.launcher.processes import cause_of_death, start_process
from lcx.run.status import Status, Validated
from lcx.sweep.orders import CheckOrder, Outcome, RunOrder

log = logging.getLogger(__name__)

POLL_SECONDS = 1.0


@dataclass(frozen=True)
class Assignment:
    label: str
    order: CheckOrder | RunOrder
    judge: Callable[[Validated], str | None] | None = None
    """Returns a reason to prune, if there is one."""


Job = Generator[Assignment, Outcome, None]
PoolWatcher = Callable[[int, str, Status | None], None]
"""It is told a worker's number, its label and its status, or None once it is idle."""


class Slot:
    """A worker, and the job that it is on."""

    job: Job | None = None
    assignment: Assignment

    def __init__(self, index: int, workers: int) -> None:
        self.index, self.workers = index, workers
        self.start()

    def start(self) -> None:
        self.pipe, theirs = multiprocessing.Pipe()
        self.process = start_process(_serve, theirs, self.index, self.workers)
        theirs.close()

    def replace(self) -> None:
        self.kill()
        self.pipe.close()
        self.start()

    def kill(self) -> None:
        self.process.kill()
        self.process.join()

    def receive(self) -> Status | Outcome | str:
        with suppress(EOFError, OSError):
            if self.pipe.poll():
                return self.pipe.recv()
        self.process.join(5)
        return Outcome("died", error=cause_of_death(self.process.exitcode), spoils_worker=True)


class Pool:
    def __init__(self, workers: int, watch: PoolWatcher) -> None:
        self.workers, self.watch = workers, watch
        self.slots: list[Slot] = []
        self.warned: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """A busy worker gets to save its run, unless a second signal comes first."""
        try:
            for slot in self.slots:
                slot.pipe.close()
                slot.process.terminate()
            for slot in self.slots:
                slot.process.join()
        finally:
            for slot in self.slots:
                slot.kill()
            for job in (slot.job for slot in self.slots if slot.job):
                job.close()

    def work(self, next_job: Callable[[], Job | None], is_pending: Callable[[], bool] = lambda: False) -> None:
        """Until there is no job to take, none under way, and none pending, as one on another machine may be."""
        while True:
            while len(self._busy()) < self.workers and (job := next_job()):
                slot = self._idle_slot()
                slot.job = job
                self._advance(slot, None)
            if not (busy := self._busy()) and not is_pending():
                return
            ready = wait([end for slot in busy for end in (slot.pipe, slot.process.sentinel)], POLL_SECONDS)
            for slot in busy:
                if slot.pipe in ready or slot.process.sentinel in ready:
                    self._hear(slot)

    def _busy(self) -> list[Slot]:
        return [slot for slot in self.slots if slot.job]

    def _idle_slot(self) -> Slot:
        if len(self._busy()) == len(self.slots):
            self.slots.append(Slot(len(self.slots), self.workers))
        return next(slot for slot in self.slots if not slot.job)

    def _advance(self, slot: Slot, outcome: Outcome | None) -> None:
        try:
            slot.assignment = slot.job.send(outcome)  # type: ignore[union-attr, arg-type]
        except StopIteration:
            slot.job = None
            self.watch(slot.index, "", None)
            return
        if not slot.process.is_alive():
            slot.replace()
        self.watch(slot.index, slot.assignment.label, Status("starting"))
        with suppress(OSError):  # it has just died, as the next wait will show
            slot.pipe.send(slot.assignment.order)

    def _hear(self, slot: Slot) -> None:
        message = slot.receive()
        if isinstance(message, Outcome):
            if message.spoils_worker:
                slot.kill()
            self._advance(slot, message)
        elif isinstance(message, Status):
            self.watch(slot.index, slot.assignment.label, message)
            if message.validated:
                reason = judge(message.validated) if (judge := slot.assignment.judge) else None
                with suppress(OSError):
                    slot.pipe.send(reason)
        elif message not in self.warned:  # or each trial would repeat it
            self.warned.add(message)
            log.warning("%s", message)


def _serve(pipe: Connection, index: int, workers: int) -> None:
    threading.Thread(target=_die_with_the_sweep, daemon=True).start()
    from lcx.sweep.worker import Worker, take_share

    take_share(index, workers)
    Worker(pipe).serve()


def _die_with_the_sweep() -> None:
    if sweep := multiprocessing.parent_process():
        sweep.join()
        os.killpg(os.getpid(), signal.SIGKILL)
