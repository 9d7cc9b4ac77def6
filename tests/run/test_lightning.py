"""task=lightning runs a module that knows nothing of lcx."""

import importlib
from contextlib import suppress
from pathlib import Path

import pytest
import pytorch_lightning as pl
import torch
import yaml

import lcx
from lcx.core.metrics import direction_of
from lcx.records.folder import RunFolder
from lcx.run import start
from lcx.tasks.lightning.task import metric_name
from tests.helpers import assert_same_weights, config_of, load, scores
from tests.run.guides import own_imports, write, write_files  # noqa: F401

MORE = """
import numpy
import torch
import torchmetrics
from digit_classifier import *

class Noisy(Classifier):
    '''With all that makes resuming hard: dropout, stored arguments, and a scheduler that steps after validation.'''

    def __init__(self, optimizer, width=32, **unused):
        super().__init__(optimizer, width)
        self.save_hyperparameters()
        self.net.insert(2, torch.nn.Dropout(0.5))

    def configure_optimizers(self):
        optimizer = super().configure_optimizers()
        halving = torch.optim.lr_scheduler.ReduceLROnPlateau(optimizer, "max", factor=0.5, patience=0)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": halving, "monitor": "val_loss"}}

class Habits(Classifier):
    '''It logs one name in every step and one on rank 0 only, and uses torchmetrics, NumPy and its logger.'''

    def __init__(self, optimizer, width, batch_size=1, name_or_path="", drop_path=0.0):
        super().__init__(optimizer, width)
        assert (batch_size, name_or_path, drop_path) == (7, "some/model", 0.1)
        self.items = torchmetrics.SumMetric()

    def step(self, batch, split):
        loss = torch.nn.functional.cross_entropy(self.net(batch[0]), batch[1])
        self.log("loss", loss)
        self.logger.experiment.add_image("inputs", batch[0])
        if split != "train":
            self.items(len(batch[0]))
            self.log("items", self.items)
        if self.trainer.is_global_zero:
            self.log("first", 1.0, rank_zero_only=True)
        return loss

    def configure_optimizers(self):
        optimizer = super().configure_optimizers()
        return [optimizer], [torch.optim.lr_scheduler.LambdaLR(optimizer, lambda epoch: numpy.cos(epoch / 9))]

class Jitter(torch.utils.data.Subset):
    __getitems__ = None

    def __getitem__(self, index):
        x, y = super().__getitem__(index)
        return x + numpy.random.default_rng().random() / 100, y

class Jittered(Digits):
    def train_dataloader(self):
        return DataLoader(Jitter(self.train, range(len(self.train))), self.batch_size)

class InOrder(Digits):
    def train_dataloader(self):
        return DataLoader(self.train, self.batch_size)

class Untested(Digits):
    test_dataloader = pl.LightningDataModule.test_dataloader

class Unvalidated(Classifier):
    validation_step = pl.LightningModule.validation_step
"""
NOISY = "model._target_=more.Noisy"


@pytest.fixture(autouse=True)
def commands():
    write("mine/more.py", MORE)
    return write_files("lightning")


def launch(*overrides):
    return lcx.launch("classify", overrides, config_dirs=["mine"])


@pytest.mark.slow
def test_the_guide_runs_a_grid_a_sweep_and_a_report(cli, commands, mlflow_client):
    outcomes = [cli(*command) for command in commands]
    assert [outcome.status for outcome in outcomes] == [0] * 4, [outcome.err for outcome in outcomes]
    rows = [line.split()[0] for line in outcomes[-1].out.splitlines() if line.strip().startswith(("4 ", "32 "))]
    assert rows == ["32", "4"]  # the wider is more accurate, and higher is better
    result = RunFolder("runs/widths/3").read_result()
    assert result.metrics["test/acc"] > 0.8
    assert mlflow_client.get_run(result.run_id).data.metrics["test/acc"] == result.metrics["test/acc"]
    assert len(mlflow_client.get_metric_history(result.run_id, "val/loss")) == 4 + 1


