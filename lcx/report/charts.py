"""The page's charts."""

from collections.abc import Mapping
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from lcx.core.colours import BLUE, ORANGE
from lcx.report.comparison import RankedGroup, Ranking, Section
from lcx.report.grouping import Group
from lcx.report.record import Curves
from lcx.report.settings import describe
from lcx.report.tables import memory_metric, printable

COLOURS = (BLUE, ORANGE, "#2a9d5c", "#c9372c", "#8250df", "#0e9aa7", "#bf3989", "#7d6608")
REST = "#b6bcc4"
MAX_SEEDS_DRAWN = 5


def highlight(ranking: Ranking) -> dict[Group, str]:
    """A colour for each of the best groups, and for the baseline of the best."""
    scored = [entry for entry in ranking.ranked if entry.score]
    groups = [entry.group for entry in scored[: len(COLOURS)]]
    if scored and (baseline := scored[0].baseline) and baseline not in groups:
        groups[-1] = baseline
    return dict(zip(groups, COLOURS, strict=False))


def curves_and_costs(section: Section, ranking: Ranking, colours: Mapping[Group, str]) -> Figure:
    names = ["train/loss", section.measure.validation]
    curves = [(run.curves(names), colours[group]) for group in colours for run in group.runs[:MAX_SEEDS_DRAWN]]
    names = [name for name in names if any(len(points[name]) > 1 for points, _ in curves)]
    figure, panels = _panels(len(names) + 2)
    for axes, name in zip(panels, names, strict=False):
        _draw_curves(axes, name, curves)
    costs = {"cost/train_seconds": ("time to fit", "s"), memory_metric(ranking.comparable.groups): ("peak memory", "B")}
    for axes, (cost, (label, unit)) in zip(panels[len(names) :], costs.items(), strict=True):
        _draw_costs(axes, cost, ranking.ranked, colours)
        axes.set_xlabel(label)
        axes.xaxis.set_major_formatter(EngFormatter(unit) if unit == "B" else "{x:,g} s")
        _set_title(axes, section.measure.metric)
    return figure


def windows(section: Section, ranking: Ranking) -> Figure:
    metrics = list(dict.fromkeys([section.measure.validation, section.measure.metric]))
    figure, panels = _panels(len(metrics), height=3.8)
    curves = ranking.windows[: len(COLOURS)]
    for axes, metric in zip(panels, metrics, strict=True):
        for curve, colour in zip(curves, COLOURS, strict=False):
            samples = {size: sample for size, group in curve.groups.items() if (sample := group.sample(metric))}
            means = {size: sample.estimate.mean for size, sample in samples.items()}
            seeds = [(size, value) for size, sample in samples.items() for value in sample.by_seed.values()]
            axes.plot(*zip(*seeds, strict=True), ".", color=colour, alpha=0.45, mew=0)
            axes.plot([*means], [*means.values()], color=colour, label=f" {printable(describe(curve.method))}")
            axes.plot(curve.best, means[curve.best], "o", color=colour, ms=11, mfc="none")
        ticks = sorted({size for curve in curves for size in curve.groups})
        axes.set(xscale="log", xlabel=f"{section.window_key}; dots are seeds, and a ring is the choice of validation")
        axes.set_xticks(ticks, map(str, ticks))
        axes.set_xticks([], minor=True)
        _set_title(axes, metric)
    if len(curves) > 1:
        panels[0].legend(frameon=False, fontsize=8)
    return figure


def _panels(count: int, height: float = 3.0) -> tuple[Figure, list[Axes]]:
    """A row of panels. Its margins are fixed, since a constrained layout would triple the time."""
    figure = Figure(figsize=(12, height))
    spacing: dict[str, Any] = {"left": 0.05, "right": 0.98, "bottom": 0.5 / height, "top": 1 - 0.3 / height}
    panels = list(figure.subplots(1, count, squeeze=False, gridspec_kw=spacing | {"wspace": 0.07 * count})[0])
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=8)
        axes.xaxis.set_major_locator(MaxNLocator(4))
        axes.yaxis.set_major_locator(MaxNLocator(5))
        axes.ticklabel_format(axis="y", useOffset=False)
    return figure, panels


def _set_title(axes: Axes, metric: str) -> None:
    axes.set_title(printable(metric), loc="left", fontsize=10)


def _draw_curves(axes: Axes, name: str, curves: list[tuple[Curves, str]]) -> None:
    for points, colour in reversed(curves):
        # A validation curve ends with the chosen weights' score, which is no point of training.
        if shown := points[name][:-1] if name.startswith("val/") else points[name]:
            axes.plot(*zip(*shown, strict=True), color=colour, lw=1.1, alpha=0.8, marker="." * (len(shown) < 20))
    axes.set_xlabel("step, with a line for each seed")
    _set_title(axes, name)


def _draw_costs(axes: Axes, cost: str, ranked: list[RankedGroup], colours: Mapping[Group, str]) -> None:
    points = [
        (entry.group, estimate.mean, entry.score)
        for entry in reversed(ranked)
        if entry.score and (estimate := entry.group.estimate(cost))
    ]
    rest = [(spent, score.mean) for group, spent, score in points if group not in colours]
    axes.plot([x for x, _ in rest], [y for _, y in rest], "o", color=REST, ms=3)
    for group, spent, score in points:
        if group in colours:
            axes.errorbar(spent, score.mean, score.margin, color=colours[group], marker="o", ms=6, elinewidth=1)
    axes.set_xlim(0, 1.1 * max((spent for _, spent, _ in points), default=0) or 1)  # or a few megabytes would look vast
