"""A tracker in a process of its own, which imports MLflow on another core while the run's process imports torch."""

import gc
import logging
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from multiprocessing.connection import Connection, Pipe
from pathlib import Path
from typing import Any

from lcx.config.overrides import Tree
from lcx.core.errors import UserError, first_line
from lcx.records.folder import Result, RunFolder
from lcx.tracking.live import Tracker
from lcx.tracking.store import StoreError, TrackingStore, database_of, is_open_to_us, resolve_uri
from lcx.tracking.sync import Tags

# It takes this process's `sys.path`, so that it finds the same lcx, and no file in the current folder hides a library.
_START = "import sys; sys.path[:] = sys.argv[2:]; from lcx.tracking.process import serve; serve(int(sys.argv[1]))"


class TrackerProcess(Tracker):
    """Has each call carried out by the `Tracker` at the other end of `connection`, and waits for its answer."""

    def __init__(self, connection: Connection) -> None:
        super().__init__()
        self._connection = connection

    def open(self, uri: str | None) -> None:
        self._call(Tracker.open, uri)

    def create_run(self, folder: RunFolder, config: Tree, started: float, tags: Tags | None) -> str:
        return str(self._call(Tracker.create_run, folder, config, started, tags))

    def push(self, result: Result) -> str | None:
        self.model_uri = self._call(Tracker.push, result)
        return self.model_uri

    def push_metrics(self) -> None:
        self._call(Tracker.push_metrics)

    def _call(self, method: Callable[..., Any], *arguments: Any) -> Any:
        try:
            self._connection.send((method, arguments))
            answer = self._connection.recv()
        except (EOFError, OSError) as error:
            raise StoreError(
                "The process that logs to MLflow has ended. To do without it, add tracking.uri=none."
            ) from error
        if isinstance(answer, StoreError):
            raise answer
        return answer


@contextmanager
def tracker_for(uri: str | None) -> Iterator[Tracker]:
    """A tracker that gets ready in the background. The store at `uri` is not touched until the tracker opens it.

    Where that would gain nothing, since MLflow is imported already or is not needed, the tracker works in this process.
    """
    if "mlflow" in sys.modules or not is_open_to_us(uri):
        yield Tracker()
        return
    ours, theirs = Pipe()
    command = [sys.executable, "-c", _START, str(theirs.fileno()), *sys.path]
    # A stop signal to the run's process group must not reach it, since it has then to mark the run as killed.
    process = subprocess.Popen(command, pass_fds=[theirs.fileno()], stdin=subprocess.DEVNULL, process_group=0)
    theirs.close()
    try:
        with ours:
            ours.send(uri)
            yield TrackerProcess(ours)
    finally:
        process.terminate()  # every call has had its answer
        process.wait()


def serve(descriptor: int) -> None:
    """Answer calls on the connection with that file descriptor. It closes when the run's process ends, in any way."""
    logging.captureWarnings(True)
    logging.disable()  # errors go back as answers, and MLflow's chatter is not for the terminal
    with Connection(descriptor) as connection, suppress(EOFError, ConnectionError):
        gc.disable()
        uri = connection.recv()
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that no temporary folder is left
        tracker = _ready_tracker(uri)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # or a signal during Python's exit would print a traceback
        gc.freeze()
        gc.enable()
        while True:
            method, arguments = connection.recv()
            try:
                answer = method(tracker, *arguments)
            except Exception as error:  # which may not survive pickling
                answer = StoreError(str(error) if isinstance(error, UserError) else first_line(error))
            connection.send(answer)


def _ready_tracker(uri: str | None) -> Tracker:
    """Do what takes long. A new database is made in a temporary folder, since the run may yet be refused."""
    database = database_of(resolve_uri(uri))
    import_module("mlflow.store.tracking.sqlalchemy_store" if database else "mlflow")
    if database is None or database.exists():
        return Tracker()
    with tempfile.TemporaryDirectory(prefix="lcx-") as scratch:
        TrackingStore(scratch)
        return Tracker(Path(scratch, "mlflow.db").read_bytes())
