"""A user's task, data and model need only what they cannot do without, and `lcx check` names what is broken."""

import pytest
import torch

import lcx
from lcx.core.content_hash import content_hash
from tests.helpers import config_of, load
from tests.run.guides import own_imports, write  # noqa: F401

SOURCE = """
import lcx
import numpy
import pytorch_lightning
import torch
from pathlib import Path

class Points(lcx.Data):
    def __init__(self, noise: lcx.ForFit[float] = 0.0, table: Path | None = None):
        self.noise = noise

    @property
    def spec(self):
        return lcx.Spec(features=2)

    def items(self, name):
        x = torch.randn(50, 2, generator=torch.Generator().manual_seed(len(name)))
        return torch.utils.data.TensorDataset(x, x.sum(1) + self.noise)

class Line(torch.nn.Module):
    def __init__(self, spec):
        super().__init__()
        self.linear = torch.nn.Linear(spec.features, 1)

    def forward(self, x, ctx):
        ctx.add_loss("pull", 100 * (self.linear.bias - 3).square().sum())
        return self.linear(x)[:, 0]

class Fit(lcx.Task):
    def forward(self, batch, ctx):
        return {"loss": (self.model(batch[0], ctx) - batch[1]).square()}
"""
CHOICES = "--config-dir=mine", "task=fit", "model=line", "data=points"


@pytest.fixture(autouse=True)
def _mine():
    write("mine/parts.py", SOURCE)
    write("mine/task/fit.yaml", "_target_: parts.Fit")
    write("mine/model/line.yaml", "_target_: parts.Line")
    write("mine/data/points.yaml", "_target_: parts.Points")
    write(
        "mine/experiment/own.yaml",
        "# @package _global_\ndefaults: [override /task: fit, override /model: line, override /data: points]",
    )


def test_the_least_that_a_user_can_write_runs_with_the_auxiliary_loss_added():
    result = lcx.launch(
        "own", ["optimizer.lr=0.3", "trainer.max_epochs=40", "data.eval_batch_size=7"], config_dirs=["mine"]
    )
    assert load(result.run_dir)["state_dict"]["model.linear.bias"].item() == pytest.approx(3, abs=0.1)
    weights = load(result.run_dir, "best")["state_dict"]
    x = torch.randn(50, 2, generator=torch.Generator().manual_seed(4))
    guesses = x @ weights["model.linear.weight"][0] + weights["model.linear.bias"]
    assert result.metrics["test/loss"] == pytest.approx((guesses - x.sum(1)).square().mean().item(), rel=1e-5)
    assert result.headline == ["loss"]


def test_options_have_the_roles_that_their_annotations_declare(cli, tmp_path):
    write("table.csv", "")
    config = config_of("+experiment=own", "data.table=table.csv", config_dirs=["mine"])
    assert config.components["data"].options["table"] == str(tmp_path / "table.csv")
    assert cli(*CHOICES, "trainer.max_epochs=1", "output_dir=run").status == 0
    assert "data.noise takes effect only in a fit" in cli("evaluate", "run", "--config-dir=mine", "data.noise=1").err
    assert "predict(inputs, batch_size)" in cli("predict", "run", "--config-dir=mine", "--output=out.csv").err


@pytest.mark.parametrize(
    ("old", "new", "told"),
    [
        ("def forward(self, batch, ctx)", "def foward(self, batch, ctx)", "Fit needs a method forward(batch, ctx)"),
        (
            "def forward(self, batch, ctx)",
            "def forward(self, batch)",
            "has forward(batch), and must have forward(batch, ctx)",
        ),
        ('{"loss"', '{"error"', "Fit needs a method loss(batch, ctx)"),
        ("def items(", "def item(", "Points needs a method items(name)"),
        ("Fit(lcx.Task)", "Fit(pytorch_lightning.LightningModule)", "choose task=lightning"),
        ("Points(lcx.Data)", "Points", "Points must extend lcx.Data"),
        ("Line(torch.nn.Module)", "Line", "Line must extend torch.nn.Module"),
        ("    @property\n", "", "Points.spec is a method"),
        ("features=2", "features=2, mean=numpy.zeros(2)", "Points.spec.mean is a ndarray"),
        ("features=2", "features=2, ids=[*numpy.arange(2)]", "Points.spec.ids holds a int64"),
        ("return torch.utils.data.TensorDataset(", "return zip(", "Points.items returns a zip"),
        (
            "Fit(lcx.Task):",
            "Fit(lcx.Task):\n    loss = lambda self, batch, ctx: batch[1]",
            "Fit.loss returns shape [32]",
        ),
        ("randn(50,", "randn(0,", "items('train') is empty"),
        (".square()}", ".square().mean()}", "one value for each item"),
        ("Fit(lcx.Task):", "Fit(lcx.Task):\n    monitor = 'val/los'", "Did you mean val/loss?"),
        ("Fit(lcx.Task):", "Fit(lcx.Task):\n    directions = {'loss': 'min'}", "has 'min' for loss"),
        ("Fit(lcx.Task):", "Fit(lcx.Task):\n    costs = ['cost/steps']", "List names without cost/"),
        ("spec.features", "spec.feature", "parts.py, line 23, in __init__: self.linear ="),
        ("x.sum(1) + self.noise", "x", "parts.py, line 31, in forward"),
        ("import numpy", "import numpy as", "SyntaxError"),
        ("import numpy", "import nunpy", "cannot import parts."),
    ],
)
def test_check_names_the_broken_piece(cli, old, new, told):
    assert old in SOURCE
    write("mine/parts.py", SOURCE.replace(old, new))
    outcome = cli("check", *CHOICES)
    assert (outcome.status, told in outcome.err, "Traceback" in outcome.err) == (2, True, False), outcome.err


def test_a_message_lists_only_the_choices_that_fit_the_task(cli):
    listed = cli("check", "--config-dir=mine", "+experiment=pde/tiny", "model=zzz").err
    assert "Choose from: fno, line, persistence, spectral, unet." in listed


def test_a_hash_of_content_tells_apart_what_differs():
    values = [[1, 2], [[1], 2], ["1", 2], [12], {"a": 1}, {"b": 1}, torch.ones(2), torch.ones(1, 2), torch.zeros(2)]
    assert len({content_hash([value]) for value in values}) == len(values)
    assert content_hash([torch.ones(4)[::2]]) == content_hash([torch.ones(2)])
