import os
from typing import NamedTuple

import pytest

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"  # before any test imports MLflow itself

from lcx.cli.main import main
from tests.kernels.paths import use_the_interpreter_without_a_gpu

use_the_interpreter_without_a_gpu()


@pytest.fixture(scope="session", autouse=True)
def store_uri(tmp_path_factory):
    """One store for all tests, since making one takes seconds."""
    uri = f"sqlite:///{tmp_path_factory.mktemp('store')}/mlflow.db"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", uri)
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))  # for tokenised text
        yield uri


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def mlflow_client(store_uri):
    from lcx.tracking.store import TrackingStore

    return TrackingStore(store_uri).client


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        capsys.readouterr()
        return Outcome(main([str(argument) for argument in arguments]), *capsys.readouterr())

    return run
