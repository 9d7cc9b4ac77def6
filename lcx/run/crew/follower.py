"""A rank other than the leader: it builds the same job, and goes through the same stages."""

import logging
import multiprocessing
import os
import threading
import time
import traceback
from contextlib import suppress
from typing import NoReturn

from torch import distributed as dist

from lcx.core.errors import RunError, UserError
from lcx.kernels.backend import use_backend
from lcx.records.folder import RunFolder
from lcx.run.crew.board import Board, Order
from lcx.run.crew.group import joined, take_device
from lcx.run.job import Job
from lcx.run.logs import libraries_log_to
from lcx.run.signals import handle_stop_signals
from lcx.run.stages import run_stages
from lcx.run.status import unwatched
from lcx.tracking.sync import mark_failed

ECHO_SECONDS = 1
"""When one rank dies, the others' collectives fail too. They wait so long, and the cause is reported first."""
_leaving = threading.Lock()
"""Never released, so that a second thread cannot end the process while the first is marking the run."""


def follow(board: Board, order: Order, rank: int) -> None:
    handle_stop_signals(lambda *_: None)  # outside a fit, it is the leader that stops
    logging.getLogger("lcx").addHandler(logging.NullHandler())  # the leader gives the same warnings
    threading.Thread(target=_outlive_no_host, args=(board, order, rank), daemon=True).start()
    settings = order.config.settings
    with libraries_log_to(None), use_backend(settings.backend):
        try:
            take_device(settings, rank)
            job = Job.build(order.config, unwatched, order.adopted_spec, rank=rank)
            if job.data.fingerprint != order.data_hash:
                raise UserError("Its data differs from the first node's. Give every node the same files.")
            board.count("ready", 1)
            with joined(board, job.builder, rank) as ranks:
                try:
                    run_stages(job, RunFolder.of(order.config), ranks)
                except BaseException as error:  # while the group is still open, or others would fail first
                    _give_up(board, order, rank, error)
        except BaseException as error:
            _give_up(board, order, rank, error)


def _give_up(board: Board, order: Order, rank: int, error: BaseException) -> NoReturn:
    if isinstance(error, UserError):
        fault: Exception = UserError(f"Rank {rank}: {error}")
    else:
        told = str(error) if isinstance(error, RunError) else "".join(traceback.format_exception(error))
        fault = RunError(f"Rank {rank} has failed. {told}")
    time.sleep(ECHO_SECONDS)
    with suppress(dist.DistError):
        board.post("fault", fault)
    _leave(board, order, rank)


def _outlive_no_host(board: Board, order: Order, rank: int) -> None:
    if host := multiprocessing.parent_process():
        host.join()
        own = board.section(board.run)  # a connection of its own, since the other may be waiting
        with suppress(dist.DistError):
            own.post("fault", RunError(f"The process that started rank {rank} has died."))
        time.sleep(ECHO_SECONDS)  # a dying leader closes its pipe to us before it lets go of the run's lock
        _leave(own, order, rank)


def _leave(board: Board, order: Order, rank: int) -> NoReturn:
    """A leader that was killed outright could not mark its run, so the next rank does."""
    _leaving.acquire()
    try:
        if rank == 1 and not _is_over(board):
            folder = RunFolder.of(order.config)
            uri = order.config.settings.tracking.uri
            mark_failed(folder, "Rank 0 has died without warning.", uri, only_if_dead=True)
    finally:
        os._exit(0)


def _is_over(board: Board) -> bool:
    with suppress(dist.DistError):
        return bool(board.read("over"))
    return False
