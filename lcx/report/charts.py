"""The page's charts."""

from collections.abc import Mapping
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lcx.core.colours import BLUE, ORANGE
from lcx.report.cells import printable
from lcx.report.comparison import Ranking, Section
from lcx.report.costs import Cost
from lcx.report.grouping import Group
from lcx.report.record import Curves
from lcx.report.settings import describe, has_policy

COLOURS = (BLUE, ORANGE, "#2a9d5c", "#c9372c", "#8250df", "#0e9aa7", "#bf3989", "#7d6608")
REST = "#b6bcc4"
REFERENCE = "#1f2328"
MAX_SEEDS_DRAWN = 5
MAX_COSTS_DRAWN = 2


def highlight(ranking: Ranking) -> dict[Group, str]:
    """A colour for each of the best groups, for the baseline of the best, and for a full cache that had no run."""
    scored = [entry for entry in ranking.ranked if entry.group.runs]
    groups = [entry.group for entry in scored[: len(COLOURS)]]
    if scored and (baseline := scored[0].baseline) and baseline not in groups:
        groups[-1] = baseline
    return dict(zip(groups, COLOURS, strict=False)) | dict.fromkeys(ranking.references, REFERENCE)


def curves_and_costs(section: Section, ranking: Ranking, colours: Mapping[Group, str]) -> Figure | None:
    """The training curves if there are any, and quality against the first of the task's costs."""
    names = ["train/loss", section.measures.validation.name]
    curves = [(run.curves(names), colours[group]) for group in colours for run in group.runs[:MAX_SEEDS_DRAWN]]
    names = [name for name in names if any(len(points[name]) > 1 for points, _ in curves)]
    metrics = section.measures.shown[: 1 if names else 2]  # the room that curves leave goes to a second metric
    trade_offs = [(metric.name, cost) for metric in metrics for cost in ranking.costs[:MAX_COSTS_DRAWN]]
    if not names and not trade_offs:
        return None
    figure, panels = _panels(len(names) + len(trade_offs))
    for axes, name in zip(panels, names, strict=False):
        _draw_curves(axes, name, curves)
    for axes, (metric, cost) in zip(panels[len(names) :], trade_offs, strict=True):
        _draw_trade_off(axes, metric, cost, ranking.rows, colours)
    return figure


def windows(section: Section, ranking: Ranking) -> Figure:
    metrics = list(dict.fromkeys([section.measures.validation.name, section.measures.first.name]))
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
        label = f"{section.about.window}; dots are seeds, and a ring is the choice of validation"
        axes.set(xscale="log", xlabel=label)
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


def _draw_trade_off(axes: Axes, metric: str, cost: Cost, groups: list[Group], colours: Mapping[Group, str]) -> None:
    points = [
        (group, spent, score)
        for group in reversed(groups)
        if (score := group.estimate(metric)) and (spent := cost.value(group)) is not None
    ]
    rest = [(spent, score.mean) for group, spent, score in points if group not in colours]
    axes.plot([x for x, _ in rest], [y for _, y in rest], "o", color=REST, ms=3)
    has_policies = any(has_policy(group.settings) for group in groups)
    for group, spent, score in points:
        if group not in colours:
            continue
        axes.errorbar(spent, score.mean, score.margin, color=colours[group], marker="o", ms=6, elinewidth=1)
        if has_policies and not has_policy(group.settings):
            axes.axhline(score.mean, color=colours[group], lw=0.8, ls="--", zorder=1)
            axes.annotate("full cache", (0, score.mean), (4, 4), textcoords="offset points", fontsize=8)
    axes.set_xlim(0, 1.1 * max((spent for _, spent, _ in points), default=0) or 1)  # or a few megabytes would look vast
    axes.margins(y=0.1)
    axes.xaxis.set_major_formatter("{x:,.10g}")
    axes.set_xlabel(printable(f"{cost.heading}, {cost.unit}" if cost.unit else cost.heading))
    _set_title(axes, metric)
