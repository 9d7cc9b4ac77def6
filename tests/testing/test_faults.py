"""Each check fails a component that has the fault which it looks for."""

import re
from pathlib import Path

import pytest

from lcx.testing.__main__ import main

FORECASTER = """
import torch
import lcx

class Forecaster(lcx.Forecaster):
    def __init__(self, spec, fault):
        super().__init__()
        self.fault = fault
        self.horizon = spec.horizon
        self.register_buffer("drift", torch.zeros(0 if fault == "grows" else len(spec.columns)))
        self.unsaved = 0

    def fit(self, train, val):
        history, future = train[torch.arange(50)]
        drift = (future - history.values[:, -1:]).nanmean((0, 1))
        setattr(self, "unsaved" if self.fault == "forgets" else "drift", drift)

    def forward(self, history, ctx):
        past = history.values
        if self.fault == "overwrites":
            past[:, 0] = 0
        if self.fault == "raises":
            past = past[:, 10_000]
        level = past[:, -1:] + self.drift + self.unsaved
        if self.fault == "pools":
            level = level + 0.1 * past.mean(0)[-1]
        if self.fault == "divides by zero":
            level = level / 0
        return level if self.fault == "broadcasts" else level.expand(-1, self.horizon, -1)
"""
DATA = """
import torch
from torch.utils.data import TensorDataset
import lcx

class Points(lcx.Data):
    def __init__(self, fault):
        self.fault = fault
        generator = None if fault == "unseeded" else torch.Generator().manual_seed(0)
        self.x = torch.randn(150, 2, generator=generator)

    def items(self, name):
        first = {"train": 0, "val": 50, "test": 97 if self.fault == "overlaps" else 100}[name]
        x = self.x[first : first + 50]
        return TensorDataset(x[torch.randperm(50)] if self.fault == "shuffles" else x)
"""
TASK = """
import torch
import lcx

class Line(torch.nn.Linear):
    def __init__(self, fault):
        super().__init__(1, 1)
        self.fault = fault

    def forward(self, x):
        return super().forward(x - x.mean() if self.fault == "centres" else x)

class MeanOfMeans(lcx.Scorer):
    def __init__(self):
        self.means = []

    def add(self, batch, output):
        self.means.append(output["loss"].mean().item())

    def finish(self):
        return {"loss": sum(self.means) / len(self.means)}

class Regress(lcx.Task):
    def __init__(self, model, fault):
        super().__init__(model)
        self.fault = fault
        self.offset = 0.0
        self.monitor = "val/error" if fault == "misnames" else "val/loss"

    def forward(self, batch, ctx):
        x, y = batch[0].split(1, 1)
        return {"loss": (self.model(x) + self.offset - y).square()[:, 0]}

    def loss(self, batch, ctx):
        if self.fault == "forgets":
            self.offset = batch[0].mean().item()
        return self(batch, ctx)["loss"].mean()

    def scorer(self, name, split):
        return MeanOfMeans() if self.fault == "averages" else super().scorer(name, split)
"""
POLICY = """
import lcx
from lcx.memory.layer import CacheLayer

class Counting(CacheLayer):
    def __init__(self, layer):
        super().__init__(layer.store, layer.rules)
        self.calls = []

    def attend(self, q, k, v, first):
        self.calls.append(first)
        return super().attend(q * len(self.calls), k, v, first)

class Norm(lcx.memory.ScoringPolicy):
    fault: str

    def budget(self, length):
        return super().budget(length) + {"overruns": 5, "drops one": -1}.get(self.fault, 0)

    def score(self, layer):
        if self.fault == "overwrites":
            layer.keys.abs_()
        return -layer.keys.norm(dim=-1)

    def make_layers(self, layers, analyses):
        made = super().make_layers(layers, analyses)
        return [Counting(each) for each in made] if self.fault == "remembers" else made
"""
FILES = {
    "norm.py": POLICY,
    "memory/norm.yaml": "_target_: norm.Norm\nfault: none",
    "drift.py": FORECASTER,
    "points.py": DATA,
    "regress.py": TASK,
    "model/drift.yaml": "_target_: drift.Forecaster\nfault: none",
    "model/line.yaml": "_target_: regress.Line\nfault: none",
    "data/points.yaml": "_target_: points.Points\nfault: none",
    "task/regress.yaml": """# @package _global_
defaults: [{override /data: points}, {override /model: line}]
task: {_target_: regress.Regress, fault: none}""",
}


@pytest.fixture(scope="module")
def mine(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mine")
    for name, text in FILES.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    return str(folder)


@pytest.mark.parametrize("choice", ["memory=norm", "model=drift", "model=line", "data=points", "task=regress"])
def test_without_a_fault_it_passes_and_leaves_no_file(mine, capsys, choice):
    assert main([choice, "--config-dir", mine]) == 0
    assert capsys.readouterr().out.startswith(f"{choice} passes every check: ")
    assert not any(Path().iterdir())


@pytest.mark.parametrize(
    ("choice", "fault", "complaint"),
    [
        ("memory=norm", "drops one", "full_budget: with keep=1, attention differs"),
        ("memory=norm", "overwrites", "full_budget: with keep=1, attention differs"),
        ("memory=norm", "overruns", "budget: with keep=0.25, a head reads 35 of 120"),
        ("memory=norm", "remembers", "forks: a question changes the answer"),
        ("model=drift", "pools", "independent_windows: .* other windows of its batch"),
        ("model=drift", "forgets", "restoring: before and after saving, val/"),
        ("model=drift", "grows", "restoring: .* size mismatch for model.drift"),
        ("model=drift", "broadcasts", r"shapes: .* \[5, 1, 7\].* here \[5, 12, 7\]"),
        ("model=drift", "divides by zero", "shapes: the forecast is not finite"),
        ("model=drift", "overwrites", "leaves_its_input: .* in place"),
        ("model=drift", "raises", r"shapes: IndexError.* at \S+drift.py:23"),
        ("model=line", "centres", "batch_size: .* at 64 and then 16, val/loss is"),
        ("data=points", "shuffles", "repeatable: the train split differs between two calls"),
        ("data=points", "unseeded", "repeatable: .* when the source is built again"),
        ("data=points", "unseeded", "fingerprint: it differs"),
        ("data=points", "overlaps", "disjoint_splits: item 0 of test is item 47 of val.* 3 are"),
        ("task=regress", "averages", "batch_size: .* val/loss is"),
        ("task=regress", "forgets", "restoring: before and after saving, val/loss is"),
        ("task=regress", "misnames", "monitor is val/error, which is not among"),
    ],
)
def test_a_fault_is_caught(mine, capsys, choice, fault, complaint):
    assert main([choice, f"{choice.partition('=')[0]}.fault={fault}", "--config-dir", mine]) == 1
    assert re.search(complaint, capsys.readouterr().err)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["modle=drift"], "Did you mean model?"),
        (["model=drfit"], "Did you mean drift?"),
        (["drift"], "There is no attention=drift"),
        (["model=drift", "model.falt=1"], "Did you mean"),
    ],
)
def test_a_mistyped_name_is_refused(mine, capsys, arguments, complaint):
    assert main([*arguments, "--config-dir", mine]) == 2
    assert complaint in capsys.readouterr().err
