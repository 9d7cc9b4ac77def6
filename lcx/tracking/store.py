"""The MLflow store: a SQLite file with its artifacts beside it, or a server.

MLflow takes as long to import as torch does, so this package imports it only once a store is opened.
"""

import logging
import os
import re
import sqlite3
import uuid
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from filelock import FileLock

from lcx.config.schema import IN_JOB
from lcx.core.errors import UserError, first_line
from lcx.core.files import atomically, lies_in

if TYPE_CHECKING:
    from mlflow.entities import Run

log = logging.getLogger(__name__)

SQLITE = "sqlite:///"
ARTIFACTS = "lcx-artifacts"
NO_STORE = "none"
"""As `tracking.uri`, it leaves a run with its folder alone."""
ARTIFACT_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "source"),
    ("model_versions", "storage_location"),
)
"""The tables and columns in which MLflow's database says where files are."""


class StoreError(UserError):
    """The store does not answer, or will not take a run. The run itself is not at fault."""


def resolve_uri(uri: str | None) -> str:
    """A local store as an absolute SQLite URI, and any other as it is. A folder stands for the mlflow.db inside it."""
    uri = uri or os.environ.get("MLFLOW_TRACKING_URI") or "mlruns"
    options = ""
    if (path := database_of(uri)) is not None:
        options = "".join(uri.partition("?")[1:])
    elif urlsplit(uri).scheme in ("", "file") and uri not in ("databricks", NO_STORE):
        path = _local_path(uri)
        path = path if path.suffix == ".db" else path / "mlflow.db"
    else:
        return uri
    # SQLAlchemy decodes the path of a URI, and ends it at a question mark.
    escaped = str(path.expanduser().absolute()).replace("%", "%25").replace("?", "%3F")
    return f"{SQLITE}{escaped}{options}"


def database_of(uri: str) -> Path | None:
    """The file that a SQLite URI names."""
    return Path(unquote(uri.removeprefix(SQLITE).partition("?")[0])) if uri.startswith(SQLITE) else None


def _local_path(uri: str) -> Path:
    return Path(unquote(urlsplit(uri).path) if uri.startswith("file:") else uri)


def local_folder(place: str) -> Path | None:
    """The folder that an address of artifacts names, if that is on this machine."""
    return _local_path(place) if urlsplit(place).scheme in ("", "file") else None


def may_be_sent(path: Path, folder: Path) -> bool:
    """Whether a path is truly part of `folder`. A link in a stranger's run must not send a private file to a store."""
    if not (is_inside := lies_in(path, folder)):
        log.warning("%s links to a place outside %s, so it is not sent to MLflow.", path, folder)
    return is_inside


def without_password(uri: str) -> str:
    parts = urlsplit(uri)
    return str(database_of(uri) or parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl())


def is_open_to_us(uri: str | None) -> bool:
    """Whether this process may log to the store at `uri`.

    SQLite is not safe across nodes, so a Slurm job leaves it to the command that waits, or to `lcx sync`.
    """
    return resolve_uri(uri) != NO_STORE and not (IN_JOB in os.environ and database_of(resolve_uri(uri)))


def open_store(uri: str | None) -> "TrackingStore | None":
    return TrackingStore(uri) if is_open_to_us(uri) else None


