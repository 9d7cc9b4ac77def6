"""The MLflow store that a command names."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from lcx.core.errors import UserError

if TYPE_CHECKING:
    from lcx.tracking.store import TrackingStore

URI_PREFIX = "tracking.uri="


def split_off_uri(words: Sequence[str]) -> tuple[str | None, list[str]]:
    return split_off(URI_PREFIX, words)


def split_off(prefix: str, words: Sequence[str]) -> tuple[str | None, list[str]]:
    """What follows `prefix` in the last word that has it, and the words that do not."""
    values = [word.removeprefix(prefix) for word in words if word.startswith(prefix)]
    return values[-1] if values else None, [word for word in words if not word.startswith(prefix)]


def existing_store(uri: str | None) -> "TrackingStore":
    """Open a store for a command that only reads, and so should not leave an empty one behind."""
    from lcx.tracking.store import TrackingStore, database_of, resolve_uri
    from lcx.tracking.sync import close_dead_runs

    if (database := database_of(resolve_uri(uri))) and not database.is_file():
        raise UserError(f"There is no store at {database}. Go to where your runs started, or give {URI_PREFIX}URI.")
    close_dead_runs(store := TrackingStore(uri))
    return store
