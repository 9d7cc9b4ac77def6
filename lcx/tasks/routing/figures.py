"""The figures of a routing run."""

from copy import copy

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, PercentFormatter

from lcx.core.colours import BLUE, GREY, ORANGE

COLOURS = {"router": BLUE, "entropy": ORANGE, "random": GREY}
QUALITIES = {"accuracy": "accuracy, with its 95% interval", "overlap": "overlap with the large model's text"}
COSTS = {
    "large_share": ("the large model's share of tokens", PercentFormatter(1)),
    "activated_parameters": ("average activated parameters", EngFormatter()),
    "seconds_per_token": ("measured time for a token", EngFormatter("s")),
}


def quality(routes: pd.DataFrame, verifier: str) -> Figure:
    names = [name for name in QUALITIES if name in routes]
    alone = routes[routes.rule.isin(["small", "large"])]
    figure = Figure(figsize=(11, 0.8 + 2.9 * len(names)), layout="constrained")
    figure.suptitle(f"What each rule gets for its cost. The router's labels are by {verifier}", fontsize=11)
    panels = figure.subplots(len(names), len(COSTS), sharex="col", sharey="row", squeeze=False)
    for row, name in zip(panels, names, strict=True):
        for axes, (cost, (title, formatter)) in zip(row, COSTS.items(), strict=True):
            for rule, colour in COLOURS.items():
                curve = routes[routes.rule == rule].sort_values("large_share")
                axes.plot(curve[cost], curve[name], "o-", color=colour, ms=4, label=rule)
                chosen = curve[curve.aim == "chosen"]
                axes.plot(chosen[cost], chosen[name], "o", color=colour, ms=10, mfc="none")
            for model, marker in zip(alone.to_dict("records"), "v^", strict=True):
                axes.plot(model[cost], model[name], f"k{marker}", label=f"{model['rule']} model alone")
            if name == "accuracy":
                colours = [COLOURS.get(rule, "black") for rule in routes.rule]
                axes.vlines(routes[cost], routes.accuracy_low, routes.accuracy_high, colours, alpha=0.25)
            axes.set_xlabel(title if name == names[-1] else "")
            axes.xaxis.set_major_formatter(copy(formatter))  # it binds itself to one axis
            axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
            axes.spines[["top", "right"]].set_visible(False)
        row[0].set_ylabel(QUALITIES[name])
    panels[0, 0].plot([], "ko", ms=10, mfc="none", label="at the chosen threshold")
    figure.legend(*panels[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=6, frameon=False)
    return figure


def recall(tokens: pd.DataFrame, is_divergent: pd.Series, verifier: str) -> Figure:
    figure = Figure(figsize=(6, 4.2), layout="constrained")
    axes = figure.subplots()
    shares = np.linspace(0, 1, len(tokens) + 1)
    for rule in ("router", "entropy"):
        caught = np.append(0, is_divergent.to_numpy()[np.argsort(-tokens[rule].to_numpy())].cumsum())
        axes.plot(shares, caught / max(1, caught[-1]), color=COLOURS[rule], label=rule)
    axes.plot([0, 1], [0, 1], color=COLOURS["random"], label="random")
    axes.set_title(f"{is_divergent.sum():,} of {len(tokens):,} tokens diverge, by\n{verifier}", fontsize=10)
    axes.set(xlabel="tokens routed, along the large model's answers", ylabel="divergent tokens caught")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    return figure
