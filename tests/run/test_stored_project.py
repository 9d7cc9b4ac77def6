"""A project as a released version left it: a grid, a run that was killed outright, and their MLflow store."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from lcx.records.folder import RunFolder
from lcx.tracking.store import TrackingStore
from tests.helpers import TINY, scores

GRID = ["-m", TINY, "model=dlinear", "stages=[fit,validate]", "output_dir=grid"]


@pytest.fixture(autouse=True, params=sorted(Path(__file__).parent.glob("project_format_*")), ids=lambda path: path.name)
def _in_the_project(request, monkeypatch):
    shutil.copytree(request.param, ".", dirs_exist_ok=True)
    monkeypatch.delenv("MLFLOW_TRACKING_URI")


def test_the_killed_run_ends_as_its_unbroken_twin_did_and_in_the_same_mlflow_run(cli):
    before, twin = RunFolder("killed").read_result(), RunFolder("grid/1").read_result()
    assert cli("resume", "killed").status == 0
    after = RunFolder("killed").read_result()
    assert (before.status, after.status) == ("running", "finished")
    assert {name: after.metrics[name] for name in scores(twin)} == pytest.approx(scores(twin), rel=1e-4)

    run = TrackingStore("mlruns").client.get_run(before.run_id)
    assert run.info.status == "FINISHED"
    assert run.data.metrics["val/mse"] == after.metrics["val/mse"]


def test_the_grid_keeps_its_runs_and_widens(cli):
    before = {path: path.read_bytes() for path in Path("grid").glob("*/result.json")}
    outcome = cli(*GRID, "optimizer.lr=0.001,0.01,0.1")
    assert (outcome.status, outcome.out.count("done already")) == (0, 2), outcome.err
    assert {path: path.read_bytes() for path in before} == before
    assert RunFolder("grid/2").read_result().status == "finished"


def test_the_store_holds_the_runs_with_their_files_and_reports_as_their_folders_do(cli):
    client, result = TrackingStore("mlruns").client, RunFolder("grid/0").read_result()
    assert client.get_run(result.run_id).data.metrics.items() >= result.metrics.items()
    downloaded = client.download_artifacts(result.run_id, "result.json", ".")
    assert Path(downloaded).read_bytes() == Path("grid/0/result.json").read_bytes()

    assert cli("report", "grid", "killed", "--output=folders.csv").status == 0
    assert cli("report", "--experiment=ltsf/tiny", "--output=store.csv").status == 0
    from_store, from_folders = (pd.read_csv(file).drop(columns="runs") for file in ("store.csv", "folders.csv"))
    pd.testing.assert_frame_equal(from_store, from_folders)
