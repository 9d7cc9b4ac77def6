"""A report shows the costs that the runs' task names."""

import re
from pathlib import Path

import pandas as pd
import pytest
import yaml

import lcx
from lcx.config.catalog import Catalog
from lcx.config.components import class_of
from lcx.config.compose import recompose
from lcx.records.folder import RunFolder

STORED = Path(__file__).parents[1] / "run/format_1"


def rows(text):
    """The first table of a printed report, by its first column."""
    lines = [line for line in text.strip().split("\n\n")[1].splitlines() if not line.startswith("--")]
    header, *body = (re.split(r"\s{2,}", line) for line in lines)
    return {row[0]: dict(zip(header, row, strict=True)) for row in body}


@pytest.mark.parametrize("run", sorted(path.name for path in STORED.iterdir()))
def test_a_run_of_format_1_gets_the_costs_that_its_task_names(run):
    folder = RunFolder(STORED / run)
    task = class_of(recompose(folder.read_config(), [], Catalog(), trust=False), "task")
    assert folder.read_result().costs == list(task.costs)


def test_a_users_task_shows_its_own_costs_without_its_config_dir(cli, make_run, source):
    spent = {"cost/calls": 1200, "cost/held_bytes_at_8": 8e3, "cost/held_bytes_at_64": 64e3, "cost/nothing": 0}
    folder = make_run(metrics=spent, costs=["calls", "held_bytes_at_*", "nothing", "never_measured"])
    saved = folder.read_config()
    saved["choices"] |= {"task": "mine", "model": "mine"}
    folder.write_config(yaml.safe_dump(saved))
    row = rows(cli("report", *source()).out)["mine"]
    assert list(row.items())[-3:] == [("test/mse", "1.000"), ("calls", "1,200"), ("held bytes at 64", "64.0 kB")]


def test_policies_stand_beside_the_full_cache_with_bytes_and_speed():
    policy = lcx.launch("longqa/tiny", {"memory": "streaming"})
    report = lcx.compare(policy)
    table = rows(repr(report))
    budgets = pd.read_csv(policy.run_dir / "tables/budgets.csv")
    assert list(table) == ["streaming", "full cache"]
    assert not {"fit", "memory"} & set(list(table["streaming"])[1:])
    for row, (_, measured) in zip(reversed(table.values()), budgets.iterrows(), strict=True):
        assert float(row["device cache"].removesuffix(" kB")) == pytest.approx(measured.device_bytes / 1e3, abs=0.5)
        speed = float(row["decoding"].removesuffix(" tok/s").replace(",", ""))
        assert speed == pytest.approx(measured.decode_tokens_per_second, abs=0.5)
        assert float(row["test/answer_loss"]) == pytest.approx(measured.answer_loss, abs=1e-3)


def test_a_run_of_the_full_cache_is_the_baseline_wherever_it_stands(make_run):
    for memory in ("kvzip", "full", "snapkv"):
        scores = {"test/score": 50, "baseline/score": 50}
        make_run(f"+experiment=longqa/tiny memory={memory}", metrics=scores, headline=["score"])
    table = rows(repr(lcx.compare("runs")))
    assert list(table) == ["kvzip", "full cache", "snapkv"]
    assert table["full cache"]["verdict"] == "baseline"


def test_each_model_has_its_own_full_cache(make_run):
    for name, score in (("small", 40), ("large", 90)):
        for memory in ("kvzip", "snapkv"):
            scores = {"test/score": 10, "baseline/score": score}
            make_run(f"+experiment=longqa/tiny model.name={name} memory={memory}", metrics=scores, headline=["score"])
    lines = [line.split() for line in repr(lcx.compare("runs")).splitlines() if line.startswith("full cache")]
    assert [(line[2], line[4]) for line in lines] == [("small", "40.00"), ("large", "90.00")]


@pytest.mark.slow
@pytest.mark.parametrize(("task", "more"), [("lm", ["trainer.max_steps=1", "task.eval_lengths=[]"]), ("icl", [])])
def test_a_run_of_the_full_cache_has_the_bytes_of_a_policy_that_keeps_everything(task, more):
    choices = ["memory=full"], ["memory=streaming", "memory.keep=1"]
    full, whole = (lcx.launch(f"{task}/tiny", [*each, *more, "stages=[fit,validate]"]) for each in choices)
    # A policy also keeps a few hundred bytes on where its heads lie.
    assert full.metrics["cost/device_bytes"] == pytest.approx(whole.metrics["cost/device_bytes"], abs=1000)
    assert rows(repr(lcx.compare([full, whole])))["full cache"]["device cache"].endswith("B")
