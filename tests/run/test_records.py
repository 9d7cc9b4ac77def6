"""A run's folder stays true to what was done, whatever is resumed, evaluated, killed or damaged."""

import random
import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
from torch.utils.serialization import config as serialization

import lcx
from lcx.config.catalog import Catalog
from lcx.config.overrides import parse
from lcx.core.errors import Interrupted
from lcx.records.checkpoint import Checkpoint
from lcx.records.folder import RunFolder
from lcx.run import start
from tests.helpers import TINY, assert_same_weights, config_of, scores

STORED = Path(__file__).parent / "format_1"
SMALL = [TINY, "model=dlinear", "data.eval_stride=400"]


@pytest.fixture
def finished(cli):
    assert cli(*SMALL, "output_dir=run").status == 0
    return RunFolder("run")


def contents(folder):
    files = (path for path in folder.path.rglob("[!.]*") if path.is_file() and path.name != "run.log")
    return {path: path.read_bytes() for path in files}


def stop_at(stage, done=None):
    def watch(status):
        if status.stage == stage and done in (None, status.done):
            raise Interrupted

    return watch


@pytest.mark.parametrize(
    "override",
    [
        "optimizer.lr=0.5",
        "trainer.gradient_clip_val=1",
        "trainer.max_epochs=2",
        "trainer.max_steps=100",  # which max_epochs keeps from taking effect
        "early_stopping.patience=1",
        "backend=reference",
    ],
)
def test_resume_refuses_a_change_that_would_train_nothing(cli, finished, override):
    before = contents(finished)
    outcome = cli("resume", "run", override)
    assert (outcome.status, f"so {override.partition('=')[0]} would change its config" in outcome.err) == (2, True)
    assert contents(finished) == before


def test_a_run_that_was_killed_while_scoring_takes_no_new_rate_either(cli):
    with pytest.raises(Interrupted):
        start.launch(config_of(*SMALL, "output_dir=run"), stop_at("scoring test"))
    assert cli("resume", "run", "optimizer.lr=0.5").status == 2
    assert cli("resume", "run", "backend=reference").status == 0


def test_the_record_says_from_which_step_a_changed_value_held(cli, finished):
    before = finished.read_result()
    assert cli("resume", "run", "optimizer.lr=0.01", "trainer.max_epochs=4").status == 0
    changes = {"optimizer.lr": [0.001, 0.01], "trainer.max_epochs": [3, 4]}
    assert finished.read_result().history == [{"step": 21, "changes": changes, "metrics": before.metrics}]
    assert not Path("run/before_extension").exists()


@pytest.mark.slow
def test_a_report_tells_a_run_that_changed_midway_from_one_that_did_not(cli, store_uri):
    common = [*SMALL, f"tracking.experiment={Path.cwd().name}"]
    assert cli(*common, "trainer.max_epochs=1", "output_dir=runs/changed").status == 0
    assert cli("resume", "runs/changed", "optimizer.lr=0.01", "trainer.max_epochs=3").status == 0
    assert cli(*common, "optimizer.lr=0.01", "seed=1", "output_dir=runs/plain").status == 0
    for source in ("runs", f"--experiment={Path.cwd().name}"):
        assert cli("report", source, "--output=report.csv").status == 0
        weights = pd.read_csv("report.csv")["weights"]
        assert sorted(weights) == ["own", "own, trainer.max_epochs=1 to step 7, optimizer.lr=0.001 to step 7"]


@pytest.mark.parametrize("is_interrupted", [False, True])
def test_an_extension_that_diverges_leaves_the_finished_run(cli, finished, mlflow_client, is_interrupted):
    before, result = contents(finished), finished.read_result()
    if is_interrupted:  # after an epoch that has replaced both checkpoints
        with pytest.raises(Interrupted):
            start.resume("run", parse(["trainer.max_epochs=6"]), Catalog(), trust=False, watch=stop_at("training", 37))
        assert finished.best.read_bytes() != before[finished.best]
        assert finished.read_result().history[0]["metrics"] == result.metrics
        assert RunFolder("run/before_extension").read_result().metrics == result.metrics
        assert cli("sync", "run").status == 0

    outcome = cli("resume", "run", "trainer.max_epochs=6", "optimizer.lr=1e30")
    assert (outcome.status, "diverged" in outcome.err, "as it was before" in outcome.err) == (1, True, True)
    assert contents(finished) == before
    run = mlflow_client.get_run(result.run_id)
    assert (run.info.status, run.data.metrics.items() >= result.metrics.items()) == ("FINISHED", True)
    assert not [tag for tag in run.data.tags if tag.startswith("lcx.changed.")]


