"""Forecast errors by period, from which a report measures the luck of the data."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from lcx.core.item_scores import ItemScores
from lcx.core.seeds import digest
from lcx.tasks.ltsf.errors import SUMS, ratio
from lcx.tasks.ltsf.splits import clock
from lcx.tasks.ltsf.windows import Windows

MAX_PERIODS = 128
MIN_SERIES = 8  # from which series tell more than two periods do

RATIOS = {
    "mse": ("squared", "values"),
    "mae": ("absolute", "values"),
    "mse_original": ("squared_original", "values"),
    "mae_original": ("absolute_original", "values"),
    "coverage": ("covered", "values"),
    "wape": ("absolute_original", "size_original"),
    "smape": ("smape", "smape_values"),
    "mase": ("window_mase", "window_weight"),
    "sql": ("window_sql", "window_weight"),
}
"""Each metric's numerator and denominator."""
POOLED = ("mse", "mae", "mse_original", "mae_original", "coverage")
"""The others are a mean over the columns' own ratios."""


class Periods:
    """Puts each window into a period by the time at which its future begins, whatever its series.

    A split of fewer than three horizons shows little of how periods differ. If it has many series, those take the
    periods' place.
    """

    def __init__(self, windows: Windows) -> None:
        self.windows = windows
        panel = windows.panel
        series, origin = windows.locate(torch.arange(len(windows)))
        last = np.minimum(origin + panel.spec.horizon, windows.end[series]) - 1
        stamps = np.concatenate([clock(each.times) for each in panel.table.series])
        first_row = (panel.lengths.cumsum() - panel.lengths)[series]
        times, places, sizes = np.unique(stamps[first_row + origin], return_inverse=True, return_counts=True)
        overlap = int((times.searchsorted(stamps[first_row + last], side="right") - places).max())

        freedom = min((len(times) - 1) // overlap, sizes.sum() ** 2 / np.square(sizes).sum() - 1)
        self.by_series = freedom < 1 or (freedom < 2 and np.count_nonzero(windows.counts) >= MIN_SERIES)
        if self.by_series:
            places = np.unique(series, return_inverse=True)[1]
        distinct = int(places.max()) + 1
        self.count = min(distinct, MAX_PERIODS)
        self.of_window = torch.from_numpy(places * self.count // distinct)
        self.span = None if self.by_series else overlap * self.count / distinct
        self.key = digest((windows.first.tolist(), windows.counts.tolist(), windows.stride))
        self.series_reaching = np.bincount(windows.counts)[::-1].cumsum()[::-1][1:]
        """How many series have a last window, one before it, and so on."""

    def scores(self, sums: np.ndarray, counts: np.ndarray) -> ItemScores:
        caveat = "in this period only" if self.by_series else ""
        return ItemScores.of_sums(sums, counts, span=self.span, key=self.key, caveat=caveat)


class PeriodErrors:
    """The sums of `Errors`, for each period and column."""

    def __init__(self, periods: Periods) -> None:
        self.periods = periods
        self.names = list(dict.fromkeys(name for pair in RATIOS.values() for name in pair))
        channels = periods.windows.panel.mean.shape[1]
        self.sums = torch.zeros(len(self.names), periods.count, channels, dtype=torch.float64)

    def add(self, ids: Tensor, window_sums: Tensor, covered: Tensor | None = None) -> None:
        """Add what `Errors.add` returned for these windows, and the values that were `covered`, [batch, channels]."""
        windows = self.periods.windows
        series = windows.locate(ids)[0]
        std = windows.panel.std[series]
        sums = dict(zip(SUMS, window_sums.numpy(), strict=True))
        # MASE and SQL give each series, or each place from the end, one weight however many windows it has.
        if windows.panel.rules.mase_from_training:
            weight = 1 / windows.counts[series, None]
        else:
            weight = 1 / self.periods.series_reaching[windows.windows_after(ids), None]
        scaled_values = np.maximum(1, sums["scaled_values"])
        sums |= {
            "squared_original": sums["squared"] * std**2,
            "absolute_original": sums["absolute"] * std,
            "size_original": sums["size"] * std,
            "covered": np.zeros_like(std) if covered is None else covered.numpy(),
            "window_weight": weight * (sums["scaled_values"] > 0),
            "window_mase": weight * sums["mase"] / scaled_values,
            "window_sql": weight * sums["sql"] / scaled_values,
        }
        stacked = torch.from_numpy(np.stack([sums[name] for name in self.names]))
        self.sums.index_add_(1, self.periods.of_window[ids], stacked)

    def item_scores(self, metrics: dict[str, float]) -> dict[str, ItemScores]:
        """The scores by period of those of `metrics` that have them, by their names without the split."""
        metrics = {name.partition("/")[2]: value for name, value in metrics.items()}
        scores = {name: self._linearised(name, metrics[name]) for name in RATIOS if name in metrics}
        if rmse := metrics.get("rmse"):
            squares = scores["mse_original"]
            scores["rmse"] = replace(squares, values=(np.asarray(squares.values) / rmse + rmse) / 2)  # the tangent
        return scores

    def _linearised(self, name: str, metric: float) -> ItemScores:
        """Scores whose weighted mean is `metric`, and which move it as their periods do, to the first order."""
        above, below = (self.sums[self.names.index(part)].numpy() for part in RATIOS[name])
        if name in POOLED:
            return self.periods.scores(above.sum(1), below.sum(1))
        totals = below.sum(0)
        columns = max(1, np.count_nonzero(totals))
        shares = np.nansum(ratio(below, totals), 1) / columns
        shares += 1e-12 * above.any(1)  # a period whose truth is all 0 still adds its errors to WAPE
        deviations = np.nansum(ratio(above - ratio(above.sum(0), totals) * below, totals), 1) / columns
        return self.periods.scores(deviations + metric * shares, shares)
