"""A finished run's MLflow model predicts as `lcx.load` and the command do."""

import json
import shutil
from contextlib import chdir
from dataclasses import replace
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from mlflow.exceptions import MlflowException
from mlflow.protos.databricks_pb2 import ENDPOINT_NOT_FOUND
from mlflow.pyfunc import load_model, scoring_server

import lcx
from lcx.core.errors import UserError
from lcx.records.folder import RunFolder
from lcx.tasks.ltsf.data import SeriesData
from lcx.tracking.requirements import extras, requirements
from lcx.tracking.store import local_folder, resolve_uri
from tests.helpers import TASKS, config_of, hourly, slow
from tests.run.inputs import assert_written, input_for, output_for

RIDGE = {"model": "ridge", "stages": ["fit", "validate"]}
SWEEP = """
experiment: ltsf/tiny
overrides: {model: ridge}
objective: {val/mse: minimize}
space:
  model.penalty: {low: 0.1, high: 100, log: true}
trials: 2
"""


def model_of(result, **model_config):
    return load_model(f"runs:/{result.run_id}/model", suppress_warnings=True, model_config=model_config)


def logged_models(client, run_id):
    experiment = client.get_run(run_id).info.experiment_id
    return [model for model in client.search_logged_models([experiment]) if model.source_run_id == run_id]


def files_of(client, run_id):
    (model,) = logged_models(client, run_id)
    return local_folder(model.artifact_location)


def synced(cli, client, run_dir):
    """The id of the run's copy in an experiment of the test's own."""
    assert cli("sync", run_dir, f"tracking.experiment={Path.cwd().name}").status == 0
    (copy,) = client.search_runs([client.get_experiment_by_name(Path.cwd().name).experiment_id])
    return copy.info.run_id


def assert_same(first, second):
    if isinstance(first, pd.DataFrame):
        pd.testing.assert_frame_equal(first, second, check_exact=True)
    else:
        np.testing.assert_equal(first, second)


def answer(model, body, content_type="application/json"):
    """What MLflow's server would answer, without starting one."""
    response = scoring_server.invocations(body, content_type, model, model.metadata.get_input_schema())
    return json.loads(response.response)["predictions"]


def assert_example_fits_signature(model, files):
    predicted = model.predict(model.input_example)
    outputs = model.metadata.get_output_schema()
    if isinstance(predicted, np.ndarray):
        assert (outputs.inputs[0].shape[1:], outputs.inputs[0].type) == (predicted.shape[1:], predicted.dtype)
    elif outputs.has_input_names():
        assert outputs.input_names() == list(predicted)
    served = answer(model, (files / "serving_input_example.json").read_text())
    assert len(served) == len(predicted) > 0


@pytest.mark.parametrize("tasks", [["ltsf"], slow(TASKS)], ids=["one", "all"])
def test_the_command_python_and_mlflow_agree_after_the_runs_and_the_store_have_moved(tasks, cli, monkeypatch):
    Path("project").mkdir()
    monkeypatch.setenv("MLFLOW_TRACKING_URI", resolve_uri("project/mlruns"))
    monkeypatch.setenv("MLFLOW_ALLOW_PICKLE_DESERIALIZATION", "false")
    results = {task: lcx.launch(f"{task}/tiny", {"output_dir": f"project/{task}"}) for task in tasks}
    mlflow.register_model(f"runs:/{results['ltsf'].run_id}/model", "forecaster")
    expected = {}
    for task, result in results.items():
        Path(task).mkdir()
        with chdir(task):
            given, arguments = input_for(task)
            assert cli("predict", result.run_dir, *arguments, "--output", output_for(task)).status == 0
        expected[task] = given, Path(task, output_for(task))
        assert_written(model_of(result).predict(given), expected[task][1])

    shutil.move("project", "moved elsewhere")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", resolve_uri("moved elsewhere/mlruns"))
    assert cli("sync", "tracking.uri=moved elsewhere/mlruns").status == 0
    client = mlflow.MlflowClient()
    for task, result in results.items():
        given, written = expected[task]
        loaded = lcx.load(Path("moved elsewhere", task)).predict(given)
        assert_written(loaded, written)
        shutil.rmtree(Path("moved elsewhere", task))
        model = model_of(result)
        assert_same(model.predict(given), loaded)
        assert (model.input_example is None) == (given is None)
        if given is not None and task != "video_qa":  # whose example names a video that does not exist
            assert_example_fits_signature(model, files_of(client, result.run_id))
    given, written = expected["ltsf"]
    assert_written(load_model("models:/forecaster/1", suppress_warnings=True).predict(given), written)


