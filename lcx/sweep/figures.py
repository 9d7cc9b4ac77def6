"""A sweep's plots. Optuna's own are experimental in matplotlib, and show one study at a time."""

import itertools
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from optuna import Study
from optuna.importance import PedAnovaImportanceEvaluator, get_param_importances
from optuna.trial import TrialState

from lcx.core.files import atomically
from lcx.report.charts import COLOURS
from lcx.sweep.folder import SweepRecord, TrialRecord
from lcx.sweep.winners import losses, undominated

FIT_TIME = "cost/train_seconds"
GOOD_SHARE = 0.25  # of the complete trials; Optuna's tenth would be one or two of a usual budget's


def draw_all(record: SweepRecord, studies: Mapping[str, Study], folder: Path) -> None:
    with matplotlib.rc_context({"text.parse_math": False}), warnings.catch_warnings(action="ignore"):
        drawn = {"history": history(record), "importance": importance(studies), "pareto": pareto(record)}
        for name, figure in drawn.items():
            for axes in figure.axes:
                axes.spines[["top", "right"]].set_visible(False)
            with atomically(folder / f"{name}.png") as draft:
                figure.savefig(draft, dpi=110)


def history(record: SweepRecord) -> Figure:
    figure = Figure(figsize=(8, 1 + 3.2 * len(record.objective)), layout="constrained")
    figure.suptitle("History: dots are complete trials, crosses pruned ones, and the line the best so far", fontsize=11)
    has_failed = any(trial.state == "FAIL" for trial in record.trials)
    for row, (metric, goal) in enumerate(record.objective.items(), start=1):
        axes = figure.add_subplot(len(record.objective), 1, row)
        for contestant, trials, colour in _by_contestant(record):
            _draw_history(axes, trials, metric, goal, colour, contestant)
        axes.set(xlabel="trial; dotted lines are those that failed" if has_failed else "trial", ylabel=metric)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        _finish(axes, record)
    return figure


def importance(studies: Mapping[str, Study]) -> Figure:
    evaluator = PedAnovaImportanceEvaluator(target_quantile=GOOD_SHARE)
    bars = [
        (f"{name}: {key}" if name else key, share, colour)
        for (name, study), colour in zip(studies.items(), itertools.cycle(COLOURS))
        if len(study.get_trials(deepcopy=False, states=[TrialState.COMPLETE])) >= 1 / GOOD_SHARE
        for key, share in get_param_importances(study, evaluator=evaluator).items()
    ]
    figure = Figure(figsize=(8, 1.4 + 0.3 * len(bars)), layout="constrained")
    figure.suptitle("Importance" if bars else "Too few trials are complete to say which keys matter", fontsize=11)
    if bars:
        labels, shares, colours = zip(*reversed(bars), strict=True)
        axes = figure.subplots()
        axes.barh(labels, shares, color=colours)
        axes.set_xlabel("share of what sets the best quarter apart (PED-ANOVA)")
    return figure


def pareto(record: SweepRecord) -> Figure:
    """The first objective against each other one or, where there is none, against the time to fit."""
    (first, goal), *others = record.objective.items()
    others = others or [(FIT_TIME, "minimize")]
    figure = Figure(figsize=(7 * len(others), 4.5), layout="constrained")
    figure.suptitle("Pareto front, with its trials' numbers", fontsize=11)
    for column, (other, other_goal) in enumerate(others, start=1):
        axes = figure.add_subplot(1, len(others), column)
        for contestant, trials, colour in _by_contestant(record):
            complete = [trial for trial in trials if trial.state == "COMPLETE"]
            values = [{FIT_TIME: trial.fit_seconds or 0.0} | trial.values for trial in complete]
            xs, ys = (np.array([each[metric] for each in values]) for metric in (other, first))
            front = undominated([losses(each, {first: goal, other: other_goal}) for each in values])
            axes.plot(xs, ys, "o", color=colour, ms=4, alpha=0.4)
            axes.plot(xs[front], ys[front], "o-", color=colour, lw=1, label=contestant)
            for index in front:
                axes.annotate(str(complete[index].number), (xs[index], ys[index]), (4, 4), textcoords="offset points")
        axes.set(xlabel=other, ylabel=first)
        _finish(axes, record)
    return figure


def _draw_history(axes: Axes, trials: list[TrialRecord], metric: str, goal: str, colour: str, name: str | None) -> None:
    pruned, complete = (
        {trial.number: trial.values[metric] for trial in trials if trial.state == state and metric in trial.values}
        for state in ("PRUNED", "COMPLETE")
    )
    for scores, marker in ((pruned, "x"), (complete, "o")):
        axes.plot([*scores], [*scores.values()], marker, color=colour, ms=4.5, alpha=0.7)
    if best := list(itertools.accumulate(complete.values(), min if goal == "minimize" else max)):
        axes.step([*complete, trials[-1].number], [*best, best[-1]], color=colour, where="post", label=name)
    for failed in (trial for trial in trials if trial.state == "FAIL"):
        axes.axvline(failed.number, color=colour, ls=":", lw=0.8)


def _by_contestant(record: SweepRecord) -> Iterator[tuple[str | None, list[TrialRecord], str]]:
    groups = itertools.groupby(record.trials, lambda trial: trial.contestant)
    return ((name, list(trials), colour) for (name, trials), colour in zip(groups, itertools.cycle(COLOURS)))


def _finish(axes: Axes, record: SweepRecord) -> None:
    low, high = axes.dataLim.intervaly
    if 0 < 10 * low < high:  # or one wild trial would flatten the rest
        axes.set_yscale("log")
    if record.trials[0].contestant:
        axes.legend(frameon=False)