def test_the_weights_and_scores_are_those_of_lightning_alone():
    overrides = "data._target_=more.InOrder", "task.monitor=val_loss", "task.mode=min"
    result = launch(*overrides)
    module = start.check(config_of("+experiment=classify", *overrides, config_dirs=["mine"])).task.model
    data = importlib.import_module("more").InOrder()
    trainer = pl.Trainer(max_epochs=4, accelerator="cpu", logger=False, enable_checkpointing=False)
    torch.manual_seed(0)
    trainer.fit(module, data)
    torch.manual_seed(0)
    (theirs,) = trainer.test(module, data)
    ours = {name.removeprefix("model."): each for name, each in load(result.run_dir, "best")["state_dict"].items()}
    torch.testing.assert_close(ours, module.state_dict(), rtol=0, atol=0)
    assert (result.metrics["test/loss"], result.metrics["test/acc"]) == (theirs["test_loss"], theirs["test_acc"])
    assert (result.metrics["cost/steps"], result.metrics["cost/samples_seen"]) == (4 * 9, 4 * 1079)


@pytest.mark.slow
def test_a_run_that_crashes_in_every_epoch_ends_where_an_unbroken_one_does():
    unbroken = launch(NOISY)
    crashed_at = set()

    def crash_once_an_epoch(status):
        if status.stage == "training" and status.done % 9 == 5 and status.done not in crashed_at:
            crashed_at.add(status.done)
            raise ConnectionAbortedError

    config = config_of("+experiment=classify", NOISY, "output_dir=broken", config_dirs=["mine"])
    resumed = None
    while resumed is None:
        with suppress(ConnectionAbortedError):
            resumed = start.carry_on(config, crash_once_an_epoch)
    assert len(crashed_at) == 4
    assert load(resumed.run_dir)["lightning"]["optimizer_states"][0]["param_groups"][0]["lr"] < 0.01
    assert_same_weights(resumed.run_dir, unbroken.run_dir)
    assert scores(resumed) == scores(unbroken)


@pytest.mark.slow
def test_a_finished_run_is_evaluated_and_trained_further(cli):
    result = launch("trainer.max_epochs=2", "output_dir=first")
    assert "--trust" in cli("evaluate", "first").err
    assert cli("evaluate", "first", "--config-dir=mine", "output_dir=again").status == 0
    assert scores(RunFolder("again").read_result()) == scores(result)
    assert cli("resume", "first", "--config-dir=mine", "trainer.max_epochs=4").status == 0
    assert_same_weights(result.run_dir, launch().run_dir)
    assert "does not predict" in cli("predict", "first", "--config-dir=mine", "--output=out.csv").err


def test_the_best_epoch_is_tested_and_patience_ends_the_fit():
    result = launch("task.mode=min", "early_stopping.patience=2", "trainer.max_epochs=9")
    rows, _ = RunFolder(result.run_dir).read_metrics()
    curve = [row["val/acc"] for row in rows if "val/acc" in row]
    assert (len(curve), result.metrics["val/acc"]) == (3 + 1, min(curve))


@pytest.mark.slow
def test_the_split_is_the_same_for_every_seed_and_batch_size():
    runs = [launch("trainer.max_steps=2", *more) for more in ([], ["seed=1"], ["data.batch_size=32"])]
    assert len({run.data_hash for run in runs}) == 1
    assert [run.metrics["cost/samples_seen"] for run in runs] == [256, 256, 64]
    assert scores(runs[0]) != scores(runs[1])


def test_a_data_module_with_no_test_is_only_validated():
    assert set(scores(launch("data._target_=more.Untested", "trainer.max_epochs=1"))) == {"val/loss", "val/acc"}


@pytest.mark.slow
def test_two_ranks_resume_and_score_as_one_does(cli):
    ddp = NOISY, "parallel=ddp", "trainer.devices=2", "trainer.accelerator=cpu"
    unbroken = launch(*ddp, "trainer.max_epochs=2")
    assert unbroken.metrics["cost/steps"] == 2 * 5
    assert cli("evaluate", unbroken.run_dir, "--trust", "--config-dir=mine", "output_dir=alone").status == 0
    assert scores(RunFolder("alone").read_result()) == scores(unbroken)
    launch(*ddp, "trainer.max_epochs=1", "output_dir=parts")
    assert cli("resume", "parts", "--trust", "--config-dir=mine", "trainer.max_epochs=2").status == 0
    assert_same_weights(Path("parts"), unbroken.run_dir)