def shops():
    """Two series over a change of the clocks, with ids that look like numbers, holes, and covariates."""
    times = pd.date_range("2024-03-20", periods=400, freq="h", tz="Europe/Berlin", name="when")
    random = np.random.default_rng(0)
    parts = [
        pd.DataFrame({"shop": shop, "sold": random.poisson(20, 400), "offer": random.choice(["a", "b"], 400)}, times)
        for shop in ("007", "008")
    ]
    return pd.concat(parts).assign(heat=random.normal(size=800))


def test_mlflow_changes_nothing_of_a_table(mlflow_client):
    table = shops()
    roles = {"data.id_column": "shop", "data.known": ["offer"], "data.observed": ["heat"], "data.missing": "mask"}
    result = lcx.launch("ltsf/tiny", RIDGE | roles, data=table)
    own = lcx.load(result)
    model = model_of(result)
    given = table.assign(sold=table.sold.astype("Int64").mask(table.index >= table.index[-12]))
    expected = own.predict(given)
    assert (len(expected), str(expected.when.dt.tz)) == (24, "Europe/Berlin")
    assert_same(model.predict(given), expected)
    renamed = given.reset_index(names="stamp").assign(more=1)
    assert_same(model.predict(renamed), own.predict(renamed))

    rows = given.reset_index().assign(when=given.index.map(pd.Timestamp.isoformat))
    bodies = [(f'{{"inputs": {rows.to_json(orient=each, double_precision=15)}}}',) for each in ("records", "split")]
    for body in [*bodies, (rows.to_csv(index=False), "text/csv")]:
        served = pd.DataFrame(answer(model, *body))
        assert served.shop.tolist() == expected.shop.tolist()
        assert pd.to_datetime(served.when, utc=True).tolist() == expected.when.tolist()
        assert served.sold.tolist() == pytest.approx(expected.sold.tolist(), rel=1e-6)
    assert_example_fits_signature(model, files_of(mlflow_client, result.run_id))
    with pytest.raises(MlflowException, match="offer"):
        model.predict(given.drop(columns="offer"))


@pytest.mark.parametrize(
    ("overrides", "table"),
    [
        ({"data.columns_as_series": True, "data.short_series": False, "data.holidays": "DE"}, hourly()),
        ({"data.resample": "2h", "data.frequency": "h", "data.known": ["price"]}, hourly()),
        ({}, hourly().drop(columns="time").to_numpy()),
    ],
    ids=["columns as series", "resampled", "numbered"],
)
def test_a_forecasters_example_is_a_table_that_it_reads(overrides, table, mlflow_client):
    result = lcx.launch("ltsf/tiny", RIDGE | overrides, data=table)
    assert_example_fits_signature(model_of(result), files_of(mlflow_client, result.run_id))


def test_a_model_shares_the_runs_weights_and_holds_neither_its_data_nor_its_store(mlflow_client, store_uri):
    table = hourly()
    result = lcx.launch("ltsf/tiny", {"model": "dlinear", "tracking.uri": store_uri}, data=table)
    files = files_of(mlflow_client, result.run_id)
    assert {path.relative_to(files).as_posix() for path in files.rglob("*") if path.is_file()} == {
        *("MLmodel", "requirements.txt", "conda.yaml", "python_env.yaml"),
        *("input_example.json", "serving_input_example.json"),
        *("run/config.yaml", "run/result.json", "run/checkpoints/best.ckpt"),
    }
    assert (files / "run/checkpoints/best.ckpt").samefile(RunFolder(result.run_dir).best)
    assert not any(b"mlflow.db" in path.read_bytes() for path in files.rglob("*.*"))
    assert not model_of(result).input_example.load.isin(table.load).any()
    assert f"pandas=={pd.__version__}" in (files / "requirements.txt").read_text().split()

    run = mlflow_client.get_run(result.run_id)
    (used,) = run.inputs.dataset_inputs
    assert (used.dataset.name, used.dataset.digest) == ("data.parquet", result.data_hash[:16])
    (model,) = logged_models(mlflow_client, result.run_id)
    headline = f"test/{result.headline[0]}"
    assert {score.key: score.value for score in model.metrics}[headline] == result.metrics[headline]
    assert len(mlflow_client.get_metric_history(result.run_id, headline)) == 1


