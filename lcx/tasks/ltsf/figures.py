"""The figures of a forecasting run."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from torch import Tensor

from lcx.core.colours import BLUE, INK, ORANGE
from lcx.models.forecast.base import LEVELS
from lcx.tasks.ltsf.forecast import Forecast
from lcx.tasks.ltsf.labels import label
from lcx.tasks.ltsf.windows import Batch, Windows

TRUTH = INK
MODEL = BLUE
BASELINE = ORANGE
PANELS = 6
MIN_SHOWN = 24  # steps before a forecast
MAX_COVARIATES = 20


def example_ids(windows: Windows) -> Tensor:
    """Windows spread evenly through the split, not picked for how they look."""
    return torch.linspace(0, len(windows) - 1, min(PANELS, len(windows)), dtype=torch.float64).long()


def forecasts(windows: Windows, examples: Batch, forecast: Forecast, baseline: Tensor, interval: float) -> Figure:
    """Fan charts: the interval, and inside it the central half of the forecast distribution."""
    horizon = windows.panel.spec.horizon
    figure = _figure("Forecasts against truth, on the test split")
    bands = {interval: (forecast.lower, forecast.upper), 0.5: forecast.quantiles((0.25, 0.75)).unbind(-1)}
    for example in _examples(figure, windows, examples, max(2 * horizon, MIN_SHOWN)):
        axes = example.axes
        ahead = example.times[-horizon:]
        axes.plot(example.times, example.truth, TRUTH, lw=1, label="truth")
        axes.plot(ahead, example.of(baseline), BASELINE, lw=0.9, ls=(0, (3, 2)), label="seasonal naive")
        axes.plot(ahead, example.of(forecast.point), MODEL, lw=1.6, marker="o" * (horizon < 8), label="forecast")
        for share, (lower, upper) in bands.items():
            style = {"color": MODEL, "alpha": 0.45 - 0.35 * share, "lw": 0, "label": f"{share:.0%} interval"}
            axes.fill_between(ahead, example.of(lower), example.of(upper), **style)  # type: ignore[arg-type]
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=5, frameon=False)
    return figure


def calibration(below: np.ndarray, not_above: np.ndarray) -> Figure:
    """The share of test values under each of `LEVELS`. Values that equal a quantile, as zeros do, make it a range."""
    figure = _figure("Calibration of the quantiles, on the test split", size=(5.2, 5))
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], TRUTH, lw=0.8, ls=(0, (3, 2)), label="calibrated")
    if (not_above - below).max() > 0.01:
        axes.fill_between(LEVELS, below, not_above, color=MODEL, alpha=0.15, lw=0, label="values equal to the quantile")
    axes.plot(LEVELS, np.clip(LEVELS, below, not_above), MODEL, marker="o", ms=4, label="forecast")
    axes.set(xlabel="level of the quantile", ylabel="share of values below it", xlim=(0, 1), ylim=(0, 1), aspect=1)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="lower right")
    return figure


def importance(covariates: pd.DataFrame) -> Figure:
    shown = covariates[:MAX_COVARIATES][::-1]
    figure = _figure("How much each covariate matters, on the test split", size=(6.5, 1.4 + 0.3 * len(shown)))
    axes = figure.subplots()
    axes.barh(range(len(shown)), shown["rise_in_loss"], color=MODEL, height=0.6)
    axes.set_yticks(range(len(shown)), shown["covariate"] + " (" + shown["role"] + ")", parse_math=False)
    axes.axvline(0, color=TRUTH, lw=0.8)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.set_xlabel("rise in the quantile loss when it is shuffled")
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def kept_patches(windows: Windows, examples: Batch, kept: Tensor) -> Figure:
    horizon = windows.panel.spec.horizon
    figure = _figure("What IBF keeps of the lookback")
    for example in _examples(figure, windows, examples, windows.lookback):
        times = example.times[:-horizon]
        example.axes.plot(times, example.of(examples.past)[-len(times) :], TRUTH, lw=1)
        example.axes.set_ylim(example.axes.get_ylim())  # or the shading would pull in its own 0 and 1
        shading = example.axes.pcolormesh(
            times,
            [0, 1],
            kept[example.row, -len(times) :, example.channel].expand(2, -1).numpy(),
            transform=example.axes.get_xaxis_transform(),
            cmap="Blues",
            alpha=0.6,
            vmin=0,  # a stretched scale would make a gate that keeps everything look selective
            vmax=1,
            zorder=0,
        )
    figure.colorbar(shading, ax=figure.axes, label="share of the patch kept; the rest is replaced", shrink=0.7)
    return figure


def error_by_step(model: np.ndarray, baseline: np.ndarray) -> Figure:
    figure = _figure("Test error by step ahead", size=(6.5, 4))
    axes = figure.subplots()
    steps = np.arange(1, len(model) + 1)
    marker = "o" if len(model) < 16 else ""
    axes.plot(steps, baseline, BASELINE, ls=(0, (3, 2)), marker=marker, label="seasonal naive")
    axes.plot(steps, model, MODEL, lw=2, marker=marker, label="forecast")
    axes.set(xlabel="steps ahead", ylabel="mean squared error, scaled", ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    return figure


@dataclass
class _Example:
    """One channel of one window, on its own axes."""

    axes: Axes
    row: int
    channel: int
    mean: float
    std: float
    times: np.ndarray
    truth: np.ndarray

    def of(self, scaled: Tensor) -> np.ndarray:
        """This example's part of a batch, in original units."""
        return scaled[self.row, :, self.channel].double().numpy() * self.std + self.mean


def _examples(figure: Figure, windows: Windows, examples: Batch, history: int) -> Iterator[_Example]:
    """The panels of `figure`, each with up to `history` steps, and then a horizon."""
    panel = windows.panel
    spec = windows.panel.spec
    for row, (index, origin) in enumerate(zip(*windows.locate(examples.ids), strict=True)):
        series = panel.table.series[index]
        channel = row % len(spec.columns)
        rows = slice(max(0, origin - history), origin + spec.horizon)
        axes = figure.add_subplot(PANELS // 2, 2, row + 1)
        axes.set_title(label(panel.table, index, channel), loc="left", fontsize=10, parse_math=False)
        axes.spines[["top", "right"]].set_visible(False)
        if not panel.table.is_numbered:
            axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=8))
            axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
        axes.tick_params(labelsize=8)
        axes.xaxis.get_offset_text().set_fontsize(8)
        times = panel.table.as_written(panel.times(series)[rows].tz_localize(None)).to_numpy()
        yield _Example(
            axes,
            row,
            channel,
            panel.mean[index, channel],
            panel.std[index, channel],
            times,
            np.append(series.values[:, channel], np.full(spec.horizon, np.nan))[rows],
        )


def _figure(title: str, size: tuple[float, float] = (11, 7)) -> Figure:
    figure = Figure(figsize=size, layout="constrained")
    figure.suptitle(title)
    return figure
