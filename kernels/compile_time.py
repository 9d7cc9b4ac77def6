"""A clock that stands still while kernels are compiled, so that the first method of a comparison does not pay for all.

Loading a compiled kernel from disk counts as compiling, and so does importing the compiler.
"""

import functools
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager


class _Stopwatch:
    """Adds up the time between `start` and `stop`. Calls may nest, and may come from any thread."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self._depth = 0
        self._began = 0.0
        self._lock = threading.Lock()

    def start(self, at: float) -> None:
        with self._lock:
            if not self._depth:
                self._began = at
            self._depth += 1

    def stop(self) -> None:
        with self._lock:
            self._depth -= 1
            if not self._depth:
                self.seconds += time.perf_counter() - self._began


_compilers = _Stopwatch()  # one for the process, as the compiled kernels are


def compile_seconds() -> float:
    """How long this process has spent on compiling kernels so far."""
    return _compilers.seconds


def work_clock() -> float:
    """`time.perf_counter` less `compile_seconds`. Every time that lcx reports as a cost is read from this."""
    return time.perf_counter() - _compilers.seconds


@contextmanager
def compiling() -> Iterator[None]:
    """Count the block as compiling."""
    _compilers.start(time.perf_counter())
    try:
        yield
    finally:
        _compilers.stop()


def compiled_since(began: float) -> None:
    """Count the time since the `time.perf_counter()` of `began` as compiling, where that is known only afterwards."""
    _compilers.start(began)
    _compilers.stop()


@functools.cache
def watch_numba() -> None:
    """From now on, count the time for which Numba holds its compiler's lock. It reads its cache under that too."""
    from numba.core import event

    class Listener(event.Listener):
        def on_start(self, _: object) -> None:
            _compilers.start(time.perf_counter())

        def on_end(self, _: object) -> None:
            _compilers.stop()

    event.register("numba:compiler_lock", Listener())