@pytest.mark.slow
def test_an_extended_run_has_its_new_weights_and_a_registered_version_keeps_the_old(cli, mlflow_client):
    given, _ = input_for("ltsf")
    result = lcx.launch("ltsf/tiny", ["model=dlinear", "trainer.max_epochs=1"])
    name = Path.cwd().name
    before = lcx.load(result).predict(given)
    mlflow.register_model(f"runs:/{result.run_id}/model", name)
    assert result.model_uri == f"runs:/{result.run_id}/model"
    resumed = cli("resume", result.run_dir, "trainer.max_epochs=3")
    assert (resumed.status, f"model    {result.model_uri} in MLflow" in resumed.out) == (0, True)
    assert cli("sync", result.run_dir).status == 0
    after = lcx.load(result).predict(given)
    assert not after.equals(before)
    assert len(logged_models(mlflow_client, result.run_id)) == 2
    assert_same(model_of(result).predict(given), after)
    mlflow.register_model(f"runs:/{result.run_id}/model", name)
    assert_same(load_model(f"models:/{name}/1", suppress_warnings=True).predict(given), before)
    assert_same(load_model(f"models:/{name}/2", suppress_warnings=True).predict(given), after)


def fail(*_, **__):
    raise OSError("It has failed.")


def test_a_run_outlives_a_failure_of_its_example_and_of_its_model_and_sync_makes_up_for_it(
    cli, mlflow_client, monkeypatch, caplog
):
    with monkeypatch.context() as patch:
        patch.setattr(SeriesData, "example_input", fail)
        patch.setattr(mlflow.MlflowClient, "log_model_artifacts", fail)
        result = lcx.launch("ltsf/tiny", RIDGE)
    assert (result.status, mlflow_client.get_run(result.run_id).info.status) == ("finished", "FINISHED")
    assert "lcx sync" in caplog.text
    assert result.model_uri is None
    assert logged_models(mlflow_client, result.run_id) == []

    def lack_the_endpoint(*_, **__):
        raise MlflowException("404", ENDPOINT_NOT_FOUND)

    with monkeypatch.context() as patch:
        patch.setattr(mlflow.MlflowClient, "search_logged_models", lack_the_endpoint)
        assert (cli("sync", result.run_dir).status, "older than MLflow 3" in caplog.text) == (0, True)

    monkeypatch.setattr(Path, "hardlink_to", fail)  # as between two file systems
    assert cli("sync", result.run_dir).status == 0
    expected = lcx.load(result).predict()
    shutil.rmtree(result.run_dir)
    model = model_of(result)
    assert model.input_example is None
    assert_same(model.predict(None), expected)


def test_a_run_of_format_1_gets_its_model_from_sync(cli, mlflow_client):
    shutil.copytree(Path(__file__).parents[1] / "run/format_1/ltsf", "run")
    model = load_model(f"runs:/{synced(cli, mlflow_client, 'run')}/model", suppress_warnings=True)
    assert_same(model.predict(None), lcx.load("run").predict())


def test_a_users_own_component_is_built_only_with_consent(cli):
    assert cli("new", "forecaster", "served", "--dir", "mine").status == 0
    result = lcx.launch("ltsf/tiny", {"model": "served", "stages": ["fit", "validate"]}, config_dirs=["mine"])
    with pytest.raises(UserError, match="would execute that code"):
        model_of(result)
    model = model_of(result, config_dirs=["mine"], overrides={"seed": 3}, device="cpu")
    assert_same(model.predict(None), lcx.load(result, config_dirs=["mine"]).predict())
    assert model.get_raw_model().config["seed"] == 3


