"""The figures of an emulator's run. `shown` holds, by lead, the truth and the model for one channel of one rollout."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.animation import FuncAnimation
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from lcx.core.colours import BLUE, INK, ORANGE
from lcx.tasks.pde.physics import Averages, Physics
from lcx.tasks.pde.spec import FieldSpec

TRUTH = INK
MODEL = BLUE
BASELINE = ORANGE
MASKED = "0.6"  # a grey
ROWS = ("truth", "emulator", "error")
COLUMNS = 5

Snapshots = Mapping[int, Tensor]


def snapshots(shown: Snapshots, spec: FieldSpec) -> Figure:
    known = sorted(shown)
    leads = sorted({known[round(place)] for place in np.linspace(0, len(known) - 1, COLUMNS)})
    figure = Figure(figsize=(2.1 * len(leads) + 1.4, 6.6))
    place = " at the middle of z" if len(spec.grid) == 3 else ""
    figure.suptitle(f"{spec.channels[0]}{place}, in the first test rollout", parse_math=False)
    grid = figure.subplots(3, len(leads), squeeze=False, gridspec_kw={"wspace": 0.06, "hspace": 0.08, "left": 0.07})
    for column, lead in zip(grid.T, leads, strict=True):
        drawn = _panels(column, shown, lead)
        column[0].set_title(f"step {lead}", fontsize=10)
    for row, name, artist in zip(grid, ROWS, drawn, strict=True):
        row[0].set_ylabel(name)
        if len(spec.grid) > 1:
            figure.colorbar(artist, ax=list(row), fraction=0.03, pad=0.01, shrink=0.9)
        else:
            row[-1].tick_params(right=True, labelright=True)
    return figure


def animation(shown: Snapshots, spec: FieldSpec) -> FuncAnimation:
    figure = Figure(figsize=(8.4, 3.2), dpi=72)
    panels = figure.subplots(
        1, 3, gridspec_kw={"left": 0.01, "right": 0.99, "bottom": 0.03, "top": 0.88, "wspace": 0.04}
    )
    drawn = _panels(panels, shown, min(shown))

    def show(lead: int) -> list[Any]:
        for axes, name, artist, values in zip(panels, ROWS, drawn, _triple(shown[lead]), strict=True):
            artist.set_data(values.T) if values.ndim == 2 else artist.set_ydata(values)
            axes.set_title(f"{name}, step {lead}", y=1)
        return drawn

    return FuncAnimation(figure, show, sorted(shown), interval=160)


def error_by_lead(errors: np.ndarray) -> Figure:
    """Plots errors of [2, rollouts, leads], for the model and then persistence."""
    figure, (axes,) = _plots("Test error by lead; a band holds the middle 80% of the rollouts", 1)
    leads = np.arange(1, errors.shape[2] + 1)
    for each, colour, name in zip(errors, (MODEL, BASELINE), ("emulator", "persistence"), strict=True):
        axes.plot(leads, each.mean(0), colour, label=name, marker="o" * (len(leads) < 12))
        axes.fill_between(leads, *np.quantile(each, [0.1, 0.9], axis=0), color=colour, alpha=0.15, lw=0)
    axes.set(xlabel="steps ahead", ylabel="mean squared error, scaled", yscale="log")
    axes.legend(frameon=False)
    return figure


def spectra(averages: Mapping[str, Averages], physics: Physics) -> Figure:
    """`averages` alternate between a truth and the model that should match it."""
    spec = physics.spec
    figure, (left, right) = _plots("Means over time", 2)
    for index, (name, each) in enumerate(averages.items()):
        if each.count:
            style: dict[str, Any] = {
                "color": (TRUTH, MODEL)[index % 2],
                "ls": "-" if index < 2 else "--",
                "label": name,
            }
            energy = each.mean("spectrum")[physics.whole_shells]
            left.loglog(np.arange(1, len(energy) + 1), energy, **style)
            right.plot(each.zonal_mean()[0] * spec.std[0] + spec.mean[0], **style)
    left.set(xlabel="wavenumber", ylabel="kinetic energy" if spec.is_vorticity else "energy, scaled")
    left.tick_params(which="minor", labelbottom=False)
    right.set_xlabel(f"cell along {'xyz'[len(spec.grid) - 1]}")
    right.set_ylabel(f"{'zonal ' * (len(spec.grid) > 1)}mean of {spec.channels[0]}", parse_math=False)
    left.legend(frameon=False)
    return figure


def stability(steps: Sequence[int], energy: np.ndarray, band: tuple[float, float]) -> Figure:
    figure, (axes,) = _plots("Long rollouts, and the band in which they count as stable", 1)
    axes.axhspan(*band, color=TRUTH, alpha=0.1, lw=0)
    axes.plot(steps, energy.T, MODEL, lw=1, alpha=0.7, marker="." * (len(steps) < 30))
    axes.set(xlabel="steps ahead", ylabel="energy", xlim=(0, 1.02 * steps[-1]))
    if np.nanmax(energy) > 3 * band[1] > 0:
        axes.set_yscale("log")
    return figure


def _triple(frames: Tensor) -> list[np.ndarray]:
    truth, guess = frames.numpy()
    return [truth, guess, guess - truth]


def _panels(panels: Sequence[Axes], shown: Snapshots, lead: int) -> list[Any]:
    """Draws the three panels on the scale of the truth at all leads, so that an error looks as large as it is."""
    truths = np.stack([frames[0].numpy() for frames in shown.values()])
    free = truths[np.isfinite(truths)]
    low, high = np.quantile(free, [0.001, 0.999]) if free.size else (0, 1)
    is_signed = low < 0 < high
    half = (high - low) / 2 or 1
    own = (-max(-low, high), max(-low, high)) if is_signed else (low, low + 2 * half)
    drawn: list[Any] = []
    for axes, name, values in zip(panels, ROWS, _triple(shown[lead]), strict=True):
        least, most = (-half, half) if name == "error" and not is_signed else own
        axes.set_xticks([])
        if values.ndim == 2:
            colours = "RdBu_r" if is_signed or name == "error" else "viridis"
            drawn.append(axes.imshow(values.T, colours, vmin=least, vmax=most, origin="lower", interpolation="nearest"))
            axes.set(yticks=[], facecolor=MASKED)
        else:
            drawn += axes.plot(values, {"truth": TRUTH, "emulator": MODEL, "error": BASELINE}[name])
            axes.set_ylim(least - 0.2 * half, most + 0.2 * half)
            axes.tick_params(left=False, labelleft=False)
    return drawn


def _plots(title: str, count: int) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(1.5 + 5 * count, 4))
    figure.suptitle(title, fontsize=11)
    margins = {"left": 0.14 / count, "right": 0.97, "bottom": 0.13, "wspace": 0.25}
    panels = list(figure.subplots(1, count, squeeze=False, gridspec_kw=margins)[0])
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels
