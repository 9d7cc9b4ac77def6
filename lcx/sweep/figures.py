"""A sweep's plots. Optuna's own are experimental in matplotlib, and show one study at a time."""

import itertools
import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from optuna import Study
from optuna.importance import PedAnovaImportanceEvaluator, get_param_importances

from lcx.core.files import atomically
from lcx.report.charts import COLOURS
from lcx.sweep.folder import SweepRecord, TrialRecord
from lcx.sweep.winners import losses, undominated

GOOD_SHARE = 0.25  # of the complete trials; Optuna's tenth would be one or two of a usual budget's


def draw_all(record: SweepRecord, studies: Mapping[str, Study], folder: Path) -> None:
    with matplotlib.rc_context({"text.parse_math": False}), warnings.catch_warnings(action="ignore"):
        for name, figure in {
            "history": history(record),
            "importance": importance(studies),
            "pareto": pareto(record),
        }.items():
            for axes in figure.axes:
                axes.spines[["top", "right"]].set_visible(False)
            with atomically(folder / f"{name}.png") as draft:
                figure.savefig(draft, dpi=110)


def history(record: SweepRecord) -> Figure:
    figure = Figure(figsize=(8, 1 + 3.2 * len(record.objective)), layout="constrained")
    figure.suptitle("History: dots are complete trials, crosses pruned ones, and the line the best so far", fontsize=11)
    for (axes,), (metric, goal) in zip(
        figure.subplots(len(record.objective), squeeze=False), record.objective.items(), strict=True
    ):
        for contestant, trials, colour in _arms(record):
            for state, marker in (("PRUNED", "x"), ("COMPLETE", "o")):
                scores = {t.number: t.values[metric] for t in trials if t.state == state and metric in t.values}
                axes.plot([*scores], [*scores.values()], marker, color=colour, ms=4.5, alpha=0.7)
            best = list(itertools.accumulate(scores.values(), min if goal == "minimize" else max))
            axes.step(
                [*scores, trials[-1].number][: 2 * len(best)],
                best + best[-1:],
                color=colour,
                where="post",
                label=contestant,
            )
            for failed in (trial for trial in trials if trial.state == "FAIL"):
                axes.axvline(failed.number, color=colour, ls=":", lw=0.8)
        has_failed = any(trial.state == "FAIL" for trial in record.trials)
        axes.set(xlabel="trial" + "; dotted lines are those that failed" * has_failed, ylabel=metric)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        _finish(axes, record)
    return figure


def importance(studies: Mapping[str, Study]) -> Figure:
    evaluator = PedAnovaImportanceEvaluator(target_quantile=GOOD_SHARE)
    bars = [
        (f"{name}: {key}" if name else key, share, colour)
        for (name, study), colour in zip(studies.items(), itertools.cycle(COLOURS))
        for key, share in get_param_importances(study, evaluator=evaluator).items()
        if sum(trial.state.name == "COMPLETE" for trial in study.get_trials(deepcopy=False)) >= 1 / GOOD_SHARE
    ]
    figure = Figure(figsize=(8, 1.4 + 0.3 * len(bars)), layout="constrained")
    axes = figure.subplots()
    if bars:
        labels, shares, colours = zip(*reversed(bars), strict=True)
        axes.barh(labels, shares, color=colours)
        axes.set_xlabel("share of what sets the best quarter of the complete trials apart (PED-ANOVA)")
    else:
        axes.set_axis_off()
    figure.suptitle("Importance" if bars else "Too few trials are complete to say which keys matter", fontsize=11)
    return figure


def pareto(record: SweepRecord) -> Figure:
    """The first objective against each other one or, where there is none, against the time to fit."""
    goals = record.objective if len(record.objective) > 1 else {"cost/train_seconds": "minimize"} | record.objective
    first, others = next(iter(record.objective)), [metric for metric in goals if metric != next(iter(record.objective))]
    figure = Figure(figsize=(7 * max(1, len(others)), 4.5), layout="constrained")
    figure.suptitle("Pareto front, with its trials' numbers", fontsize=11)
    for axes, other in zip(figure.subplots(1, len(others) or 1, squeeze=False)[0], others or [first], strict=True):
        for contestant, trials, colour in _arms(record):
            complete = [trial for trial in trials if trial.state == "COMPLETE"]
            values = [{"cost/train_seconds": trial.fit_seconds or 0.0} | trial.values for trial in complete]
            points = [(each[other], each[first]) for each in values]
            front = undominated([losses(each, {key: goals[key] for key in (first, other)}) for each in values])
            axes.plot([x for x, _ in points], [y for _, y in points], "o", color=colour, ms=4, alpha=0.4)
            axes.plot(
                [points[i][0] for i in front], [points[i][1] for i in front], "o-", color=colour, lw=1, label=contestant
            )
            for index in front:
                axes.annotate(str(complete[index].number), points[index], (4, 4), textcoords="offset points", size=8)
        axes.set(xlabel=other, ylabel=first)
        _finish(axes, record)
    return figure


def _arms(record: SweepRecord) -> Iterator[tuple[str | None, list[TrialRecord], str]]:
    arms = itertools.groupby(record.trials, lambda trial: trial.contestant)
    return ((name, list(trials), colour) for (name, trials), colour in zip(arms, itertools.cycle(COLOURS)))


def _finish(axes: Axes, record: SweepRecord) -> None:
    low, high = axes.dataLim.intervaly
    if 0 < 10 * low < high:  # or one wild trial would flatten the rest
        axes.set_yscale("log")
    if record.trials[0].contestant:
        axes.legend(frameon=False)
