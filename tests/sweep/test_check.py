"""A sweep is checked whole before any trial."""

from pathlib import Path

import pytest

from lcx.config.catalog import Catalog
from lcx.sweep.plan import read_plan
from lcx.sweep.space import Choice, parameters
from tests.helpers import config_of

PIH = {"overrides": []}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"trails": 3}, "Did you mean trials"),
        ({"trials": ...}, "needs a budget"),
        ({"trials": 10**6}, "10000"),
        ({"experiment": "ltsf/tny"}, "Did you mean ltsf/tiny"),
        ({"objective": {"test/mse": "minimize"}}, "on the test split"),
        ({"objective": {"baseline/mse": "minimize"}}, "on the test split"),
        ({"objective": {"val/msee": "minimize"}}, "Did you mean val/mse"),
        ({"objective": {"val/mse": "maximize"}}, "tries to minimize"),
        ({"objective": {"val/mse": "minimise"}}, "Did you mean minimize"),
        ({"objective": {"val/mse": "minimize", "val/mae": "minimize"}, "pruner": "median"}, "one objective"),
        ({"space": {"optimizer.lrr": [0.1, 0.2]}}, "Did you mean optimizer.lr"),
        ({"space": {"optimizer": {"lr": [0.1, 0.2]}}}, "optimizer is not a range"),
        ({"space": {"optimizer.lr": {"low": 0.2, "high": 0.1}}}, "low must be below high"),
        ({"space": {"optimizer.lr": {"low": 0, "high": 0.1, "log": True}}}, "must start above 0"),
        ({"space": {"optimizer.lr": {"low": -1.0, "high": 0.1}}}, "optimizer.lr=-1.0"),
        ({"space": {"optimizer.weight_decay": {"low": 0, "high": 1}}}, "takes fractions"),
        ({"space": {"optimizer.lr": []}}, "one or more values"),
        ({"space": {"seed": [0, 1]}}, "seed cannot be searched"),
        ({"space": {"model": ["ridge", "naive"]}}, "in both overrides and space"),
        ({"sampler": "grid"}, "Give it a step"),
        ({"contest": "model.miss"}, "two or more choices"),
        ({"contest": {"key": "model.miss", "seeds": [0]}, "space": {"model.miss": [0, 1]}}, "Each must be new"),
        ({**PIH, "space": {"model.layers": {"low": 2.0, "high": 4.0}}}, "valid integer"),
        ({**PIH, "space": {"model.heads": {"low": 1, "high": 4}}}, "model.heads=3 does not divide"),
        ({**PIH, "space": {"attention": ["dense", "mambo"]}}, "Did you mean mamba"),
        ({**PIH, "space": {"attention": ["mamba", "dense"], "attention.state": [4, 8]}}, "at attention=dense"),
        ({**PIH, "space": {"model": ["pih", "ridge"], "attention": ["dense", "mamba"]}}, "cannot run with model=ridge"),
        ({**PIH, "space": {"task.lookback": {"low": 48, "high": 100_000}}}, "task.lookback=100000"),
    ],
)
def test_a_fault_is_named_and_nothing_is_written(sweep, keys, message):
    outcome = sweep(**keys)
    assert (outcome.status, message in outcome.err) == (2, True), outcome.err
    assert not Path("out").exists()


def test_a_key_that_changes_the_test_draws_a_warning(sweep):
    outcome = sweep("--check", space={"task.horizon": [6, 12]}, objective={"val/mae_original": "minimize"})
    assert (outcome.status, "task.horizon changes what is scored" in outcome.err) == (0, True)
    assert outcome.out.endswith("Combinations of its settings that were checked: 2\n")


def test_an_objective_that_only_the_last_items_measure_is_known(sweep):
    stability = {"overrides": ["task.long_splits=[val]"], "objective": {"val/stable": "maximize"}}
    outcome = sweep("--check", experiment="pde/tiny", space={"optimizer.lr": [0.1, 0.2]}, **stability)
    assert outcome.status == 0, outcome.err


def test_a_users_files_are_not_overwritten(sweep):
    Path("out").mkdir()
    Path("out/best.yaml").write_text("mine")
    assert "holds best.yaml, but no sweep" in sweep().err


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(
            name, marks=[pytest.mark.hub] * name.startswith(("icl/", "longqa/", "routing/", "traces/", "video_qa/"))
        )
        for name in Catalog().sweeps()
    ],
)
def test_each_shipped_sweep_passes_its_check(cli, name):
    outcome = cli("sweep", name, "--check")
    assert (outcome.status, outcome.err) == (0, "")


def test_each_task_and_method_has_a_sweep():
    catalog, searched = Catalog(), set()
    for name in catalog.sweeps():
        plan = read_plan(name, [], catalog)
        base = config_of(f"+experiment={plan.file.experiment}", *plan.file.overrides)
        searched |= {(group, component.name) for group, component in base.components.items()}
        for study in plan.studies:
            choices = [each for each in parameters(study.space) if isinstance(each, Choice)]
            searched |= {
                *map(tuple, study.fixed.items()),
                *((each.key, label) for each in choices for label in each.labels),
            }
    everything = {(group, name) for group in ("task", "model", "attention") for name in catalog.files(group)}
    everything -= {("model", "auto"), ("model", "chronos")}  # one searches by itself, and the other is frozen
    everything -= {("task", "lightning")}  # which has no model of its own
    assert all(catalog.defaults(*choice).keys() == {"_target_", "_about_"} for choice in everything - searched)
