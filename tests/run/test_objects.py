"""Scorers, callbacks and optimisers that join a run by their `_target_`."""

from contextlib import suppress
from pathlib import Path

import pytest
import torch

import lcx
from lcx.core.mixer import Context
from lcx.records.folder import RunFolder
from lcx.run import start
from tests.helpers import TINY, assert_same_weights, config_of, job_of, load
from tests.run.guides import own_imports, write, write_files  # noqa: F401

MORE = """
import lcx
import pytorch_lightning as pl

class StopAfter(pl.Callback):
    def __init__(self, batches):
        self.left = batches

    def on_train_batch_end(self, trainer, module, *rest):
        self.left -= 1
        module.log("train/left", float(self.left))
        trainer.should_stop |= self.left <= 0

    def state_dict(self):
        return {"left": self.left}

    def load_state_dict(self, state):
        self.left = state["left"]

class Clash(lcx.Scorer):
    def add(self, batch, output): ...

    def finish(self):
        return {"mse": 0.0}
"""
WORST = "+scorers.worst._target_=my_metrics.WorstError"


@pytest.fixture(autouse=True)
def commands():
    write("mine/more.py", MORE)
    return write_files("metrics")


def launch(*overrides):
    return lcx.launch("ltsf/tiny", overrides, config_dirs=["mine"])


@pytest.mark.slow
def test_the_guides_commands_run(cli, commands):
    outcomes = [cli(*command) for command in commands]
    assert [outcome.status for outcome in outcomes] == [0] * 3, [outcome.err for outcome in outcomes]
    assert "worst_error" in outcomes[0].out
    assert "test/worst_error, lower is better" in outcomes[1].out


def test_a_finished_run_gains_a_metric(cli):
    run = launch()
    assert cli("evaluate", run.run_dir, "--config-dir=mine", WORST, "output_dir=again").status == 0
    job = job_of(TINY)
    job.task.load_state_dict(load(run.run_dir, "best")["state_dict"])
    batch = job.items("test")[torch.arange(len(job.items("test")))]
    errors = (job.task.eval()(batch, Context())[..., 0] - batch.future)[batch.counted]
    assert RunFolder("again").read_result().metrics["test/worst_error"] == pytest.approx(errors.abs().max().item())


@pytest.mark.slow
def test_an_optimiser_by_its_class_equals_the_same_one_by_its_name(cli):
    by_class = launch(
        "+optimizer._target_=torch.optim.AdamW", "optimizer.betas=[0.5,0.9]", "optimizer.weight_decay=0.1"
    )
    assert_same_weights(by_class.run_dir, launch("optimizer.betas=[0.5,0.9]", "optimizer.weight_decay=0.1").run_dir)
    other = launch("+optimizer._target_=torch.optim.RMSprop", "+optimizer.momentum=0.9")
    assert load(other.run_dir)["optimizer"]["param_groups"][0]["momentum"] == 0.9
    assert cli("resume", other.run_dir, "trainer.max_epochs=9").status == 0  # with no --trust


def test_a_callback_logs_stops_the_fit_and_is_restored():
    overrides = (
        "+callbacks.stop={_target_:more.StopAfter,batches:5}",
        *("trainer.max_epochs=9", "trainer.log_every_n_steps=1", "checkpoint.every_n_steps=1"),
    )
    unbroken = launch(*overrides)
    rows, _ = RunFolder(unbroken.run_dir).read_metrics()
    assert unbroken.metrics["cost/steps"] == 5
    assert [row["train/left"] for row in rows if "train/left" in row] == [4, 3, 2, 1, 0]
    crashed_at = set()

    def crash(status):
        if status[:2] in {("training", 3), ("drawing", 0)} - crashed_at:
            crashed_at.add(status[:2])
            raise ConnectionAbortedError

    for _ in range(3):
        with suppress(ConnectionAbortedError):
            start.carry_on(config_of(TINY, *overrides, "output_dir=broken", config_dirs=["mine"]), crash)
    assert (len(crashed_at), RunFolder("broken").read_result().metrics["cost/steps"]) == (2, 5)
    assert_same_weights(Path("broken"), unbroken.run_dir)


@pytest.mark.slow
def test_lightnings_own_callbacks_see_the_validation():
    stop = "{_target_:pytorch_lightning.callbacks.EarlyStopping,monitor:val/mae,patience:1,min_delta:100}"
    save = "{_target_:pytorch_lightning.callbacks.ModelCheckpoint,monitor:val/mae,dirpath:theirs}"
    result = launch(f"+callbacks.stop={stop}", f"+callbacks.save={save}", "trainer.max_epochs=9")
    rows, _ = RunFolder(result.run_dir).read_metrics()
    assert sum("val/mae" in row for row in rows) == 2 + 1
    assert len(list(Path("theirs").glob("*.ckpt"))) == 1


def test_a_saved_runs_scorer_needs_consent_and_its_edit_is_noticed(cli):
    run = launch(WORST, "stages=[fit,validate]").run_dir
    assert "--trust" in cli("resume", run, "--config-dir=mine", "trainer.max_epochs=9").err
    assert cli("predict", run, "--output=out.csv").status == 0
    write("mine/my_metrics.py", Path("mine/my_metrics.py").read_text() + "# edited\n")
    outcome = cli("resume", run, "--config-dir=mine", "--trust", "trainer.max_epochs=9")
    assert "The code of scorers.worst has changed" in outcome.err


@pytest.mark.parametrize(
    ("override", "told"),
    [
        ("+scorers.mine._target_=more.Clash", "reports val/mse, which the run has already"),
        ("+scorers.mine._target_=pytorch_lightning.Callback", "must extend lcx.Scorer"),
        ("+callbacks.mine._target_=more.Clash", "must extend pytorch_lightning.Callback"),
        ("+callbacks.mine._target_=more.StopAfter", "missing 1 required positional argument: 'batches'"),
        ("+callbacks.mine._target_=pytorch_lightning.callbacks.WeightAveraging", "holds weights outside the model"),
        ("+callbacks.mine.patience=1", "should give each entry a _target_"),
        ("callbacks.mine._target_=more.StopAfter", "write +callbacks.mine._target_"),
        ("+optimizer={_target_:torch.optim.SGD,momentun:1}", "unexpected keyword argument 'momentun'"),
        ("+optimizer.momentum=1", "There is no key optimizer.momentum"),
    ],
)
def test_a_wrong_one_is_refused_by_name(cli, override, told):
    outcome = cli("check", "--config-dir=mine", TINY, override)
    assert (outcome.status, told in outcome.err) == (2, True), outcome.err
