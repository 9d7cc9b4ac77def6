"""What holds for every test.

Figures and MLflow would take two thirds of a tiny run's time, so a test's own runs have neither unless it asks:

- A test gets figures if its code has the word `figures`, as it does when it looks at them or takes that fixture.
  `pytest --figures` draws them in every test.
- A test gets an MLflow store if it takes `store_uri` or `mlflow_client`, or lies in one of the `TRACKED` places.

A run that a module's tests share is set up before this applies, so it has both.
"""

import functools
import gc
import inspect
import os
from copy import deepcopy
from multiprocessing import forkserver
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import pytest

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"  # before any test imports MLflow itself

from lcx.cli.main import main
from tests.kernels.paths import use_the_interpreter_without_a_gpu

use_the_interpreter_without_a_gpu()

collect_ignore = ["gpu"]  # `make test-gpu` runs those in a process of their own

TRACKED = (
    "tests/tracking/",
    "tests/run/test_stores.py",
    "tests/run/test_tracking.py",
    "tests/parallel/test_clusters.py",
)


def pytest_addoption(parser):
    parser.addoption("--figures", action="store_true", help="draw the figures of every run, which takes much longer")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Collection imports the libraries. Each full garbage collection would walk them for most of a second."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.set_threshold(20_000)  # Numba and Hydra make objects so fast that collections took a twentieth of the time
        gc.enable()


def pytest_unconfigure():
    gc.unfreeze()  # or Triton reports its objects as leaked


@pytest.fixture(scope="session", autouse=True)
def _session_store(tmp_path_factory):
    """One MLflow store for all tests, since making one takes seconds, and one cache of tokenised text."""
    uri = f"sqlite:///{tmp_path_factory.mktemp('store')}/mlflow.db"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", uri)
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield uri


@pytest.fixture(scope="session", autouse=True)
def _entry_points_are_read_once():
    """Each of Lightning's trainers would read the metadata of every installed package."""
    from lightning_fabric.utilities import registry

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(registry, "entry_points", functools.cache(registry.entry_points))
        yield


@pytest.fixture(scope="session", autouse=True)
def _workers_inherit_forecasting():
    """Most sweeps here are of a forecaster, whose imports would take each new worker two seconds."""
    set_preload = forkserver.set_forkserver_preload
    more = ["lcx.sweep.worker", "hydra", "lcx.tasks.ltsf.data", "lcx.tasks.ltsf.task"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(forkserver, "set_forkserver_preload", lambda modules: set_preload([*modules, *more]))
        yield


@pytest.fixture(scope="session", autouse=True)
def _the_bundled_table_is_read_once():
    """Hundreds of runs forecast the weather that comes with lcx. Any other table is read each time."""
    from lcx.tasks.ltsf import data

    def read_once(path, options, **more):
        if not path.is_relative_to(Path(data.__file__).parent):
            return read_table(path, options, **more)
        if (key := repr([path, options, more])) not in tables:
            tables[key] = read_table(path, options, **more)
        return deepcopy(tables[key])

    read_table = data.read_table
    tables = {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(data, "read_table", read_once)
        yield


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _untracked_unless_asked(request, monkeypatch):
    if "store_uri" not in request.fixturenames and not request.node.nodeid.startswith(TRACKED):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", "none")


@pytest.fixture
def figures():
    """For a test that has figures drawn only to see that they can be."""


@pytest.fixture
def wants_figures(request):
    is_asked = request.config.getoption("figures") or "figures" in request.fixturenames
    return is_asked or _mentions_figures(request.function)


@functools.cache
def _mentions_figures(test):
    return "figures" in inspect.getsource(test)


@pytest.fixture(autouse=True)
def _only_tables_unless_asked(wants_figures, monkeypatch):
    from lcx.run import stages

    def save_tables(scorer, folder):
        save_exhibits(SimpleNamespace(figures=dict, animations=dict, tables=scorer.tables), folder)

    save_exhibits = stages._save_exhibits
    if not wants_figures:
        monkeypatch.setattr(stages, "_save_exhibits", save_tables)


@pytest.fixture(scope="session")
def store_uri(_session_store):
    return _session_store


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
