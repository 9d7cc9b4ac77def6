"""What code asks of the simulated GPU: its launches, and the places where the host would wait for it."""

import ctypes
import sys
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

ROOT = f"{Path(__file__).parents[3]}/"
WAITS = ("sync", "upload")
"""Reading from the device, and a blocking copy to it. Each waits for all the work that is queued."""


class Counts:
    """`launches` is a number. `kernels` counts them by name, and `waits` counts by operator and line of lcx.

    `unpinned` likewise counts the uploads that were asked not to block, but are from memory where a large one would.
    """

    def __init__(self):
        self.kernels = Counter()
        self.waits = Counter()
        self.unpinned = Counter()

    @property
    def launches(self):
        return self.kernels.total()


_open = []


@contextmanager
def counting():
    """Gives the `Counts` of the block. Blocks may nest."""
    counts = Counts()
    _open.append(counts)
    try:
        yield counts
    finally:
        _open.remove(counts)


@contextmanager
def uncounted():
    """For work that stands in for a kernel, and that a real GPU would not do."""
    outer = _open.copy()
    _open.clear()
    try:
        yield
    finally:
        _open[:] = outer


def record(kind, name):
    """Note a `launch` of the kernel `name`, or one of the `WAITS` in the operator `name`."""
    for counts in _open:
        if kind == "launch":
            counts.kernels[name] += 1
        elif kind in WAITS:
            counts.waits[f"{kind} in {name} at {_caller()}"] += 1
        else:
            counts.unpinned[_caller()] += 1


@ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_char_p)
def record_from_shim(kind, name):
    record(kind.decode(), name.decode())


def _caller():
    """The innermost line of lcx on the stack, and the library's line through which it got here."""
    frame = sys._getframe(1)
    via = ""
    while frame:
        file = frame.f_code.co_filename
        if file.startswith((f"{ROOT}lcx/", f"{ROOT}kernels/")):
            return f"{file.removeprefix(ROOT)}:{frame.f_lineno}{via}"
        if not via and "site-packages" in file and "/torch/_" not in file:
            via = f" via {file.partition('site-packages/')[2]}:{frame.f_lineno}"
        frame = frame.f_back
    return f"no line of lcx{via}"
