"""Logging a run to MLflow while it goes on."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol

from lcx.config.overrides import Tree
from lcx.records.folder import Result, RunFolder
from lcx.tracking.store import TrackingStore, resolve_uri, without_password
from lcx.tracking.sync import Mirror, Tags

log = logging.getLogger(__name__)

PUSH_EVERY_SECONDS = 5


class LiveCopy(Protocol):
    """What a live run needs of its copy in MLflow. A `Mirror` is one."""

    model_uri: str | None
    """The address of the run's model, once a push has logged it."""

    def push(self, result: Result) -> object: ...

    def push_metrics(self) -> None: ...


class Tracker:
    """Enters a new run into MLflow, from this process. `TrackerProcess` does the same from another.

    Args:
        blank_database: As `TrackingStore` takes it.
    """

    def __init__(self, blank_database: bytes | None = None) -> None:
        self._blank_database = blank_database
        self.model_uri: str | None = None

    def open(self, uri: str | None) -> None:
        """Open the store, or raise `StoreError`."""
        self._store = TrackingStore(uri, self._blank_database)

    def create_run(self, folder: RunFolder, config: Tree, started: float, tags: Tags | None) -> str:
        """Create the run in the open store, and return its id."""
        self._mirror = Mirror.create(self._store, folder, config, started, tags)
        return self._mirror.mlflow_id

    def push(self, result: Result) -> str | None:
        """Bring the run up to date, and return its `model_uri`."""
        self._mirror.push(result)
        self.model_uri = self._mirror.model_uri
        return self.model_uri

    def push_metrics(self) -> None:
        self._mirror.push_metrics()


@contextmanager
def following(copy: LiveCopy, folder: RunFolder, result: Result, uri: str | None) -> Iterator[None]:
    """Keep `copy` up to date from a thread, so that a slow or lost server never holds up training."""
    stop = threading.Event()

    def follow() -> None:
        _attempt(lambda: copy.push(result))
        while not stop.wait(PUSH_EVERY_SECONDS):
            _attempt(copy.push_metrics)

    thread = threading.Thread(target=follow, daemon=True)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        if not _attempt(lambda: copy.push(folder.read_result())):
            store = without_password(resolve_uri(uri))
            log.warning(
                "MLflow at %s is behind. The run folder is whole; later, run: %s", store, folder.command("sync")
            )


def _attempt(push: Callable[[], object]) -> bool:
    try:
        push()
    except Exception as error:  # whatever it was, the next push makes up for this one
        log.info("Could not update the MLflow store: %s", error)
        return False
    return True
