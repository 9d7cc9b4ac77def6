"""Keeping libraries' chatter out of the terminal, and in the run's log."""

import logging
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lcx.run.signals import interruptible

# These install handlers of their own, or would fall back on Python's, which prints.
LIBRARIES = (
    "pytorch_lightning",
    "lightning_fabric",
    "lightning_utilities",
    "mlflow",
    "alembic",
    "urllib3",
    "matplotlib",
    "pooch",
    "transformers",
    "huggingface_hub",
    "datasets",
    "accelerate",
    "py.warnings",
)


class _LogFile(logging.FileHandler):
    """A run's log. On a full disk it loses lines in silence. The next checkpoint will tell of that."""

    def flush(self) -> None:
        with suppress(OSError):
            super().flush()

    def close(self) -> None:
        with suppress(OSError):
            super().close()

    def handleError(self, record: logging.LogRecord) -> None:
        if not isinstance(sys.exception(), OSError):
            super().handleError(record)


@contextmanager
def libraries_log_to(path: Path | None) -> Iterator[None]:
    """Send libraries' messages and warnings to a file, or nowhere. lcx's own are copied there, not diverted."""
    handler = logging.NullHandler() if path is None else _LogFile(path, encoding="utf-8")
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    own = logging.getLogger("lcx")
    before = [(logger, logger.handlers, logger.propagate) for logger in map(logging.getLogger, LIBRARIES)]
    for logger, _, _ in before:
        logger.handlers = [handler]
        logger.propagate = False
    own_handlers: list[logging.Handler] = [handler] if path else []
    if path and not own.hasHandlers() and logging.lastResort:  # which Python stops using once there is a handler
        own_handlers.append(logging.lastResort)
    for added in own_handlers:
        own.addHandler(added)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, category, *_: logging.getLogger("py.warnings").warning(
                "%s: %s", category.__name__, message
            )
            yield
    finally:
        for added in own_handlers:
            own.removeHandler(added)
        handler.close()
        for logger, handlers, propagate in before:
            logger.handlers = handlers
            logger.propagate = propagate


@contextmanager
def quietly() -> Iterator[None]:
    """Silence the libraries, and have a stop signal raise `Interrupted`."""
    with interruptible(), libraries_log_to(None):
        yield
