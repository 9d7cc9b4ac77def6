"""The page's charts."""

from collections import defaultdict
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
FULL_CACHE = "#1f2328"
BUDGETS = ("memory.keep", "memory.tokens", "memory.bytes")
MAX_SEEDS_DRAWN = 5
MAX_COSTS_DRAWN = 2


def highlight(section: Section, ranking: Ranking) -> dict[Group, str]:
    """Colours for the best methods and the baseline of the best, from the best. A policy has one for all its budgets.

    While there are enough colours, a method keeps its own throughout the section.
    """
    scored = [group for group in ranking.rows if group.runs]
    names = list(dict.fromkeys(_series(group) for group in section.groups_as_run() if group.runs))
    if len(names) > len(COLOURS):
        names = list(dict.fromkeys(map(_series, scored)))[: len(COLOURS)]
        if (baseline := ranking.ranked[0].baseline) and _series(baseline) not in names:
            names[-1] = _series(baseline)
    by_name = dict(zip(names, COLOURS, strict=False))
    colours = {group: by_name[_series(group)] for group in scored if _series(group) in by_name}
    return colours | dict.fromkeys(_full_caches(scored)[:1], FULL_CACHE)


def curves_and_costs(section: Section, ranking: Ranking, colours: Mapping[Group, str]) -> Figure | None:
    """The training curves if there are any, and quality against the first of the task's costs."""
    names = ["train/loss", section.measures.validation.name]
    curves = [(run.curves(names), colours[group]) for group in colours for run in group.runs[:MAX_SEEDS_DRAWN]]
    names = [name for name in names if any(len(_of_training(points, name)) > 1 for points, _ in curves)]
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


def _of_training(curves: Curves, name: str) -> list[tuple[int, float]]:
    """A curve's points. That of validation ends with the chosen weights' score, which is no point of training."""
    return curves[name][:-1] if name.startswith("val/") else curves[name]


def _draw_curves(axes: Axes, name: str, curves: list[tuple[Curves, str]]) -> None:
    for points, colour in reversed(curves):
        if shown := _of_training(points, name):
            axes.plot(*zip(*shown, strict=True), color=colour, lw=1.1, alpha=0.8, marker="." * (len(shown) < 20))
    axes.set_xlabel("step, with a line for each seed")
    _set_title(axes, name)


def _series(group: Group) -> str:
    """A group's method, less the budget of its memory policy."""
    return describe({key: value for key, value in group.method.items() if key not in BUDGETS})


def _full_caches(groups: list[Group]) -> list[Group]:
    """The groups with no memory policy, if others have one."""
    found = [group for group in groups if not has_policy(group.settings)]
    return found if len(found) < len(groups) else []


def _draw_trade_off(axes: Axes, metric: str, cost: Cost, groups: list[Group], colours: Mapping[Group, str]) -> None:
    by_series = defaultdict(list)
    rest = []
    for group in reversed(groups):
        score = group.estimate(metric)
        spent = cost.value(group)
        if score is None or spent is None:
            continue
        if group in colours:
            by_series[_series(group), colours[group]].append((spent, score.mean, score.margin or 0))
        else:
            rest.append((spent, score.mean))
    axes.plot([x for x, _ in rest], [y for _, y in rest], "o", color=REST, ms=3, clip_on=False)
    for (_, colour), points in by_series.items():
        spending, means, margins = zip(*sorted(points), strict=True)
        axes.errorbar(spending, means, margins, color=colour, marker="o", ms=6, lw=1, clip_on=False, zorder=3)
    for group in _full_caches(groups):
        if score := group.estimate(metric):
            axes.axhline(score.mean, color=colours.get(group, REST), lw=0.8, ls="--")
            axes.annotate("full cache", (0, score.mean), (4, 4), textcoords="offset points", fontsize=8)
    most = max(cost.value(group) or 0 for group in groups)
    axes.set_xlim(0, 1.1 * most)  # from 0, or a few megabytes would look vast
    axes.margins(y=0.1)
    axes.xaxis.set_major_formatter("{x:,.10g}")
    axes.set_xlabel(printable(f"{cost.heading}, {cost.unit}" if cost.unit else cost.heading))
    _set_title(axes, metric)
