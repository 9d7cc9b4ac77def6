import os
import shutil
import socket
import subprocess
import sys
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from urllib.request import urlopen

import pytest
from mlflow import MlflowClient

import lcx
from lcx.records.folder import RunFolder
from lcx.run import start
from lcx.tracking.store import TrackingStore
from lcx.tracking.sync import Mirror, close_dead_runs, mlflow_name
from tests.helpers import TINY, Forked, as_data, config_of, hourly, serving


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def artifacts(client, run_id, folder=None):
    return {artifact.path for artifact in client.list_artifacts(run_id, folder)}


def test_mlflow_holds_what_the_run_folder_holds(mlflow_client):
    result = lcx.launch("ltsf/tiny", ["attention=mamba", "tracking.experiment=mine"])
    run = mlflow_client.get_run(result.run_id)
    assert (run.info.status, run.info.run_name) == ("FINISHED", "pih mamba seed0")
    assert mlflow_client.get_experiment(run.info.experiment_id).name == "mine"
    assert run.data.metrics.items() >= result.metrics.items()
    assert run.data.params.items() >= {"attention": "mamba", "model.dim": "8", "optimizer.lr": "0.001"}.items()
    assert run.data.tags["lcx.version.torch"] == result.versions["torch"]
    assert run.data.tags.get("mlflow.source.git.commit") == result.commit
    assert [point.step for point in mlflow_client.get_metric_history(result.run_id, "val/mse")] == [7, 14, 21, 22]
    files = {"config.yaml", "result.json", "run.log", "scores_by_block.json", "figures", "tables"}
    assert artifacts(mlflow_client, result.run_id) == files
    drawn = {f"figures/{name}.png" for name in ("forecasts", "error_by_step", "calibration", "ibf_patches")}
    assert artifacts(mlflow_client, result.run_id, "figures") == drawn


def test_a_diverged_run_is_failed_in_both_places(cli, mlflow_client):
    outcome = cli(TINY, "model=dlinear", "optimizer.lr=1e30", "output_dir=run")
    result = RunFolder("run").read_result()
    assert (outcome.status, result.status, mlflow_client.get_run(result.run_id).info.status) == (1, "failed", "FAILED")
    assert "diverged" in outcome.err
    assert "Traceback" not in outcome.err


def test_any_column_name_can_be_logged_and_drawn(mlflow_client):
    table = hourly().rename(columns={"load": r"../$\oops$ (kW)/", "price": "[/b] @ €"})
    result = lcx.launch("ltsf/tiny", [*as_data(table), "model=naive"])
    logged = mlflow_client.get_run(result.run_id).data.metrics
    assert logged[mlflow_name("test/mase/[/b] @ €")] == result.metrics["test/mase/[/b] @ €"]
    assert len(logged) == len(result.metrics)


