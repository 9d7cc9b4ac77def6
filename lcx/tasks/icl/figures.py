"""The figures of a run of `icl`."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from lcx.core.colours import BLUE, ORANGE

CHOSEN = BLUE
RANDOM = ORANGE
TITLES = {
    "icd_ovi": "ICD-OVI (HIDO)",
    "global_entropy": "global entropy",
    "local_entropy": "local entropy",
    "pdo": "PDO",
}


def classifiers(metrics: Mapping[str, float], method: str) -> Figure:
    """The run's accuracy as a bar with its interval, above those of the baselines."""
    own = "chosen on validation" if method == "auto" else f"the prompt ({method})"
    titles = {
        "test/accuracy": own,
        "test/uncalibrated_accuracy": "the same, uncalibrated",
        "baseline/tfidf": "TF-IDF",
        "baseline/embedding": "sentence embeddings",
        "baseline/majority": "the commonest label",
    }
    shown = {title: metrics[name] for name, title in titles.items() if name in metrics}
    figure = Figure(figsize=(8, 1 + 0.45 * len(shown)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(list(shown), list(shown.values()), 0.6, color=[CHOSEN, *[RANDOM] * (len(shown) - 1)])
    axes.hlines(0, metrics["test/accuracy_low"], metrics["test/accuracy_high"], color="black")
    axes.bar_label(bars, fmt="{:.1%}", label_type="center", color="white")
    axes.set(xlabel=f"accuracy on {metrics['test/texts']:,.0f} test texts, with a 95% interval", xlim=(0, 1))
    axes.invert_yaxis()
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def spread(accuracies: np.ndarray, metrics: Mapping[str, float], method: str) -> Figure:
    figure = Figure(figsize=(8, 3.2), layout="constrained")
    axes = figure.subplots()
    in_order = np.sort(accuracies)
    stacked = np.arange(len(in_order)) - np.searchsorted(in_order, in_order)
    axes.axvspan(metrics["test/accuracy_low"], metrics["test/accuracy_high"], color=CHOSEN, alpha=0.1, lw=0)
    axes.axvline(metrics["test/accuracy"], color=CHOSEN, label=f"chosen by {method}, with its 95% interval")
    axes.axvline(metrics["baseline/accuracy"], color=RANDOM, ls="--", lw=1, label="their mean")
    axes.plot(in_order, stacked, "o", color=RANDOM, label=f"{len(in_order)} random orders")
    axes.set(
        xlabel=f"accuracy on {metrics['test/texts']:,.0f} test texts", yticks=[], ylim=(-1, max(5, stacked.max() + 1))
    )
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right", "left"]].set_visible(False)
    handles, labels = axes.get_legend_handles_labels()
    figure.legend(handles[::-1], labels[::-1], loc="outside upper center", ncols=3, frameon=False)
    return figure


def scores(random: pd.DataFrame, correlations: pd.Series) -> Figure:
    figure = Figure(figsize=(11, 3.3), layout="constrained")
    figure.suptitle("Does a higher score on the probes mean a better order? A dot is a random order", fontsize=11)
    panels = figure.subplots(1, len(TITLES), sharey=True)
    for axes, (name, title) in zip(panels, TITLES.items(), strict=True):
        axes.plot(random[name], random.accuracy, "o", color=RANDOM, alpha=0.8)
        shown = "none" if np.isnan(correlations[name]) else f"{correlations[name]:+.2f}"
        axes.set_title(f"rank correlation {shown}", fontsize=10)
        axes.set_xlabel(f"{title}, in bits")
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_ylabel("test accuracy")
    panels[0].yaxis.set_major_formatter(PercentFormatter(1))
    return figure
