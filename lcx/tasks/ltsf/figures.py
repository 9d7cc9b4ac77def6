"""The figures of a forecasting run."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.figure import Figure
from torch import Tensor

from lcx.core.colours import BLUE, INK, ORANGE
from lcx.tasks.ltsf.intervals import Intervals
from lcx.tasks.ltsf.labels import label
from lcx.tasks.ltsf.windows import Batch, Windows

TRUTH, MODEL, BASELINE = INK, BLUE, ORANGE
PANELS = 6


def example_ids(windows: Windows) -> Tensor:
    """Windows spread evenly through the split, not picked for how they look."""
    return torch.linspace(0, len(windows) - 1, min(PANELS, len(windows)), dtype=torch.float64).long()


def forecasts(windows: Windows, examples: Batch, forecast: Tensor, intervals: Intervals) -> Figure:
    spec = windows.panel.spec
    figure = _figure("Forecasts against truth, on the test split")
    shown = min(spec.lookback, 2 * spec.horizon)
    baseline = windows.seasonal_naive(examples.ids)
    for example in _examples(figure, windows, examples):
        axes, ahead = example.axes, example.times[spec.lookback :]
        centre, width = example.of(forecast), intervals.half_width[:, example.channel].numpy() * example.std
        axes.plot(
            example.times[-shown - spec.horizon :], example.truth[-shown - spec.horizon :], TRUTH, lw=1, label="truth"
        )
        axes.plot(ahead, example.of(baseline), BASELINE, lw=0.9, ls=(0, (3, 2)), label="seasonal naive")
        axes.plot(ahead, centre, MODEL, lw=1.6, marker="o" if spec.horizon < 8 else "", label="forecast")
        axes.fill_between(
            ahead,
            centre - width,
            centre + width,
            color=MODEL,
            alpha=0.14,
            lw=0,
            label=f"{intervals.level:.0%} interval",
        )
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    return figure


def kept_patches(windows: Windows, examples: Batch, kept: Tensor) -> Figure:
    lookback = windows.panel.spec.lookback
    figure = _figure("What IBF keeps of the lookback")
    for example in _examples(figure, windows, examples):
        times = example.times[:lookback]
        example.axes.plot(times, example.truth[:lookback], TRUTH, lw=1)
        example.axes.set_ylim(example.axes.get_ylim())  # or the shading would pull in its own 0 and 1
        shading = example.axes.pcolormesh(
            times,
            [0, 1],
            kept[example.row, :, example.channel].expand(2, -1).numpy(),
            transform=example.axes.get_xaxis_transform(),
            cmap="Blues",
            alpha=0.6,
            vmin=float(kept.min()),
            vmax=float(kept.max()),
            zorder=0,
        )
    figure.colorbar(shading, ax=figure.axes, label="share of the patch kept; the rest is replaced", shrink=0.7)
    return figure


def error_by_step(model: np.ndarray, baseline: np.ndarray) -> Figure:
    figure = _figure("Test error by step ahead", size=(6.5, 4))
    axes = figure.subplots()
    steps, marker = np.arange(1, len(model) + 1), "o" if len(model) < 16 else ""
    axes.plot(steps, baseline, BASELINE, ls=(0, (3, 2)), marker=marker, label="seasonal naive")
    axes.plot(steps, model, MODEL, lw=2, marker=marker, label="forecast")
    axes.set(xlabel="steps ahead", ylabel="mean squared error, scaled", ylim=(0, None))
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


def _examples(figure: Figure, windows: Windows, examples: Batch) -> Iterator[_Example]:
    panel, spec = windows.panel, windows.panel.spec
    for row, (index, origin) in enumerate(zip(*windows.locate(examples.ids), strict=True)):
        series, channel = panel.table.series[index], row % len(spec.columns)
        rows = slice(origin - spec.lookback, origin + spec.horizon)
        axes = figure.add_subplot(PANELS // 2, 2, row + 1)
        axes.set_title(label(panel.table, index, channel), loc="left", fontsize=10, parse_math=False)
        axes.spines[["top", "right"]].set_visible(False)
        axes.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=8))
        axes.xaxis.set_major_formatter(ConciseDateFormatter(locator))
        axes.tick_params(labelsize=8)
        axes.xaxis.get_offset_text().set_fontsize(8)
        times = series.times[rows].tz_localize(None).to_numpy()
        yield _Example(
            axes,
            row,
            channel,
            panel.mean[index, channel],
            panel.std[index, channel],
            times,
            series.values[rows, channel],
        )


def _figure(title: str, size: tuple[float, float] = (11, 7)) -> Figure:
    figure = Figure(figsize=size, layout="constrained")
    figure.suptitle(title)
    return figure
