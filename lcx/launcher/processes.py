"""Starting processes that do the slow imports once for many runs, and saying how one ended. It imports no torch."""

import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from multiprocessing import forkserver
from multiprocessing.context import ForkServerContext
from multiprocessing.process import BaseProcess
from typing import Any

LAUNCHED = "LCX_LAUNCHED_PROCESSES"
"""The variable that tells rank 0, and a sweep's workers, how many processes of torchrun or Slurm serve the command."""
FORK_SAFE = {"PYTORCH_NVML_BASED_CUDA_CHECK": "1"}
"""The environment in which no import starts CUDA, which a forked process could not use."""


def count_launched() -> int:
    return int(os.environ.get(LAUNCHED, 1))


@cache
def local_agent() -> tuple[subprocess.Popen[bytes], str]:
    """Start the agent of rank 0's own node, without waiting for its imports. It ends when this process does.

    It is a new interpreter, since multiprocessing would run the user's script again. Returns it and the file of its
    store, which is "" under torchrun.
    """
    file = "" if count_launched() > 1 else f"{tempfile.mkdtemp(prefix='lcx-')}/store"
    command = [sys.executable, "-P", "-m", "lcx.launcher.agent", str(os.getpid()), file]
    environment = FORK_SAFE | os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    return subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, start_new_session=True), file


def fork_server() -> ForkServerContext:
    """Start the process that `start_process` forks from, without waiting for its imports."""
    os.environ.update(FORK_SAFE | os.environ)
    forkserver.set_forkserver_preload(["lcx.run.start", "mlflow.store.tracking.sqlalchemy_store"])
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])  # or Ctrl-C would print its traceback
    try:
        forkserver.ensure_running()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
    return multiprocessing.get_context("forkserver")


def start_process(target: Callable[..., None], *arguments: Any) -> BaseProcess:
    """Call `target(*arguments)` in a process group of its own, which Ctrl-C reaches only through this process."""
    process = fork_server().Process(target=_enter, args=(dict(os.environ), target, arguments))
    process.start()
    return process


def cause_of_death(status: int | None) -> str:
    if status is None or status >= 0:
        return f"Its process exited with status {status}."
    hint = ", which most often means that it ran out of memory" if -status == signal.SIGKILL else ""
    return f"Its process was ended by signal {-status} ({signal.strsignal(-status)}){hint}."


def _enter(environment: dict[str, str], target: Callable[..., None], arguments: tuple[Any, ...]) -> None:
    os.setpgrp()
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    os.environ.clear()
    os.environ.update(environment)  # the server's may be older
    target(*arguments)
