"""The figures of a robustness run."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from lcx.core.colours import BLUE, ORANGE

MODEL = BLUE
OTHER = ORANGE


def risk(grid: pd.DataFrame, own: np.ndarray, train_length: int) -> Figure:
    figure = Figure(figsize=(10.5, 4), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    rows = grid.groupby("train_length")
    for colour, (length, row) in zip(colormaps["viridis"](np.linspace(0, 0.9, len(rows))), rows, strict=True):
        left.plot(row.test_length, row.risk, color=colour, label=f"the optimum for {length}")
        right.plot(row.ratio, row.risk.where(row.test_length > 0), "o-", color=colour, lw=0.7)
    left.plot(grid.test_length.unique(), own, "o", color=MODEL, label=f"this model, trained at {train_length}")
    left.set(xlabel="pairs in the test's suffix", ylabel="robust risk", ylim=(0, None))
    right.set_xlabel("√(test length) / training length")
    right.set_title("Were the ratio all that counts, these would be one curve", fontsize=10)
    left.legend(frameon=False, fontsize=8)
    for axes in (left, right):
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def flips(table: pd.DataFrame, train_length: int) -> Figure:
    figure = Figure(figsize=(6.5, 4), layout="constrained")
    axes = figure.subplots()
    figure.suptitle(
        f"Trained against {train_length} words, with a clean accuracy of {table.accuracy[0]:.0%}", fontsize=11
    )
    axes.plot(table.index, table.flip_rate, MODEL, label="the words of training's attack")
    axes.plot(table.index, table.unseen_flip_rate, OTHER, label="other everyday words")
    axes.set(xlabel="words in the suffix, at most", ylabel="right answers that flip", ylim=(-0.02, 1.02))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    return figure
