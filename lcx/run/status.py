"""What a run tells whoever is watching it."""

from collections.abc import Callable, Mapping
from typing import NamedTuple


class Validated(NamedTuple):
    """A point of the validation curve."""

    epoch: int
    scores: Mapping[str, float]
    is_last: bool


class Status(NamedTuple):
    stage: str
    done: int = 0
    total: int | None = None
    note: str = ""
    validated: Validated | None = None


Watcher = Callable[[Status], None]
"""It may raise `Pruned` to end the run."""


def unwatched(_status: Status) -> None:
    """The watcher of a run that shows nothing."""
