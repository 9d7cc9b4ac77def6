"""Ctrl-C and SIGTERM, treated alike."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from lcx.core.errors import Interrupted

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def interrupt(number: int, _frame: object = None) -> NoReturn:
    raise Interrupted(f"Stopped by {signal.Signals(number).name}.")


def handle_stop_signals(handler: Callable[[int, Any], None]) -> dict[int, Any]:
    """Install `handler` for both signals, and return the earlier ones. Only the main thread gets signals."""
    if threading.current_thread() is not threading.main_thread():
        return {}
    return {number: signal.signal(number, handler) for number in STOP_SIGNALS}


@contextmanager
def interruptible() -> Iterator[None]:
    """Either signal raises `Interrupted` inside the block."""
    before = handle_stop_signals(interrupt)
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
