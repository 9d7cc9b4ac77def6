"""Which MLflow store a saved run may log to, given that someone else may have written its config."""

import sqlite3
from contextlib import closing
from pathlib import Path

from lcx.core.errors import UserError
from lcx.records.folder import RunFolder
from lcx.tracking.store import ARTIFACTS, NO_STORE, database_of, resolve_uri, without_password

_ARTIFACT_PLACES = """
    SELECT artifact_location FROM experiments WHERE name = :experiment
    UNION SELECT artifact_uri FROM runs JOIN experiments USING (experiment_id)
    WHERE experiments.name = :experiment OR run_uuid = :run_id
"""


def store_for_resuming(folder: RunFolder, *, trust: bool) -> str | None:
    """The run's own store, or None for the default one if its own is not on this machine.

    A store that would have lcx contact another machine needs consent, since MLflow sends the user's credentials there.
    """
    uri = folder.read_config()["tracking"]["uri"]
    if _is_missing(uri):
        return None
    if trust or _needs_no_consent(uri, folder):
        return uri
    raise UserError(
        f"This run logs to {without_password(uri)}, and lcx sends your MLflow credentials only where you say. To go on "
        "logging there, give that address as tracking.uri=URI. To log here instead, add tracking.uri=mlruns."
    )


def store_for_evaluating(folder: RunFolder) -> str | None:
    """The run's own store if that is a plain one on this machine, or else None for the default one."""
    uri = folder.read_config()["tracking"]["uri"]
    return uri if not _is_missing(uri) and _needs_no_consent(uri, folder) else None


def _is_missing(uri: str | None) -> bool:
    if not uri:
        return True
    database = database_of(resolve_uri(uri))
    return database is not None and not database.is_file()


def _needs_no_consent(uri: str, folder: RunFolder) -> bool:
    if resolve_uri(uri) in (NO_STORE, resolve_uri(None)):
        return True
    database = database_of(resolve_uri(uri))
    return database is not None and _keeps_artifacts_beside_it(database, folder)


def _keeps_artifacts_beside_it(database: Path, folder: RunFolder) -> bool:
    """A database can come with a run, and can name a server, or any folder, as the place for the run's files."""
    keys = {"experiment": folder.read_config()["tracking"]["experiment"], "run_id": folder.read_result().run_id}
    try:
        with closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", uri=True, timeout=60)) as connection:
            places = [str(place) for (place,) in connection.execute(_ARTIFACT_PLACES, keys)]
    except sqlite3.Error:  # it is no MLflow store, and opening it as one would change it
        return False
    # Opening the store points whatever follows this marker into the folder beside it.
    inner_paths = (place.partition(f"/{ARTIFACTS}/")[2] for place in places)
    return all(inner.replace("/", "").isalnum() for inner in inner_paths)
