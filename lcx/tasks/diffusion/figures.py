"""The figures of a diffusion run."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter
from torch import Tensor

from lcx.core.colours import BLUE, GREY, INK, ORANGE
from lcx.tasks.diffusion.classifier import TREATMENTS
from lcx.tasks.diffusion.images.grid import tiled

MODEL = BLUE
FLOOR = INK
BASELINE = ORANGE
COLUMNS = 12
NEIGHBOURS = 4
MOST_ROWS = 20
CELL_INCHES = 0.45
PANELS = {
    "frechet": "Fréchet distance (lower is better)",
    "recall": "recall: how much variety is kept",
    "accuracy": "label accuracy",
    "nearest": "distance to the nearest training image",
}


class Row(NamedTuple):
    name: str
    drawn: Tensor
    nearest: Tensor


def spread_out(labels: Sequence[int]) -> list[int]:
    return [labels[round(place)] for place in np.linspace(0, len(labels) - 1, min(len(labels), MOST_ROWS))]


def samples(rows: Sequence[Row]) -> Figure:
    panels = {"drawn": [row.drawn for row in rows], "nearest": [row.nearest for row in rows]}
    widths = [len(images[0]) for images in panels.values()]
    figure = Figure(
        figsize=(CELL_INCHES * max(12, sum(widths)) + 2, CELL_INCHES * len(rows) + 0.7), layout="constrained"
    )
    left, right = figure.subplots(1, 2, width_ratios=widths)
    for axes, images in zip((left, right), panels.values(), strict=True):
        axes.imshow(tiled([each.numpy() for each in images]), "gray", vmin=0, vmax=255, interpolation="nearest")
        axes.set(xticks=[], yticks=[], frame_on=False)
    places = (np.arange(len(rows)) + 0.5) * left.get_ylim()[0] / len(rows)
    left.set_yticks(places, [row.name for row in rows], parse_math=False)
    left.tick_params(length=0)
    left.set_title("The first generated images, by class (and its training images)", fontsize=10)
    right.set_title(f"Training images nearest\nto the first {widths[1]}", fontsize=10)
    return figure


def by_size(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(9.5, 6.5), layout="constrained")
    styles = {
        "": ("generated", MODEL, "o"),
        "floor_": ("other real images", FLOOR, "_"),
        "baseline_": ("copies of training images", BASELINE, "x"),
    }
    grid = figure.subplots(2, 2, sharex=True)
    for axes, (measure, title) in zip(grid.flat, PANELS.items(), strict=True):
        for kind, (name, colour, marker) in styles.items():
            axes.semilogx(table.images, table[kind + measure], marker, color=colour, label=name, ms=7, alpha=0.85)
        axes.set_title(title, fontsize=10)
        axes.set_ylim(bottom=-0.03 * axes.get_ylim()[1])
        _tidy(axes)
    figure.supxlabel("training images in the class", fontsize=10)
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside upper center", ncols=3, frameon=False)
    return figure


def classifier(table: pd.DataFrame) -> Figure:
    figure = Figure(figsize=(7.5, 4.2), layout="constrained")
    styles = {
        "topped_up": (MODEL, "o"),
        "oversampled": (BASELINE, "x"),
        "augmented": (INK, "+"),
        "unchanged": (GREY, "_"),
    }
    axes = figure.subplots()
    for treatment, (colour, marker) in styles.items():
        accuracies = table[f"classifier_{treatment}"]
        label = f"{TREATMENTS[treatment]}: {accuracies.mean():.1%}"
        axes.semilogx(table.images, accuracies, marker, color=colour, label=label, ms=8, alpha=0.85)
    axes.set(xlabel="training images in the class", ylim=(-0.03, 1.03))
    axes.set_title("A classifier's accuracy on each class's real test images", fontsize=10)
    axes.yaxis.set_major_formatter("{x:.0%}")
    _tidy(axes)
    figure.legend(loc="outside upper center", ncols=4, frameon=False, fontsize=9, handletextpad=0.1)
    return figure


def _tidy(axes: Axes) -> None:
    axes.xaxis.set(
        major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:,.0f}", minor_formatter=NullFormatter()
    )
    axes.spines[["top", "right"]].set_visible(False)