@pytest.mark.slow
def test_a_sweep_logs_only_its_winners_model_and_names_each_trial_by_its_values(cli, mlflow_client):
    Path("search.yaml").write_text(SWEEP)
    name = Path.cwd().name
    assert cli("sweep", "search.yaml", "--dir", "out", f"tracking.experiment={name}").status == 0
    record = json.loads(Path("out/sweep.json").read_text())
    experiment = mlflow_client.get_experiment_by_name(name).experiment_id
    (model,) = mlflow_client.search_logged_models([experiment])
    assert model.source_run_id == record["best"]["run_id"]
    runs = {run.info.run_name: run for run in mlflow_client.search_runs([experiment])}
    trials = {f"trial {each['number']} penalty={each['params']['model.penalty']:.3g}" for each in record["trials"]}
    assert runs.keys() == {"sweep search", *trials}
    winner = load_model(runs["sweep search"].data.tags["lcx.best_model"], suppress_warnings=True)
    assert_same(winner.predict(None), lcx.load(Path("out", record["best"]["runs"][0])).predict())

    shutil.move(Path("out", record["best"]["runs"][0]), "private")
    record["trials"][0]["runs"] = ["../private"]
    Path("out/sweep.json").write_text(json.dumps(record))
    refused = cli("sync", "out", "tracking.experiment=another")
    assert (refused.status, "outside the sweep's folder" in refused.err) == (2, True)


@pytest.mark.parametrize(
    ("overrides", "needed"),
    [
        (["+experiment=ltsf/tiny"], []),
        (["+experiment=ltsf/best", "data.path=sales.csv"], ["chronos"]),
        (["+experiment=lm/tiny", "data.tokenizer=gpt2"], ["tokenizers"]),
        (["+experiment=longqa/tiny", "memory=retrieval"], ["faiss", "hub"]),
        (["+experiment=traces/tiny"], ["hub"]),
        (["+experiment=video_qa/tiny"], ["hub", "video"]),
    ],
)
def test_the_requirements_have_the_extras_that_the_run_needs(overrides, needed):
    assert extras(config_of(*overrides).to_tree()) == needed


def test_the_requirements_say_where_lcx_came_from_and_take_no_option_from_a_run():
    versions = {"lcx": "0.1.0", "torch": "2.13.0+cpu", "peft": "0.18", "numpy": "2\n--index-url=http://127.0.0.1:1"}
    checkout = Path(lcx.__file__).parents[1].as_uri()
    lines = requirements(config_of("+experiment=icl/tiny").to_tree(), versions)
    assert lines == [f"lcx[hub] @ {checkout}", "torch==2.13.0", "peft==0.18"]


def test_a_run_chooses_neither_a_package_nor_an_interpreter_to_install(cli, mlflow_client):
    run = RunFolder(shutil.copytree(Path(__file__).parents[1] / "run/format_1/ltsf", "run"))
    versions = {"python": "3.11\n../theirs", "theirs": "1.0", "numpy": "2.1.0"}
    run.write_result(replace(run.read_result(), versions=versions))
    files = files_of(mlflow_client, synced(cli, mlflow_client, "run"))
    assert not [path.name for path in files.glob("[!r]*") if "theirs" in path.read_text()]
    assert (files / "requirements.txt").read_text().splitlines()[1:] == ["numpy==2.1.0"]


def test_sync_sends_nothing_that_a_link_in_the_run_leads_out_to(cli, mlflow_client, caplog):
    run = RunFolder(shutil.copytree(Path(__file__).parents[1] / "run/format_1/ltsf", "run"))
    private = Path("private").absolute()
    private.mkdir()
    (private / "key").write_text("secret")
    run.best.symlink_to(run.best.rename(private / "weights"))
    for path in (run.log_file, run.figures / "key.png"):
        path.parent.mkdir(exist_ok=True)
        path.unlink(missing_ok=True)
        path.symlink_to(private / "key")
    shutil.rmtree(run.tables, ignore_errors=True)
    run.tables.symlink_to(private)
    (run.figures / "inner").mkdir()
    (run.figures / "inner/own.png").write_text("public")

    run_id = synced(cli, mlflow_client, "run")
    sent = local_folder(mlflow_client.get_run(run_id).info.artifact_uri)
    assert not [path.name for path in sent.rglob("*") if path.is_file() and path.read_bytes() == b"secret"]
    assert (sent / "figures/inner/own.png").read_text() == "public"
    assert logged_models(mlflow_client, run_id) == []
    assert "best.ckpt links to a place outside" in caplog.text