class TrackingStore:
    """An MLflow store that is known to answer.

    Args:
        uri: As `tracking.uri` gives it. A local store is created if need be.
        blank_database: The content of a new store's database, if the caller has made one ahead of time.
    """

    def __init__(self, uri: str | None, blank_database: bytes | None = None) -> None:
        from mlflow import MlflowClient

        # Or the first command in a folder would open with MLflow's notes on making its tables.
        logging.getLogger("mlflow.store.db.utils").setLevel(logging.WARNING)
        self.uri = resolve_uri(uri)
        if self.uri == NO_STORE:
            raise UserError(f"This command needs a store. Name one in place of tracking.uri={NO_STORE}.")
        self.database = database_of(self.uri)
        if self.database is None:
            # MLflow would wait four minutes for a server that has gone, and takes its limits only from here.
            os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
            os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "15")
        with self.reached(), self._exclusively():
            if blank_database and self.database and not self.database.exists():
                with atomically(self.database) as draft:
                    draft.write_bytes(blank_database)
            self.client = MlflowClient(self.uri)
            self.client.search_experiments(max_results=1)  # creates a database's tables; finds out if a server is there
            if self.database is not None:
                _point_artifacts_beside(self.database)

    def __str__(self) -> str:
        return without_password(self.uri)

    def experiment_id(self, name: str) -> str:
        """The id of the experiment with this name, which is created if need be."""
        with self._exclusively():
            experiment = self.client.get_experiment_by_name(name)
            if experiment is None:
                if created := self._create_experiment(name):
                    return created
                experiment = self.client.get_experiment_by_name(name)  # another process was faster, on a server
        if experiment is None or experiment.lifecycle_stage != "active":
            raise StoreError(
                f"The MLflow experiment {name!r} was deleted, or is not yours to see. Restore it, or give the same "
                "command with tracking.experiment=ANOTHER_NAME."
            )
        return experiment.experiment_id

    def _create_experiment(self, name: str) -> str | None:
        """The new experiment's id, or None if the name is taken."""
        from mlflow.exceptions import MlflowException

        artifacts = (self.database.parent / ARTIFACTS / uuid.uuid4().hex).as_uri() if self.database else None
        # Without the tag, MLflow's UI opens on its pages for tracing language-model apps.
        kind = {"mlflow.experimentKind": "custom_model_development"}
        try:
            return self.client.create_experiment(name, artifacts, kind)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
        return None

    def find(self, experiment: str, run_id: str, *, anywhere: bool) -> "Run | None":
        """The run in that experiment which began under this id, or else its copy, for which MLflow picked another.

        With `anywhere`, the original also counts in an experiment of another name, as after a renaming.
        """
        if not re.fullmatch(r"\w+", run_id):
            return None
        original = self._active_run(run_id)
        if named := self.client.get_experiment_by_name(experiment):
            if original and original.info.experiment_id == named.experiment_id:
                return original
            if copies := self.client.search_runs([named.experiment_id], f"tags.`lcx.run_id` = '{run_id}'"):
                return copies[0]
        return original if anywhere else None

    def _active_run(self, run_id: str) -> "Run | None":
        from mlflow.exceptions import MlflowException

        try:
            run = self.client.get_run(run_id)
        except MlflowException as error:
            if error.error_code != "RESOURCE_DOES_NOT_EXIST":
                raise
            return None
        return run if run.info.lifecycle_stage == "active" else None

    def upload(self, run_id: str, folder: Path, paths: Iterable[Path]) -> None:
        """Copy those of these files and folders that exist into a run's artifacts, under their paths in `folder`."""
        self.require_consent_to(self.client.get_run(run_id).info.artifact_uri)
        for path in paths:
            if not may_be_sent(path, folder):
                continue
            for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
                if file.is_file() and may_be_sent(file, folder):
                    within = file.parent.relative_to(folder)
                    self.client.log_artifact(run_id, str(file), within.as_posix() if within.parts else None)

    def download(self, run_id: str, name: str, destination: str) -> None:
        """Copy a file or folder at the top of a run's artifacts, if it has that."""
        self.require_consent_to(self.client.get_run(run_id).info.artifact_uri)
        if name in [artifact.path for artifact in self.client.list_artifacts(run_id)]:
            self.client.download_artifacts(run_id, name, destination)

    def require_consent_to(self, place: str) -> None:
        """No one has chosen the store in the current folder, and it may have come with someone else's project."""
        if self.database is None or os.environ.get("MLFLOW_TRACKING_URI") or self.uri != resolve_uri(None):
            return
        folder = local_folder(place)
        if not (folder and lies_in(folder, self.database.parent)):
            raise StoreError(
                f"The store at {self} keeps this run's files at {without_password(place)}. If you want lcx to go "
                "there with your credentials, name the store in MLFLOW_TRACKING_URI."
            )

    def search(self, experiment_id: str, condition: str = "") -> Iterator["Run"]:
        token = None
        while True:
            yield from (page := self.client.search_runs([experiment_id], condition, page_token=token))
            if not (token := page.token):
                return

    @contextmanager
    def reached(self) -> Iterator[None]:
        """Turn any failure into a `StoreError`. Before any compute, its likeliest cause is a wrong address."""
        try:
            yield
        except UserError:
            raise
        except Exception as error:  # MLflow passes on whatever its HTTP client or database driver raises
            raise StoreError(
                f"Cannot use the MLflow store at {self}: {first_line(error)}\n"
                "Check tracking.uri and MLFLOW_TRACKING_URI, or log here with tracking.uri=mlruns and `lcx sync` later."
            ) from error

    @contextmanager
    def _exclusively(self) -> Iterator[None]:
        """Two processes that create the same tables, or the same experiment, at once would crash."""
        if self.database is not None:
            self.database.parent.mkdir(parents=True, exist_ok=True)
        with nullcontext() if self.database is None else FileLock(f"{self.database}.lock"):
            yield


def _point_artifacts_beside(database: Path) -> None:
    """MLflow stores absolute paths and has no call that changes them, so mend them if the store has moved."""
    parameters = {"home": database.parent.as_uri(), "marker": f"/{ARTIFACTS}/"}
    with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
        for table, column in ARTIFACT_COLUMNS:
            moved = f":home || substr({column}, instr({column}, :marker))"
            stale = f"instr({column}, :marker) AND {column} != {moved}"
            connection.execute(f"UPDATE {table} SET {column} = {moved} WHERE {stale}", parameters)
