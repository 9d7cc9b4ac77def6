"""The two plots of METR's paper."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, PercentFormatter
from scipy.special import expit

from lcx.core.colours import BLUE, GREY, ORANGE

FIT = BLUE
DATA = ORANGE
OTHER = GREY
COLUMNS = 4
MOST_PANELS = 40
MOST_NAMED = 20
UNITS = {"d": 1440, "h": 60, "min": 1, "s": 1 / 60}
TICKS = [1 / 60, 1 / 6, 1, 10, 60, 600, 5760, 57_600]


def duration(minutes: float, _place: object = None) -> str:
    unit = next((unit for unit, size in UNITS.items() if minutes >= size), "s")
    return f"{minutes / UNITS[unit]:.3g} {unit}"


def success(table: pd.DataFrame, cells: pd.DataFrame) -> Figure:
    shown = table.sort_values(["release_date", "horizon_50"], na_position="first").tail(MOST_PANELS)
    columns = min(COLUMNS, len(shown))
    rows = math.ceil(len(shown) / COLUMNS)
    figure = Figure(figsize=(0.8 + 3 * columns, 0.7 + 2 * rows), layout="constrained")
    grid = figure.subplots(rows, columns, sharex=True, sharey=True, squeeze=False, subplot_kw={"xscale": "log"})
    lengths = np.geomspace(cells.minutes.min() / 2, cells.minutes.max() * 2, 80)
    for axes, (_, model) in zip(grid.flat, shown.iterrows(), strict=False):
        own = cells[cells.model == model.model]
        masses = pd.DataFrame({"wins": own.weight * own.wins, "all": own.weight * own.runs})
        bins = masses.groupby(np.floor(np.log2(own.minutes) / 2)).sum()
        starts = 4.0 ** bins.index.to_numpy()
        axes.bar(starts, bins.wins / bins["all"], 2.8 * starts, align="edge", color=DATA, alpha=0.45)
        said = [] if model.case == "fitted" else [model.case]
        if np.isfinite(model.horizon_50):
            axes.plot(lengths, expit(model.a + model.b * np.log2(lengths)), FIT)
            axes.plot(model.horizon_50, 0.5, "o", color=FIT)
            said.insert(0, duration(model.horizon_50))
        axes.set_title(f"{model.model[:28]}: {', '.join(said)}", fontsize=9, parse_math=False)
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelbottom=True, labelsize=8)
    for axes in grid.flat[len(shown) :]:
        axes.set_visible(False)
    axes = grid[0, 0]
    axes.set(xticks=TICKS[::2], xlim=(lengths[0], lengths[-1]), ylim=(0, 1.03))
    axes.xaxis.set(major_formatter=duration, minor_locator=NullLocator())
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.supxlabel("the time that a task takes a person", fontsize=10)
    figure.supylabel("success", fontsize=10)
    return figure


def trend(table: pd.DataFrame, found: Mapping[str, float]) -> Figure:
    figure = Figure(figsize=(9, 5.2), layout="constrained")
    axes = figure.subplots(subplot_kw={"yscale": "log"})
    table = table.assign(day=pd.to_datetime(table.release_date)).dropna(subset=["day", "horizon_50"]).sort_values("day")
    front, others = table[table.in_trend], table[~table.in_trend]
    for models, colour, label in ((front, FIT, "the frontier that is fitted"), (others, OTHER, "others")):
        axes.plot(models.day, models.horizon_50, "o", color=colour, label=label if len(models) else None)
    limits = axes.get_ylim()
    if "horizon_50_low" in table:
        # An interval with no end runs to the figure's edge.
        low, high = (table[f"horizon_50_{end}"].clip(limits[0] / 2, limits[1] * 2) for end in ("low", "high"))
        axes.vlines(table.day, low, high, OTHER, lw=1, zorder=1)
    height = 0.0
    line = (limits[1] / limits[0]) ** 0.03
    for _, model in front.tail(MOST_NAMED).iterrows():
        height = max(model.horizon_50, height * line)  # the frontier only rises, so names that would clash move up
        place: dict[str, Any] = {
            "xytext": (-6, 3),
            "textcoords": "offset points",
            "ha": "right",
            "annotation_clip": False,
        }
        axes.annotate(model.model[:28], (model.day, height), fontsize=7, parse_math=False, **place)
    if "doubling_days" in found:
        doublings = (front.day - front.day.mean()).dt.total_seconds() / 86_400 / found["doubling_days"]
        longest = f"{found['doubling_days_high']:,.0f}" if "doubling_days_high" in found else "no bound"
        ends = f"{found.get('doubling_days_low', 0):,.0f} to {longest}"
        label = f"doubling in {found['doubling_days']:,.0f} days (95%: {ends})"
        axes.plot(front.day, 2 ** (np.log2(front.horizon_50).mean() + doublings), FIT, ls="--", lw=1, label=label)
    axes.set(yticks=TICKS, ylim=(limits[0] / 2, limits[1] * 2), xlabel="release", ylabel="50% horizon")
    axes.yaxis.set(major_formatter=duration, minor_locator=NullLocator())
    axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))
    axes.margins(x=0.1)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper left")
    return figure
