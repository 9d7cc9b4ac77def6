"""The agent: a process that does the imports once, and then starts and ends one node's workers for each run."""

import importlib
import multiprocessing
import os
import shutil
import signal
import sys
from contextlib import suppress
from pathlib import Path

import torch.multiprocessing
from torch import distributed as dist

from lcx.core.errors import RunError
from lcx.launcher.processes import cause_of_death, count_launched
from lcx.launcher.store import Launch, connect, get, put, wait_until
from lcx.records.folder import RunFolder
from lcx.tracking.sync import mark_failed

INTERRUPT_AFTER_SECONDS = 5
"""Rank 0 may miss a worker's failure, while it is at work by itself."""
KILL_AFTER_SECONDS = 25
"""It may then miss the interrupt too, in a GPU's collective."""


class Agent:
    """The agent for the `index`th of torchrun's processes. Agent 0 is a child of rank 0, and is given its pid."""

    def __init__(self, index: int, file: str = "", rank_0: int | None = None) -> None:
        self.index = index
        self.file = file
        self.rank_0 = rank_0
        self.run = 0
        self.is_leaving = False

    def serve(self) -> int:
        """Serve each run in turn. Returns the command's exit status, or 1 if the agent leaves before there is one."""
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._pass_on_stop)
        importlib.import_module("lcx.run.ranks")  # for the workers to inherit
        with suppress(dist.DistError):  # the store has gone with rank 0
            store = connect(self.file)
            while isinstance(posted := self._next(store), Launch):
                try:
                    self._run_workers(posted, store)
                finally:
                    self._watch_rank_0(posted, store)
            return 1 if posted is None else posted
        return 1

    def _pass_on_stop(self, _number: int, _frame: object) -> None:
        """A worker that gets SIGTERM asks rank 0 to save the run and stop. Agent 0 stays as long as rank 0 does."""
        self.is_leaving = self.index > 0
        for worker in multiprocessing.active_children():
            worker.terminate()

    def _next(self, store: dist.Store) -> Launch | int | None:
        self.run += 1
        wait_until(lambda: self.is_leaving or self._is_orphan() or store.check([str(self.run)]))
        if self.is_leaving:
            put(store, "left", RunError(f"Process {self.index} of torchrun or Slurm was stopped."))
        return get(store, str(self.run))

    def _is_orphan(self) -> bool:
        return self.rank_0 not in (None, os.getppid())

    def _is_over(self, store: dist.Store) -> bool:
        return self._is_orphan() or store.check([f"{self.run}/over"]) or store.check([str(self.run + 1)])

    def _run_workers(self, launch: Launch, store: dist.Store) -> None:
        """Keep this agent's share of the ranks running until the run is over, or has failed anywhere."""
        failure = f"{self.run}/failure"
        share = launch.config.settings.trainer.ranks // count_launched()
        ranks = range(max(1, self.index * share), (self.index + 1) * share)

        def work(local_rank: int) -> None:
            launch.work(ranks[local_rank], dist.PrefixStore(str(self.run), connect(self.file)))

        launch.adopt_surroundings()
        workers = torch.multiprocessing.start_processes(work, (), len(ranks), join=False, start_method="fork").processes
        try:
            wait_until(lambda: self._is_over(store) or store.check([failure]) or any(each.exitcode for each in workers))
            for rank, worker in zip(ranks, workers, strict=True):
                if worker.exitcode:
                    put(store, failure, RunError(f"Rank {rank} has died. {cause_of_death(worker.exitcode)}"))
        finally:
            for worker in workers:
                worker.kill()
            for worker in workers:
                worker.join()

    def _watch_rank_0(self, launch: Launch, store: dist.Store) -> None:
        """End a rank 0 that has missed a worker's failure, and mark the run of one that was killed outright."""
        cause = "Rank 0 has died without warning."
        if self.rank_0 and not wait_until(lambda: self._is_over(store), INTERRUPT_AFTER_SECONDS):
            os.kill(self.rank_0, signal.SIGINT)
            if not wait_until(lambda: self._is_over(store), KILL_AFTER_SECONDS):
                cause = str(get(store, f"{self.run}/failure"))
                print(cause, file=sys.stderr)
                os.kill(self.rank_0, signal.SIGKILL)
                wait_until(self._is_orphan)
        if self._is_orphan() and (folder := RunFolder.of(launch.config)).holds_a_run():
            mark_failed(folder, cause, launch.config.settings.tracking.uri, only_if_dead=True)


if __name__ == "__main__":
    parent, store_file = sys.argv[1:]
    Agent(0, store_file, int(parent)).serve()
    if store_file:
        shutil.rmtree(Path(store_file).parent)
