"""Starting processes that need not import torch again, and saying how one ended."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Callable
from multiprocessing import forkserver
from multiprocessing.context import ForkServerContext
from multiprocessing.process import BaseProcess
from types import ModuleType
from typing import Any


def fork_server() -> ForkServerContext:
    """Processes fork from one that has done the imports. This starts it, and does not wait for them."""
    os.environ.setdefault("PYTORCH_NVML_BASED_CUDA_CHECK", "1")  # so that no import there starts CUDA
    forkserver.set_forkserver_preload(["lcx.run.start", "mlflow.store.tracking.sqlalchemy_store"])
    blocked = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])  # or Ctrl-C would print its traceback
    try:
        forkserver.ensure_running()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, blocked)
    return multiprocessing.get_context("forkserver")


def start_process(target: Callable[..., None], *arguments: Any) -> BaseProcess:
    """In a process group of its own, so that Ctrl-C reaches it only through this process."""
    process = fork_server().Process(target=_enter, args=(dict(os.environ), target, arguments))
    # multiprocessing would run the main script again in the child, and a script that calls `lcx.launch` has no guard.
    main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        process.start()
    finally:
        sys.modules["__main__"] = main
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
