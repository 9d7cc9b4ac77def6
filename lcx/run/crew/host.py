"""A host: a process that forks some of a run's ranks, and sees them out."""

import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress

import torch
from torch import distributed as dist

from lcx.core.errors import RunError
from lcx.launcher.processes import cause_of_death, fork_server, start_process
from lcx.run.crew.board import HOSTS, POLL_SECONDS, Board, Order
from lcx.run.signals import handle_stop_signals

GRACE_SECONDS = 15
"""For ranks to mark the run as failed when the leader has died, and for hosts to hear that it is done."""


class Crew:
    """One host's ranks. Rank 0 is not among them, since it is the first host itself."""

    def __init__(self, board: Board, order: Order, host: int, hosts: int) -> None:
        share = order.config.settings.trainer.ranks // hosts
        self.board, self.threads = board, max(1, torch.get_num_threads() // share)
        ranks = range(max(1, host * share), (host + 1) * share)
        self.processes = {rank: start_process(_follow, board, order, rank, self.threads) for rank in ranks}

    def report_deaths(self, board: Board) -> None:
        for rank, process in self.processes.items():
            if process.exitcode:
                board.post("fault", RunError(f"Rank {rank} has died. {cause_of_death(process.exitcode)}"))

    def pass_on(self, number: int) -> None:
        for process in self.processes.values():
            if process.pid and process.is_alive():
                os.kill(process.pid, number)

    def dismiss(self, grace: float = 0) -> None:
        deadline = time.monotonic() + grace
        for process in self.processes.values():
            process.join(max(0, deadline - time.monotonic()))
            process.kill()
            process.join()


def run_on_hosts(command: Callable[[], int]) -> int:
    """In each of the processes that torchrun or Slurm has started. The first runs `command`, and the rest serve it."""
    fork_server()
    _keeps_the_store_open, host, hosts = next(dist.rendezvous("env://"))
    board = Board()
    if host:
        return _serve(board, host, hosts)
    os.environ[HOSTS], status = str(hosts), 1
    try:
        return (status := command())
    finally:
        with suppress(dist.DistError):
            board.post("exit", status)
            deadline = time.monotonic() + GRACE_SECONDS
            while board.count("gone") < hosts - 1 and time.monotonic() < deadline:
                time.sleep(POLL_SECONDS)


def _serve(board: Board, host: int, hosts: int) -> int:
    crew, run, deadline = None, 0, float("inf")

    def stop(number: int, _frame: object) -> None:
        """The ranks ask the leader to save and stop. If it is dead, they have that long to say so."""
        nonlocal deadline
        deadline = min(deadline, time.monotonic() + 2 * GRACE_SECONDS)
        if crew:
            crew.pass_on(signal.SIGTERM)

    handle_stop_signals(stop)
    try:
        while (status := board.read("exit")) is None:
            if time.monotonic() > deadline:
                if crew:
                    crew.board.post("fault", RunError(f"Node {host} was stopped."))
                return 1
            if crew and (crew.board.read("over") or board.count("runs") > run):
                crew.dismiss()
                crew = None
            if crew:
                crew.report_deaths(crew.board)
            elif (latest := board.count("runs")) > run:
                section = board.section(run := latest)
                crew = Crew(section, section.read("order"), host, hosts)
            time.sleep(POLL_SECONDS)
        board.count("gone", 1)
    except dist.DistError:  # the store has gone with the leader
        return 1
    finally:
        if crew:
            crew.dismiss(GRACE_SECONDS)
    return int(status)


def _follow(board: Board, order: Order, rank: int, threads: int) -> None:
    from lcx.run.crew.follower import follow  # so that a host need not import Lightning

    torch.set_num_threads(threads)
    follow(board, order, rank)
