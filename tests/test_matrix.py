"""`lcx list matrix` tells the truth: what it allows runs and takes effect, and the rest is refused with a reason."""

from pathlib import Path

import pytest

from lcx.config.capabilities import METHODS, matrix
from lcx.config.catalog import Catalog
from lcx.parallel.ranks import Ranks
from lcx.records.folder import RunFolder
from tests.helpers import ON_CPU, config_of, scores
from tests.models.forecast.inputs import tiny_chronos

MATRIX = matrix(Catalog())
TASKS = sorted({task for task, _ in MATRIX})
FITTING = {
    "pih": ["model.layers=3", "model.pieces=1"],  # a hybrid needs two slots, and a window more than two tokens
    "word_classifier": ["data=support"],
    "planted_order": ["data=topics"],
    "dit": ["model.dim=12", "model.heads=2", "model.layers=2"],
    "auto": ["model.steps=10"],
    "quantile_mlp": ["model.steps=10"],
    "pretrained": ["model.name=toy"],
    ("longqa", "decoder"): ["+model._about_.frozen=true"],  # random weights show an effect as well as trained ones
    ("diffusion", "unet"): ["model.widths=[8,16]", "model.layers=2"],  # more than four cells at the bottom
}
"""What small models need for every method to make a difference."""
PRESETS = ("patchtst", "transformer")
"""Of PIH's class, so a few mixers will do."""


def command(task, model):
    fitting = [*FITTING.get(model, []), *FITTING.get((task, model), [])]
    if model == "chronos":
        fitting.append(f"model.name={tiny_chronos(Path('chronos').absolute())}")
    return [f"+experiment={task}/tiny", f"model={model}", *fitting, "trainer.max_steps=2", "stages=[fit,validate]"]


def most_able(task, group):
    """The model that takes most of a group's choices, which among equals is the tiny experiment's own."""
    own = config_of(f"+experiment={task}/tiny").components["model"].name
    models = [model for each, model in MATRIX if each == task]
    return max(models, key=lambda model: (sum(MATRIX[task, model][group].values()), model == own))


def result_of(cli, *arguments):
    outcome = cli(*arguments, f"output_dir={(folder := len([*Path().iterdir()]))}_run")
    assert outcome.status == 0, outcome.err
    return RunFolder(f"{folder}_run").read_result()


def test_every_mixer_runs_in_forecasting_emulation_diffusion_and_language():
    for task in ("ltsf", "pde", "diffusion", "lm"):
        assert all(MATRIX[task, most_able(task, "attention")]["attention"].values())


@pytest.mark.slow
@pytest.mark.parametrize(("task", "model"), MATRIX)
def test_every_other_pair_is_refused_with_its_reason(cli, task, model):
    for group in METHODS:
        for name in (name for name, runs in MATRIX[task, model][group].items() if not runs):
            outcome = cli(*command(task, model), f"{group}={name}")
            pair, _, reason = outcome.err.removeprefix("lcx: ").partition(": ")
            assert outcome.status == 2
            assert all(words in pair for words in (f"{group}={name}", "cannot run with")), outcome.err
            assert "nothing chosen offers" in reason
    assert not Path("runs").exists()


@pytest.mark.slow
@pytest.mark.parametrize(("task", "model"), MATRIX)
def test_each_mixer_takes_effect(cli, task, model):
    mixers = [name for name, runs in MATRIX[task, model]["attention"].items() if runs]
    choices = [[f"attention={name}"] for name in (("dense", "mamba") if model in PRESETS else mixers)] or [[]]
    if task == "longqa":  # whose default window is wider than the tiny contexts
        choices[mixers.index("window")].append("attention.window=16")
    assert len({repr(scores(result_of(cli, *command(task, model), *choice))) for choice in choices}) == len(choices)


@pytest.mark.slow
@pytest.mark.parametrize(("task", "model"), [pair for pair, rows in MATRIX.items() if sum(rows["memory"].values()) > 1])
def test_each_memory_policy_takes_effect(cli, task, model):
    small = {"attention_predictor": ["memory.selector=average", "memory.block=2"], "quest": ["memory.page=2"]}
    fewer = ["data.eval_tokens=128", "task.probes=1"] if task == "lm" else []
    policies = [name for name, runs in MATRIX[task, model]["memory"].items() if runs]
    results = [
        result_of(cli, *command(task, model), *fewer, f"memory={name}", *small.get(name, [])) for name in policies
    ]
    assert len({repr(scores(result)) for result in results}) == len(policies)


@pytest.mark.slow
@pytest.mark.parametrize("task", TASKS)
def test_each_strategy_is_one_run_whose_checkpoint_works_on_one_device(cli, task, mlflow_client, monkeypatch):
    model, counts, gather = most_able(task, "parallel"), set(), Ranks.gather
    monkeypatch.setattr(Ranks, "gather", lambda ranks, value: counts.add(ranks.count) or gather(ranks, value))
    for name in (name for name, runs in MATRIX[task, model]["parallel"].items() if runs and name != "single"):
        counts.clear()
        devices = 4 if name == "startrail" else 2
        result = result_of(cli, *command(task, model), f"parallel={name}", f"trainer.devices={devices}", ON_CPU)
        assert (counts, result.metrics["cost/hops"] > 0) == ({devices}, result.metrics["cost/steps"] > 0)
        assert mlflow_client.get_run(result.run_id).info.status == "FINISHED"
        again = result_of(cli, "evaluate", result.run_dir, "stages=[validate]")
        assert scores(again) == pytest.approx(scores(result), rel=1e-4)
