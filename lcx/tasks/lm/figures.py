"""The figures of a language-model run, from its table of scores by length."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, NullLocator

from lcx.core.colours import BLUE, GREY, ORANGE

MODEL = BLUE
BASELINE = ORANGE
GUIDE = GREY
AXIS = {"bits_per_byte": "bits per byte (lower is better)", "recall": "share of answers recalled"}
BASELINE_NAME = {"bits_per_byte": "bigram", "recall": "chance"}


def by_length(table: pd.DataFrame, metric: str, trained_at: int) -> Figure:
    figure, axes = _plot(table, "length", metric, "The same test targets, behind more and more context")
    axes.axvline(trained_at, color=GUIDE, lw=1, ls=":", label="training length")
    axes.set_xticks(table["length"], [f"{length:,}" for length in table["length"]])
    axes.set_xlabel("tokens in the sequence")
    axes.legend(frameon=False)
    return figure


def by_state(table: pd.DataFrame, metric: str) -> Figure:
    figure, axes = _plot(table, "state_bytes", metric, "Quality against the state that decoding keeps")
    # Where the state does not grow, points pile up, and only the two ends are named.
    grows = table["state_bytes"].iloc[-1] > 2 * table["state_bytes"].iloc[0]
    for _, row in (table if grows else table.iloc[[0, -1]]).iterrows():
        offset = (6, 6) if grows or row["length"] == table["length"].iloc[0] else (6, -12)
        point = row["state_bytes"], row[metric]
        axes.annotate(f"{row['length']:,.0f} tokens", point, offset, textcoords="offset points", fontsize=8)
    axes.set_xlim(table["state_bytes"].min() / 2.5, table["state_bytes"].max() * 2.5)
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axes.xaxis.set_major_formatter(EngFormatter("B"))
    axes.set_xlabel("state for one sequence, as measured")
    axes.legend(frameon=False)
    return figure


def _plot(table: pd.DataFrame, against: str, metric: str, title: str) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(7.5, 4.5), layout="constrained")
    axes = figure.add_subplot(title=title, ylabel=AXIS[metric])
    axes.set_xscale("log")
    axes.plot(table[against], table[metric], color=MODEL, marker="o", label="model")
    axes.axhline(table[f"baseline_{metric}"].iloc[0], color=BASELINE, lw=1, ls="--", label=BASELINE_NAME[metric])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.spines[["top", "right"]].set_visible(False)
    if metric == "recall":
        axes.set_ylim(-0.03, 1.08)
    return figure, axes
