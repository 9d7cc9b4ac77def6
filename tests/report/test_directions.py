"""Each metric is ranked in its own direction."""

import json
import re
from pathlib import Path

import pytest
import yaml

from lcx import UserError
from lcx.config.catalog import Catalog
from lcx.config.components import class_of
from lcx.config.compose import recompose
from lcx.core.metrics import direction_of
from lcx.records.folder import RunFolder
from lcx.report.settings import require_sound_objectives
from lcx.sweep.plan import read_plan
from tests.helpers import TASKS, config_of

STORED = Path(__file__).parents[1] / "run/format_1"
# What each stored metric's name says that it is. The first that matches counts.
MEANINGS = {
    "nearest": r"coverage|(long_)?motion",
    None: r"windows|texts|left_out|rollouts|frontier|fitted|draws_dropped|doubling_days.*|floor_.*|nearest_.*|gain"
    r"|chain_nodes|truncated|saw_question|loss_margin|off_diagonal|ascent_share|ratio_.*|identical|neutral|divergent"
    r"|threshold|routed|.*large_share|selected_share|chance|accuracy_std|(equal_tokens_)?frames",
    "lower": r"(?!.*per_second).*(loss|error|mse|mae|mase|frechet|risk|gap|bits_per|divergence|flip_rate|surrogate"
    r"|seconds|bytes|parameters|theory).*|online_descent|least_squares|undecided|blown_up|parse_failures|.*calls"
    r"|.*tokens|steps|samples_seen|hops|orders_scored|probes_.*|frames_encoded",
    "higher": r".*(accuracy|precision|recall|recovery|overlap|evidence|score|difference|stable|per_second).*|auc"
    r"|decision|majority|best_of_n|correlation_time|sparsity",
}


def directions(task):
    return class_of(config_of(f"+experiment={task}/tiny"), "task").directions


@pytest.mark.parametrize("run", sorted(path.name for path in STORED.iterdir()))
def test_every_stored_metric_has_the_direction_that_its_name_implies(run):
    result = RunFolder(STORED / run).read_result()
    declared = class_of(recompose(RunFolder(STORED / run).read_config(), [], Catalog(), trust=False), "task").directions
    for metric in result.metrics:
        meant = next(best for best, names in MEANINGS.items() if re.fullmatch(names, metric.partition("/")[2]))
        assert direction_of(result.directions, metric).best == meant, metric
        assert direction_of(declared, metric) == direction_of(result.directions, metric), metric


def test_what_was_left_out_is_a_count_in_every_task():
    assert {direction_of(directions(task), "test/left_out").best for task in TASKS} == {None}


def test_coverage_is_best_at_each_runs_own_level_whatever_a_stored_run_says(cli, make_run, sheet, source):
    coverages = {
        "attention=dense": [0.80, 0.81],
        "attention=mamba": [1.0, 1.0],  # as far above as dense is below
        "attention=window": [0.89, 0.90],
        "attention=dense task.interval=0.5": [0.52, 0.47],
        "attention=mamba task.interval=0.5": [0.91, 0.901],
    }
    for typed, values in coverages.items():
        for seed, value in enumerate(values):
            folder = make_run(f"{typed} seed={seed}", metrics={"test/coverage": value})
            stored = json.loads(folder.result_file.read_text()) | {"format": 1, "higher_is_better": ["coverage"]}
            del stored["directions"]
            folder.result_file.write_text(json.dumps(stored))
    arguments = [*source(), "--metric", "test/coverage"]
    table = sheet(*arguments)
    assert list(table["mean"]) == pytest.approx([0.895, 0.495, 0.805, 1.0, 0.9055])
    assert list(table["distance"]) == pytest.approx([0.005, 0.025, 0.095, 0.1, 0.4055])
    assert list(table["verdict"]) == ["better", "within noise", "baseline", "within noise", "worse"]
    assert "test/coverage, nearer to task.interval is better" in cli("report", *arguments).out


def test_a_count_is_neither_better_nor_worse(cli, make_run):
    for mixer, count in (("dense", 7), ("mamba", 9), ("window", 5)):
        for seed in (0, 1):
            make_run(f"attention={mixer} seed={seed}", metrics={"test/windows": 1, "baseline/windows": count})
    assert cli("report", "runs", "--metric", "baseline/windows", "--output", "table.md").status == 0
    text = Path("table.md").read_text()
    assert "neither higher nor lower is better" in text
    assert "Against the baseline: 1 higher, 1 lower." in text
    assert re.findall(r"^\| (dense|mamba|window) ", text, re.MULTILINE) == ["dense", "mamba", "window"]
    assert "**" not in text


def test_a_users_task_is_ranked_as_it_declared_without_its_config_dir(make_run, sheet, source):
    for mixer, ratio in (("dense", 0.5), ("mamba", 3.0), ("window", 1.9)):
        folder = make_run(f"attention={mixer}", metrics={"test/ratio": ratio}, directions={"ratio": 2})
        saved = folder.read_config()
        saved["choices"]["task"] = "mine"
        saved["task"] |= {"_target_": "mine.Task"}
        folder.write_config(yaml.safe_dump(saved))
    assert list(sheet(*source(), "--metric", "test/ratio")["mean"]) == [1.9, 3.0, 0.5]


@pytest.mark.parametrize(
    ("task", "objective", "told"),
    [
        ("ltsf", {"val/coverage": "maximize"}, "nearer to task.interval"),
        ("pde", {"val/mse": "minimize", "val/motion": "minimize"}, "nearer to 1"),
        ("ltsf", {"val/mae": "maximize"}, "Write minimize"),
        ("lm", {"val/recall": "minimize"}, "Write maximize"),
        ("routing", {"val/routed": "minimize"}, "Add a metric of quality"),
    ],
)
def test_an_objective_against_its_metrics_direction_is_refused(task, objective, told):
    with pytest.raises(UserError, match=told):
        require_sound_objectives(objective, directions(task))


@pytest.mark.slow
def test_sound_objectives_pass():
    assert require_sound_objectives({"val/auc": "maximize", "val/routed": "minimize"}, directions("routing")) is None
    assert require_sound_objectives({"val/f1": "maximize"}, {"f1": "higher"}) is None
    for name in Catalog().sweeps():
        file = read_plan(name, [], Catalog()).file
        task = class_of(config_of(f"+experiment={file.experiment}", *file.overrides), "task")
        assert require_sound_objectives(file.objective, task.directions) is None


def test_a_usual_score_is_ranked_from_the_top_unless_its_task_says_otherwise():
    names = ("accuracy", "macro_f1", "accuracy_drop", "loss")
    assert [direction_of({}, f"val/{name}").best for name in names] == ["higher", "higher", "lower", "lower"]
    assert direction_of({"precision": "lower"}, "val/precision").best == "lower"