@pytest.mark.slow
def test_a_module_with_common_habits_runs_on_two_ranks_and_resumes(cli):
    model = "model={_target_:more.Habits,batch_size:7,name_or_path:some/model,drop_path:0.1}"
    ddp = "parallel=ddp", "trainer.devices=2", "trainer.accelerator=cpu"
    launch(model, *ddp, "data._target_=more.Jittered", "task.monitor=loss", "trainer.max_epochs=1", "output_dir=run")
    outcome = cli("resume", "run", "--trust", "--config-dir=mine", "trainer.max_epochs=2")
    assert outcome.status == 0, outcome.err
    metrics = RunFolder("run").read_result().metrics
    assert (metrics["val/items"], metrics["test/items"], metrics["val/first"]) == (359, 359, 1)


@pytest.mark.parametrize(("monitor", "best"), [("val_acc", "higher"), ("val_loss", "lower")])
def test_a_monitor_with_no_mode_has_the_direction_that_its_name_implies(monitor, best):
    choices = "task=lightning", "model=classifier", "data=my_digits", f"task.monitor={monitor}"
    task = start.check(config_of(*choices, config_dirs=["mine"])).task
    assert direction_of(task.directions, task.monitor).best == best


@pytest.mark.parametrize(
    ("override", "told"),
    [
        ("task.monitor=val_accuracy", "Did you mean val/acc?"),
        ("model._target_=more.Unvalidated", "Unvalidated needs a method validation_step"),
        ("data._target_=more.Classifier", "must extend pytorch_lightning.LightningDataModule"),
        ("optimizer.lr=0.1", "configure_optimizers makes the optimiser"),
        ("data.eval_batch_size=8", "takes no eval_batch_size"),
        ("parallel=fsdp", "parallel=single or parallel=ddp"),
        ("model.optimizer._target_=torch.optim.Adamm", "model.optimizer: cannot import"),
        ("model=patchtst", "PatchTST must extend pytorch_lightning.LightningModule"),
    ],
)
def test_what_cannot_work_is_refused_by_name(cli, override, told):
    outcome = cli("check", "--config-dir=mine", "+experiment=classify", override)
    assert (outcome.status, told in outcome.err) == (2, True), outcome.err


def test_the_task_asks_for_a_model(cli):
    assert "needs model=NAME. Choose classifier." in cli("check", "--config-dir=mine", "task=lightning").err


MKDIR = {"_target_": "os.mkdir", "_args_": ["executed"]}
SAVE = {"_target_": "pytorch_lightning.callbacks.ModelCheckpoint", "dirpath": "theirs"}


@pytest.mark.slow
def test_a_saved_config_builds_nothing_but_what_the_users_files_name(cli):
    write("mine/callbacks/save.yaml", yaml.safe_dump({"save": SAVE}))
    folder = RunFolder(launch("trainer.max_steps=1").run_dir)
    saved = folder.read_config()

    def evaluate(**changes):
        folder.write_config(yaml.safe_dump(saved | changes, sort_keys=False))
        return cli("evaluate", folder.path, "--config-dir=mine").status

    harmless = saved["model"]["optimizer"]
    assert evaluate(callbacks={"save": SAVE | {"save_top_k": -1}}) == 0
    assert evaluate(callbacks={"save": SAVE | {"dirpath": "elsewhere"}}) == 2
    assert evaluate(callbacks={"own": {b"_target_": "os.mkdir", "_args_": ["executed"]}}) == 2
    assert evaluate(model=saved["model"] | {"optimizer": MKDIR}) == 2
    assert evaluate(model=saved["model"] | {"optimizer": harmless | {"lr": MKDIR}}) == 2
    assert evaluate(model=saved["model"] | {1: MKDIR, "1": harmless}) == 2
    assert not Path("executed").exists()


@pytest.mark.parametrize("logged", ["val_loss", "val/loss", "loss", "Validation/loss", "loss/val", "valid_loss"])
def test_a_logged_name_gets_its_split_in_front(logged):
    assert (metric_name(logged, "val"), metric_name("value", "val")) == ("val/loss", "val/value")
