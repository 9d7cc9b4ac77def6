"""The figures of a regression run."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from lcx.core.colours import BLUE, INK, ORANGE
from lcx.tasks.regression import theory

MODEL = BLUE
THEORY = INK
BASELINE = ORANGE
MOST_NUMBERED = 8


def loss(dim: int, shots: int, metrics: Mapping[str, float]) -> Figure:
    figure, axes = _plot(f"The loss in {dim} dimensions, against the closed forms")
    counts = np.unique(np.geomspace(max(1, shots / 4), 3 * shots, 40).round().astype(int))
    axes.plot(counts, [theory.selective_loss(dim, n) for n in counts], THEORY, label="online gradient descent")
    axes.plot(
        counts, [theory.linear_attention_loss(dim, n) for n in counts], BASELINE, ls="--", label="linear attention"
    )
    axes.errorbar(shots, metrics["test/loss"], metrics["test/loss_margin"], fmt="o", color=MODEL, label="this model")
    axes.set(xlabel="pairs in the prompt", ylabel="half the squared error", ylim=(0, None))
    axes.legend(frameon=False)
    return figure


def alignment(table: pd.DataFrame) -> Figure:
    figure, axes = _plot("How the weights that a model holds turn towards the true ones")
    axes.plot(table.pairs, table.least_squares, THEORY, label="least squares")
    axes.plot(table.pairs, table.linear_attention, BASELINE, ls="--", label="linear attention")
    axes.plot(table.pairs, table.model, "o", color=MODEL, label="this model")
    axes.set(xlabel="pairs read", ylabel="mean cosine")
    axes.legend(frameon=False)
    return figure


def matrix(values: np.ndarray, gain: float | None) -> Figure:
    """A last column beyond the square is the label's."""
    figure, axes = _plot(
        "The learned matrix" + ("" if gain is None else f". Theory has {gain:.3f} on the diagonal, else 0")
    )
    reach = np.abs(values).max() or 1
    rows, columns = values.shape
    figure.colorbar(axes.imshow(values, "RdBu_r", vmin=-reach, vmax=reach), shrink=0.8)
    if rows <= MOST_NUMBERED:
        names = [*(f"x{entry + 1}" for entry in range(rows)), "y"]
        axes.set_xticks(range(columns), names[:columns])
        axes.set_yticks(range(rows), names[:rows])
        for (row, column), value in np.ndenumerate(values):
            axes.text(
                column, row, f"{value:.2f}", ha="center", va="center", color="w" if abs(value) > reach / 2 else "k"
            )
    return figure


def _plot(title: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(6.5, 4), layout="constrained")
    figure.suptitle(title, fontsize=11)
    axes = figure.subplots()
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes
