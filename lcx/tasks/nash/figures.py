"""The figures of the players' games. Each has a column for each offset of the classes' means."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure

from lcx.core.colours import BLUE, INK

WORST = BLUE
SOLVED = INK


def gaps(descent: pd.DataFrame, by_beta: pd.DataFrame) -> Figure:
    figure, (upper, lower) = _columns(by_beta, "The exact Nash gap, as a median over draws", rows=2)
    colours = colormaps["viridis"](np.linspace(0, 0.9, by_beta.beta.nunique()))
    for axes, (_, games) in zip(upper, descent.groupby("offset"), strict=True):
        for colour, (beta, curve) in zip(colours, games.groupby("beta"), strict=True):
            axes.plot(curve.iteration, curve.nash_gap, color=colour, label=f"β = {beta:g}")
        axes.set_xscale("symlog", linthresh=1)
        axes.set(xlabel="steps of individual gradient descent", xlim=(0, None))
    for axes, (_, games) in zip(lower, by_beta.groupby("offset"), strict=True):
        betas = [f"{beta:g}" for beta in games.beta]
        axes.plot(betas, games.nash_gap_descended, "o-", color=WORST, label="least in the descent")
        axes.plot(betas, games.nash_gap_solved, "s-", color=SOLVED, label="at the solved equilibrium")
        axes.set_xlabel("β")
    for axes in (upper[0], lower[0]):
        axes.legend(frameon=False, fontsize=8)
    return figure


def errors(by_beta: pd.DataFrame, counts: Sequence[int]) -> Figure:
    figure, (row,) = _columns(by_beta, "Squared error against the true score, as a median over draws", rows=1)
    for axes, (_, games) in zip(row, by_beta.groupby("offset"), strict=True):
        betas = [f"{beta:g}" for beta in games.beta]
        axes.plot(betas, games.score_error_worst, "o-", color=WORST, label="the worst class", zorder=3)
        for player, count in enumerate(counts):
            label = f"the class of {count:,}"
            colour = f"C{1 + player}"
            axes.plot(betas, games[f"score_error_class_{player}"], "--", color=colour, lw=1, label=label)
        axes.set_xlabel("β")
    row[0].legend(frameon=False, fontsize=8)
    return figure


def _columns(by_beta: pd.DataFrame, title: str, rows: int) -> tuple[Figure, np.ndarray]:
    offsets = by_beta.offset.unique()
    figure = Figure(figsize=(max(6, 3.5 * len(offsets)), 0.5 + 3 * rows), layout="constrained")
    figure.suptitle(title, fontsize=11)
    grid = figure.subplots(rows, len(offsets), sharey="row", squeeze=False, subplot_kw={"yscale": "log"})
    for axes, offset in zip(grid[0], offsets, strict=True):
        axes.set_title(f"means at ±{offset:g}", fontsize=10)
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, grid
