"""The figures of a run of questions."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from lcx.core.colours import BLUE, ORANGE
from lcx.tasks.longqa.evaluation import OF_FULL_CACHE

METHOD = BLUE
FULL = ORANGE
DEPTHS = ["0 to 20%", "20 to 40%", "40 to 60%", "60 to 80%", "80 to 100%", "all questions"]


def by_length_and_depth(answers: pd.DataFrame, names: Mapping[str, str]) -> Figure:
    """A panel for each of the columns in `names`. Only a question whose answer stands in one place has a depth."""
    placed = answers.dropna(subset="depth")
    banded = pd.concat([placed.assign(band=(placed["depth"].astype(float) * 5).astype(int)), answers.assign(band=5)])
    figure = Figure(figsize=(2 + 4 * len(names), 2.2 + 0.4 * banded["band"].nunique()), layout="constrained")
    figure.suptitle("Score, and number of questions, by length and by the answer's depth")
    for axes, (column, name) in zip(
        figure.subplots(1, len(names), sharey=True, squeeze=False)[0], names.items(), strict=True
    ):
        cells = banded.groupby(["band", "length_up_to"])[column]
        means = cells.mean().unstack()
        counts = cells.size().unstack().to_numpy()
        axes.imshow(means, cmap="Blues", vmin=0, vmax=100, aspect="auto")
        for (row, place), mean in np.ndenumerate(means):
            label = "" if np.isnan(mean) else f"{mean:.0f} ({counts[row, place]:.0f})"
            axes.text(place, row, label, ha="center", va="center", fontsize=8, color="white" if mean > 55 else "black")
        axes.set_xticks(range(means.shape[1]), [f"{length:,}" for length in means.columns])
        axes.set_yticks(range(len(means)), [DEPTHS[band] for band in means.index])
        axes.set(title=name, xlabel="tokens of context, up to")
    return figure


def by_bytes(budgets: pd.DataFrame, method: str) -> Figure:
    budgets = budgets.assign(held=budgets["kv_bytes"] + budgets["index_bytes"]).sort_values("held")
    figure = Figure(figsize=(10, 4.2), layout="constrained")
    figure.suptitle("Quality against the bytes that a context holds on the device")
    scores, losses = figure.subplots(1, 2)
    for part, colour, label in (
        (budgets[budgets["budget"] == OF_FULL_CACHE], FULL, "full cache"),
        (budgets[budgets["budget"] != OF_FULL_CACHE], METHOD, method),
    ):
        if len(part):
            margins = np.abs([part["score"] - part["score_low"], part["score_high"] - part["score"]])
            scores.errorbar(part["held"], part["score"], margins, color=colour, marker="o", capsize=3, label=label)
            losses.plot(part["held"], part["answer_loss"], color=colour, marker="o")
    scores.set(ylabel="score, with its 95% interval", ylim=(-3, 103))
    losses.set(ylabel="loss on the right answers (lower is better)", ylim=(0, 1.1 * budgets["answer_loss"].max() or 1))
    figure.legend(loc="outside lower center", ncols=2, frameon=False)  # inside, its markers would pass for scores
    for axes in (scores, losses):
        _label_bytes(axes, budgets["held"].max())
    return figure


def _label_bytes(axes: Axes, most: float) -> None:
    axes.set(xlabel="keys, values and index, as measured", xlim=(0, 1.08 * most))
    axes.xaxis.set_major_formatter(EngFormatter("B"))
    axes.spines[["top", "right"]].set_visible(False)
