"""Rank 0's side of the store: it posts each run for the agents, and at last the command's exit status."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from torch import distributed as dist

from lcx.config.schema import Config
from lcx.core.errors import RunError
from lcx.launcher.agent import Agent
from lcx.launcher.processes import FORK_SAFE, LAUNCHED, cause_of_death, local_agent
from lcx.launcher.store import POLL_SECONDS, Launch, connect, get, put, wait_until
from lcx.records.folder import RunFolder

ECHO_SECONDS = 1
"""When one rank dies, the others' collectives fail too. They wait so long, so that the cause is reported first."""


@contextmanager
def start_workers(config: Config, work: Callable[[int, dist.Store], None]) -> Iterator[dist.Store]:
    """Have every other rank call `work(rank, store)`, and yield that store once each has set "ready/RANK" on it.

    The workers end with the block. If one sets "failure" or dies, that is raised in place of what it does to rank 0.
    """
    if local_agent()[0].poll() is not None:
        local_agent.cache_clear()
    agent, file = local_agent()
    store = connect(file)
    run = str(store.add("runs", 1))
    surroundings = (Path.cwd(), sys.path, dict(os.environ)) if file else None  # a file is private, and a port is not
    ready = [f"{run}/ready/{rank}" for rank in range(1, config.settings.trainer.ranks)]

    def failure() -> Exception | None:
        try:
            return get(store, f"{run}/failure")
        except dist.DistError as error:
            return RunError(f"The other nodes are out of reach: {error}")

    try:
        put(store, run, Launch(config, work, surroundings))
        while not store.check(ready):
            if agent.poll() is not None:
                raise RunError(f"The agent that starts the ranks has died. {cause_of_death(agent.returncode)}")
            if cause := failure() or get(store, "left"):
                raise cause
            time.sleep(POLL_SECONDS)
        yield dist.PrefixStore(run, store)
    except BaseException as error:
        wait_until(failure, 2 * ECHO_SECONDS if isinstance(error, RuntimeError) else 0)
        if cause := failure():
            cause.add_note(f"To carry on: {RunFolder.of(config).command('resume')}")
            raise cause from None
        raise
    finally:
        with suppress(dist.DistError):
            put(store, f"{run}/over")


def run_under_torchrun(command: Callable[[], int]) -> int:
    """Run `command` in the first of the processes that torchrun or Slurm has started, and an agent in each other."""
    os.environ.update(FORK_SAFE | os.environ)
    _keeps_the_store_open, index, count = next(dist.rendezvous("env://"))
    os.environ[LAUNCHED] = str(count)
    if index > 0:
        return Agent(index).serve()
    store = connect("")
    status = 1
    try:
        status = command()
    finally:
        with suppress(dist.DistError):
            put(store, str(store.add("runs", 1)), status)
        time.sleep(1)  # for the agents to read it, since under Slurm the store ends with this process
    return status
