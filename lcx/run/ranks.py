"""Rank 0: it calls up the other ranks for one run, and ends the run if one of them fails."""

import _thread
import logging
import os
import signal
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import torch
from torch import distributed as dist

from lcx.config.settings import Settings
from lcx.core.errors import Interrupted, Pruned, RunError, UserError
from lcx.parallel.ranks import Ranks
from lcx.records.folder import RunFolder
from lcx.run.crew.board import POLL_SECONDS, Board, Order, count_hosts
from lcx.run.crew.follower import ECHO_SECONDS
from lcx.run.crew.group import alone, joined
from lcx.run.crew.host import Crew
from lcx.run.job import Job
from lcx.run.status import Status
from lcx.tracking.sync import mark_failed

log = logging.getLogger(__name__)

INTERRUPT_AFTER_SECONDS, EXIT_AFTER_SECONDS = 5, 30
"""From another rank's failure: for a leader that is at work by itself, and for one stuck in a GPU's collective."""


def require_hosts(settings: Settings) -> None:
    trainer, hosts = settings.trainer, count_hosts()
    if hosts == 1 and trainer.num_nodes > 1:
        raise UserError(
            f"trainer.num_nodes={trainer.num_nodes} needs lcx to be started on each node. Add launcher=slurm, or use "
            f"torchrun --nnodes {trainer.num_nodes} ... -m lcx."
        )
    if hosts not in (trainer.num_nodes, trainer.ranks):
        raise UserError(
            f"{hosts} processes were started, but trainer.devices={trainer.devices} and "
            f"trainer.num_nodes={trainer.num_nodes}. Start one for each device, or one for each node."
        )


@contextmanager
def leading(job: Job, folder: RunFolder) -> Iterator[Ranks]:
    if (count := job.config.settings.trainer.ranks) == 1:
        yield alone(job.config.settings)
        return
    job.watch(Status("starting ranks"))
    with (
        _crew(Order(job.config, job.adopted_spec, job.data.fingerprint)) as crew,
        _watched(crew, folder, job.config.settings.tracking.uri),
    ):
        while crew.board.count("ready") < count - 1:
            if fault := crew.board.read("fault"):
                raise fault
            time.sleep(POLL_SECONDS)
        with joined(crew.board, job.builder, 0) as ranks:
            try:
                yield ranks
            except (Pruned, Interrupted, UserError, RunError):
                crew.board.post("over")  # before the group closes, which the others would take for a failure
                raise


@contextmanager
def _crew(order: Order) -> Iterator[Crew]:
    with tempfile.TemporaryDirectory(prefix="lcx-") as scratch:
        whole = Board(Path(scratch, "board") if count_hosts() == 1 else None)
        board, threads = whole.section(whole.count("runs") + 1), torch.get_num_threads()
        board.post("order", order)
        whole.count("runs", 1)
        crew = Crew(board, order, 0, count_hosts())
        torch.set_num_threads(crew.threads)
        try:
            yield crew
        finally:
            with suppress(dist.DistError):
                board.post("over")
            crew.dismiss()
            torch.set_num_threads(threads)


@contextmanager
def _watched(crew: Crew, folder: RunFolder, tracking_uri: str | None) -> Iterator[None]:
    """Whatever another rank's failure does to this one, it is raised as that failure."""
    done, failed, faults = threading.Event(), threading.Event(), []
    board = crew.board.section(crew.board.run)  # a connection for this thread

    def watch() -> None:
        while not done.wait(POLL_SECONDS):
            try:
                crew.report_deaths(board)
                fault = None if board.read("over") else board.read("fault")
            except dist.DistError as error:
                fault = RunError(f"The other nodes are out of reach: {error}")
            if fault:
                faults.append(fault)
                failed.set()
                if not done.wait(INTERRUPT_AFTER_SECONDS):
                    _thread.interrupt_main(signal.SIGTERM)
                if not done.wait(EXIT_AFTER_SECONDS - INTERRUPT_AFTER_SECONDS):
                    log.error("%s\nTo carry on: %s", fault, folder.command("resume"))
                    mark_failed(folder, str(fault), tracking_uri)
                    os._exit(1)

    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    try:
        yield
    except BaseException as error:
        if failed.wait(2 * ECHO_SECONDS if isinstance(error, RuntimeError) else 0):
            faults[0].add_note(f"To carry on: {folder.command('resume')}")
            raise faults[0] from None
        raise
    finally:
        done.set()
        thread.join()