@pytest.mark.slow
def test_processes_that_start_at_once_share_a_new_store_which_can_then_move(monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    Path("project").mkdir()
    with chdir("project"):
        commands = [Forked(TINY, "model=naive", f"output_dir=run{number}") for number in range(3)]
    assert [command.finish() for command in commands] == [(0, "")] * 3

    shutil.move("project", "moved elsewhere")
    monkeypatch.chdir("moved elsewhere")
    port = free_port()
    with serving(["lcx", "ui"], port):
        client = MlflowClient(f"http://127.0.0.1:{port}")
        runs = client.search_runs([client.get_experiment_by_name("ltsf/tiny").experiment_id])
        assert [run.info.status for run in runs] == ["FINISHED"] * 3
        run_id = RunFolder("run0").read_result().run_id
        with urlopen(f"http://127.0.0.1:{port}/get-artifact?path=figures/forecasts.png&run_uuid={run_id}") as figure:
            assert figure.read() == Path("run0/figures/forecasts.png").read_bytes()


@pytest.mark.slow
def test_sync_rebuilds_a_run_in_another_store_once(cli):
    result = lcx.launch("ltsf/tiny")
    shutil.move(result.run_dir, "copied")
    assert [cli("sync", "copied", "tracking.uri=other").status for _ in range(2)] == [0, 0]
    client = TrackingStore("other").client
    (run,) = client.search_runs([client.get_experiment_by_name("ltsf/tiny").experiment_id])
    assert (run.info.status, run.data.tags["lcx.run_id"]) == ("FINISHED", result.run_id)
    assert run.data.metrics.items() >= result.metrics.items()
    assert len(client.get_metric_history(run.info.run_id, "train/loss")) == 10
    assert "figures" in artifacts(client, run.info.run_id)


def test_a_run_is_closed_as_killed_only_once_its_process_has_gone(store_uri):
    store, result = TrackingStore(store_uri), lcx.launch("ltsf/tiny", ["model=naive"])
    folder = RunFolder(result.run_dir)
    folder.write_result(replace(result, status="running", ended=None))
    Mirror.of(store, folder).push(folder.read_result())
    with folder.locked():
        close_dead_runs(store)
    assert store.client.get_run(result.run_id).info.status == "RUNNING"
    close_dead_runs(store)
    assert store.client.get_run(result.run_id).info.status == "KILLED"


@pytest.mark.slow
def test_a_server_is_logged_to_and_a_run_outlives_it(cli, caplog):
    port = free_port()
    uri = f"http://127.0.0.1:{port}"
    server = ["mlflow", "server", "--backend-store-uri", "sqlite:///server.db", "--host", "127.0.0.1", "--workers", "1"]
    with serving(server, port) as kill:
        first = lcx.launch("ltsf/tiny", [f"tracking.uri={uri}"])
        assert MlflowClient(uri).get_run(first.run_id).data.metrics.items() >= first.metrics.items()
        assert "figures/forecasts.png" in artifacts(MlflowClient(uri), first.run_id, "figures")
        second = start.launch(config_of(TINY, f"tracking.uri={uri}"), lambda status: status.done == 5 and kill())
    assert second.metrics["test/mse"] == first.metrics["test/mse"]
    assert RunFolder(second.run_dir).read_result() == second
    assert f"lcx sync {second.run_dir}" in caplog.text

    refused = cli(TINY, f"tracking.uri={uri}", "output_dir=never")
    assert (refused.status, "Cannot use the MLflow store" in refused.err, Path("never").exists()) == (2, True, False)
    assert cli("evaluate", first.run_dir).status == 0, "a new run must not log to a server that a saved one names"


def test_a_password_is_never_saved(cli):
    outcome = cli(TINY, "tracking.uri=http://me:secret@127.0.0.1:1")
    assert (outcome.status, "secret" in outcome.err, "MLFLOW_TRACKING_URI" in outcome.err) == (2, False, True)


@pytest.mark.parametrize("asked", [None, "false"])
def test_telemetry_is_off(asked):
    environment = {"PATH": os.environ["PATH"]} | ({"MLFLOW_DISABLE_TELEMETRY": asked} if asked else {})
    code = (
        "import os, lcx.tracking.store; print(*(os.environ[f'{by}_DISABLE_TELEMETRY'] for by in ('MLFLOW', 'HF_HUB')))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True) == "true 1\n"


def test_mlflows_waits_are_cut_short_only_for_a_server(monkeypatch, store_uri):
    monkeypatch.setattr(os, "environ", {key: value for key, value in os.environ.items() if "MLFLOW_HTTP" not in key})
    TrackingStore(store_uri)
    assert not [key for key in os.environ if "MLFLOW_HTTP" in key]
    monkeypatch.setattr("mlflow.MlflowClient.search_experiments", lambda *_, **__: [])  # so that nothing is contacted
    TrackingStore("http://127.0.0.1:1")
    assert (os.environ["MLFLOW_HTTP_REQUEST_MAX_RETRIES"], os.environ["MLFLOW_HTTP_REQUEST_TIMEOUT"]) == ("1", "15")
