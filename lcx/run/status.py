"""What a run tells whoever is watching it."""

from collections.abc import Callable
from typing import NamedTuple


class Status(NamedTuple):
    stage: str
    done: int = 0
    total: int | None = None
    note: str = ""


Watcher = Callable[[Status], None]


def unwatched(_status: Status) -> None:
    """The watcher of a run that shows nothing."""