@pytest.mark.parametrize(
    ("stored", "override"),
    [
        ("ltsf", "task.loss=mae"),
        ("ltsf", "data.batch_size=3"),
        ("ltsf", "data={batch_size:3}"),
        ("pde-turbulence", "task.pushforward=1"),
        ("pde-turbulence", "task.ema=0.5"),
        ("pde-turbulence", "task.start_up=0.1"),
        ("diffusion-plain", "data.flip=true"),
        ("lm-seer", "attention.distill=true"),
        ("lm-hybrid", "attention.seer.distill=true"),
        ("regression", "data.train_items=5"),
        ("traces", "task.objective=mse"),
        ("graph_reasoning", "task.strategy=path"),
    ],
)
def test_evaluate_refuses_what_only_a_fit_reads(cli, stored, override):
    outcome = cli("evaluate", STORED / stored, override)
    assert (outcome.status, "takes effect only in a fit" in outcome.err) == (2, True), outcome.err


def test_an_evaluation_records_the_values_that_its_weights_were_fitted_under(cli, finished):
    assert cli("evaluate", "run", "task.interval=0.5", "output_dir=second").status == 0
    assert cli("evaluate", "second", "task.interval=0.9", "data.season=12", "output_dir=third").status == 0
    assert RunFolder("second").read_result().at_fit == {"task.interval": 0.9}
    assert RunFolder("third").read_result().at_fit == {"data.season": None}


@pytest.mark.slow
@pytest.mark.parametrize("command", [[*SMALL], ["evaluate", "run"]], ids=["run", "evaluation"])
def test_a_kill_before_the_config_is_saved_leaves_a_folder_that_the_same_command_takes(
    cli, finished, command, monkeypatch, mlflow_client
):
    def die(*_):
        raise SystemExit

    command = [*command, "output_dir=new", f"tracking.experiment={(name := str(Path.cwd()))}"]
    with monkeypatch.context() as patch, pytest.raises(SystemExit):  # noqa: PT012
        patch.setattr(RunFolder, "write_config", die)
        cli(*command)
    assert "give its first command again" in cli("resume", "new").err
    assert cli(*command).status == 0
    assert scores(RunFolder("new").read_result()) == scores(finished.read_result())
    runs = mlflow_client.search_runs([mlflow_client.get_experiment_by_name(name).experiment_id])
    assert [run.info.status for run in runs] == ["FINISHED"]


def test_someone_elses_result_file_is_not_taken_for_a_false_start(cli):
    Path("new").mkdir()
    Path("new/result.json").write_text('{"status": "running"}')
    assert cli(*SMALL, "output_dir=new").status == 2
    assert [path.read_text() for path in Path("new").iterdir()] == ['{"status": "running"}']


def test_a_checkpoint_with_zeroed_bytes_is_refused_or_else_loads_the_same_weights():
    path = Path(shutil.copytree(STORED / "ltsf-table", "run"), "checkpoints/best.ckpt")
    whole, weights, draw, refused = path.read_bytes(), Checkpoint.load(path).state_dict, random.Random(0), 0
    for _ in range(200):
        first, size = draw.randrange(len(whole)), draw.choice([1, 4, 64, 512])
        path.write_bytes((whole[:first] + bytes(size) + whole[first + size :])[: len(whole)])
        try:
            torch.testing.assert_close(Checkpoint.load(path).state_dict, weights, rtol=0, atol=0)
        except lcx.UserError:
            refused += 1
    assert refused > 100


def test_a_process_that_has_turned_torchs_checksums_off_saves_runs_that_open(cli, finished):
    with serialization.patch({"save.compute_crc32": False}):
        assert cli(*SMALL, "output_dir=other").status == 0
    assert cli("evaluate", "other", "output_dir=again").status == 0
    assert_same_weights(Path("again"), finished.path, "best")


@pytest.mark.parametrize(("link", "status"), [("run.log", 2), (".result.partial.json", 0)])
def test_resuming_writes_through_no_link(cli, link, status):
    assert cli(*SMALL, "trainer.max_epochs=1", "stages=[fit,validate]", "output_dir=theirs").status == 0
    Path("private").write_text("mine")
    Path("theirs", link).unlink(missing_ok=True)
    Path("theirs", link).symlink_to(Path("private").absolute())
    assert cli("resume", "theirs", "trainer.max_epochs=2").status == status
    assert Path("private").read_text() == "mine"
