"""Trouble with an MLflow store costs no run, and a saved run chooses no server by itself."""

import shutil
import sqlite3
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
import yaml
from mlflow.exceptions import MlflowException
from mlflow.protos.databricks_pb2 import RESOURCE_ALREADY_EXISTS

from lcx.records.folder import RunFolder
from lcx.tracking.store import StoreError, TrackingStore
from lcx.tracking.sync import Mirror
from tests.helpers import TINY

SMALL = [TINY, "model=dlinear", "data.eval_stride=400", "stages=[fit,validate]", "trainer.max_epochs=1"]
PROJECT = Path(__file__).parent / "project_format_1"


@pytest.fixture
def server(monkeypatch):
    """The address of a server that refuses every request, and the credentials that it was sent."""
    tokens = []

    class Handler(BaseHTTPRequestHandler):
        def refuse(self):
            tokens.append(self.headers["Authorization"])
            self.send_error(403)

        do_GET = do_POST = do_PUT = refuse

    monkeypatch.setenv("MLFLOW_TRACKING_TOKEN", "secret")
    with HTTPServer(("127.0.0.1", 0), Handler) as listening:
        threading.Thread(target=listening.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{listening.server_port}", tokens
        listening.shutdown()


def their_run(uri):
    """An unfinished run, whose config names that store."""
    shutil.copytree(PROJECT, "theirs")
    folder = RunFolder("theirs/killed")
    config = folder.read_config()
    config["tracking"]["uri"] = uri
    folder.write_config(yaml.safe_dump(config))
    return folder.path


def runs_in(client, experiment):
    return client.search_runs([client.get_experiment_by_name(experiment).experiment_id])


def test_resume_sends_no_token_to_the_server_that_a_saved_config_names(cli, server):
    address, tokens = server
    run = their_run(address)
    outcome = cli("resume", run)
    assert (outcome.status, address in outcome.err, tokens) == (2, True, [])
    assert (cli("evaluate", run, "stages=[validate]").status, tokens) == (0, [])
    assert (cli("resume", run, "tracking.uri=none").status, tokens) == (0, [])


@pytest.mark.parametrize("consent", ["override", "variable", "trust"])
def test_resume_logs_to_a_server_that_the_user_agrees_to(cli, server, consent, monkeypatch):
    address, tokens = server
    if consent == "variable":
        monkeypatch.setenv("MLFLOW_TRACKING_URI", address)
    cli("resume", their_run(address), *{"override": [f"tracking.uri={address}"], "trust": ["--trust"]}.get(consent, []))
    assert set(tokens) == {"Bearer secret"}


def test_a_database_that_comes_with_a_run_cannot_name_a_server_for_its_files(cli, server, monkeypatch):
    address, tokens = server
    run = their_run("theirs/mlruns")
    with closing(sqlite3.connect("theirs/mlruns/mlflow.db")) as connection, connection:
        place = f"{address}/api/2.0/mlflow-artifacts/artifacts"
        connection.execute("UPDATE runs SET artifact_uri = ?", [place])
        connection.execute("UPDATE experiments SET artifact_location = ?", [place])
    assert (cli("resume", run).status, cli("evaluate", run, "stages=[validate]").status, tokens) == (2, 0, [])

    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    run = shutil.copytree(PROJECT / "killed", run, dirs_exist_ok=True)
    monkeypatch.chdir("theirs")  # where it is the default store
    assert (cli("resume", run).status, cli("evaluate", run, "stages=[validate]").status) == (0, 0)
    for command in (["sync", run], ["report", "--experiment=ltsf/tiny", "--output=report.html"]):
        assert "name the store in MLFLOW_TRACKING_URI" in cli(*command).err
    assert tokens == []


def test_a_saved_config_cannot_have_another_database_turned_into_a_store(cli):
    with closing(sqlite3.connect("notes.db")) as connection:
        connection.execute("CREATE TABLE notes (text)")
    before = Path("notes.db").read_bytes()
    assert (cli("resume", their_run("notes.db")).status, Path("notes.db").read_bytes()) == (2, before)


def test_a_run_resumes_from_any_folder_into_its_own_local_store(cli):
    run = their_run(str(Path("theirs/mlruns").absolute()))
    assert cli("resume", run).status == 0
    assert TrackingStore("theirs/mlruns").client.get_run(RunFolder(run).read_result().run_id).info.status == "FINISHED"


@pytest.mark.slow
@pytest.mark.parametrize(
    "command", [["sync", "run"], ["resume", "run", "trainer.max_epochs=2"]], ids=["sync", "resume"]
)
def test_the_remedy_for_a_deleted_experiment_works(cli, command, mlflow_client):
    first, second = (f"{Path.cwd().name}-{number}" for number in (1, 2))
    assert cli(*SMALL, f"tracking.experiment={first}", "output_dir=run").status == 0
    mlflow_client.delete_experiment(mlflow_client.get_experiment_by_name(first).experiment_id)
    outcome = cli(*command)
    assert (outcome.status, "tracking.experiment=ANOTHER_NAME" in outcome.err) == (2, True)

    assert [cli(*command, f"tracking.experiment={second}").status for _ in range(2)] == [0, 0]
    (run,) = runs_in(mlflow_client, second)
    assert run.data.metrics.items() >= RunFolder("run").read_result().metrics.items()


def test_sync_copies_a_run_into_the_experiment_that_is_named(cli, mlflow_client):
    assert cli(*SMALL, "output_dir=run").status == 0
    assert cli("sync", "run", f"tracking.experiment={Path.cwd().name}").status == 0
    (run,) = runs_in(mlflow_client, Path.cwd().name)
    assert run.data.tags["lcx.run_id"] == RunFolder("run").read_result().run_id


def test_a_run_that_has_moved_to_another_experiment_stays_there(cli, mlflow_client):
    assert cli(*SMALL, "output_dir=run").status == 0
    assert cli("resume", "run", "trainer.max_epochs=2", f"tracking.experiment={Path.cwd().name}").status == 0
    assert cli("resume", "run", "trainer.max_epochs=3").status == 0
    assert [run.data.metrics["cost/steps"] for run in runs_in(mlflow_client, Path.cwd().name)] == [21]


def test_an_experiment_that_can_neither_be_seen_nor_created_is_tried_once(store_uri, monkeypatch):
    store, attempts = TrackingStore(store_uri), []

    def create(*arguments):
        attempts.append(arguments)
        raise MlflowException("taken", RESOURCE_ALREADY_EXISTS)

    monkeypatch.setattr(store.client, "create_experiment", create)
    with pytest.raises(StoreError, match="not yours to see"):
        store.experiment_id("someone else's")
    assert len(attempts) == 1


def test_a_run_that_was_killed_before_its_folder_held_it_does_not_stay_running(cli, store_uri, mlflow_client):
    config = RunFolder(PROJECT / "killed").read_config()
    config["tracking"]["experiment"] = Path.cwd().name
    Mirror.create(TrackingStore(store_uri), RunFolder("never"), config, 0)
    assert cli("sync", shutil.copytree(PROJECT / "grid/0", "other")).status == 0
    assert (runs_in(mlflow_client, Path.cwd().name), Path("never").exists()) == ([], False)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["50%20off", "what?", "a#b %41 ü&x=1"])
def test_a_store_works_in_a_folder_of_any_name_and_leaves_no_stray_file(cli, name, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    top = Path.cwd()
    shutil.copytree(PROJECT / "mlruns", top / name / "mlruns")  # since making a store takes seconds
    monkeypatch.chdir(name)
    outcome = cli(*SMALL, "tracking.experiment=new", "output_dir=run")
    assert (outcome.status, "warning" in outcome.err, "browse   lcx ui\n" in outcome.out) == (0, False, True)
    monkeypatch.chdir(top)
    assert cli("resume", top / name / "run", "trainer.max_epochs=2").status == 0

    assert [path.name for path in top.iterdir()] == [name]
    client = TrackingStore(str(top / name / "mlruns")).client
    (run,) = runs_in(client, "new")
    assert run.data.metrics["cost/steps"] == 14
    copy = client.download_artifacts(run.info.run_id, "result.json", str(top))
    assert Path(copy).read_bytes() == Path(name, "run/result.json").read_bytes()
