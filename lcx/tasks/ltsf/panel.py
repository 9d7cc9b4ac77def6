"""All series of a table, scaled and laid end to end in arrays from which every window is cut."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch

from lcx.data.table import Series, SeriesTable
from lcx.tasks.ltsf.calendar import calendar_codes, on_the_trained_clock
from lcx.tasks.ltsf.covariates import scaled_covariates
from lcx.tasks.ltsf.seen import Stretch
from lcx.tasks.ltsf.spec import SeriesSpec

NEVER = np.iinfo(np.int64).max


@dataclass(frozen=True, kw_only=True)
class Rules:
    """How a table is trained on and scored."""

    fill: bool
    """Whether filled values are trained on."""
    non_negative: bool
    """Whether forecasts stay at or above 0 until a series has been below it."""
    columns_as_series: bool
    """Whether the series are the columns of a wide table."""
    short_series: bool
    """Whether a window may have less than a whole lookback or horizon, and a constant series stays so."""
    mase_from_training: bool
    """Whether MASE's divisor comes from the training rows, not from all rows before each forecast."""
    test_windows: int | None
    eval_windows: int
    saved_forecasts: int
    """These three are the data's keys of the same names."""

    def least_history(self, lengths: np.ndarray, lookback: int, horizon: int, season: int) -> np.ndarray:
        """For each series, the first rows, which are never scored. They set its scale if training has no more."""
        if not self.short_series:
            return np.full_like(lengths, lookback)
        return np.minimum(min(lookback, max(2 * season, horizon)), (lengths + 1) // 2)


class Panel:
    """Each series is followed by a horizon of rows that hold only what is known ahead.

    Inputs never hold a hole: it takes the last value before it, or the mean if there is none. No hole is ever scored.
    `known_rows` has, for each series, the number of rows that set its scale.
    """

    def __init__(self, table: SeriesTable, spec: SeriesSpec, known_rows: np.ndarray, rules: Rules) -> None:
        self.table = table
        self.spec = spec
        self.known_rows = known_rows
        self.rules = rules
        self.lengths = np.array([len(series.times) for series in table.series])
        self.least_history = rules.least_history(self.lengths, spec.lookback, spec.horizon, spec.season)
        sizes = self.lengths + spec.horizon
        self.starts = sizes.cumsum() - sizes

        # [rows, channels]
        self.values = torch.zeros(int(sizes.sum()), len(table.columns))
        self.present = torch.zeros_like(self.values, dtype=torch.bool)
        self.trainable = torch.zeros_like(self.present) if rules.fill else self.present
        self.naive_error = torch.full_like(self.values, torch.nan)  # seasonal naive's, scaled, over the rows before
        # [series, channels]
        self.mean = np.array([spec.mean[series.name] for series in table.series])
        self.std = np.array([spec.std[series.name] for series in table.series])
        self.zero = torch.from_numpy((0 - self.mean) / self.std).float()
        self.first_negative, self.first_change = np.full((2, *self.mean.shape), -1)

        for index, series in enumerate(table.series):
            start = self.starts[index]
            filled = filled_from_the_past(series.values)
            rows = slice(start, start + len(filled))
            self.values[rows] = torch.from_numpy(np.nan_to_num((filled - self.mean[index]) / self.std[index]))
            self.present[rows] = torch.from_numpy(~np.isnan(series.values))
            if rules.fill:
                self.trainable[rows] = torch.from_numpy(~np.isnan(filled))
            errors = _running_seasonal_error(series.values, spec.season) / self.std[index]
            self.naive_error[rows.stop + 1 - len(errors) : rows.stop + 1] = torch.from_numpy(errors)
            if rules.non_negative:
                first = _first_row(series.values < 0)
                self.first_negative[index] = np.where(spec.negative.get(series.name, False), -1, first)
            if rules.short_series:
                self.first_change[index] = _first_row(np.abs(np.diff(filled, axis=0, prepend=np.nan)) > 0)
        self.scored = self.present.clone()
        self._lay_out_covariates()

    def leave_out(self, stretches: Iterable[Stretch], first: np.ndarray, end: np.ndarray) -> tuple[np.ndarray, int]:
        """Score none of `stretches` that lies in rows [first, end) of its series.

        Returns each series' first row that still has a value to score, and the number of values that were left out.
        """
        scored = self.scored.numpy()
        count = 0
        changed = set()
        for series, channel, rows in stretches:
            of_series = scored[self.starts[series] :]
            cells = of_series[max(rows.start, first[series]) : min(rows.stop, end[series]), channel]
            if cells.any():
                count += int(cells.sum())
                cells[:] = False
                changed.add(series)
        first = first.copy()
        for series in changed:
            with_values = np.flatnonzero(scored[self.starts[series] :][first[series] : end[series]].any(1))
            first[series] = first[series] + with_values[0] if len(with_values) else end[series]
        return first, count

    def times(self, series: Series) -> pd.DatetimeIndex:
        """The stamps of a series' rows, and of the horizon after them."""
        return pd.DatetimeIndex(series.times.append(self.table.future(series, self.spec.horizon)))

    def _lay_out_covariates(self) -> None:
        spec = self.spec
        rows = len(self.values)
        covariates = np.empty((rows, len(spec.covariates)), np.float32)
        calendar = np.empty((rows, len(spec.calendar_features)), np.int8)
        by_extent: dict[tuple[pd.Timestamp, int], tuple[pd.DatetimeIndex, np.ndarray]] = {}
        for series, start in zip(self.table.series, self.starts, strict=True):
            if not spec.covariates and not spec.calendar_features:
                break
            if (extent := (series.times[0], len(series.times))) not in by_extent:
                times = on_the_trained_clock(self.times(series), spec.timezone)
                by_extent[extent] = times, calendar_codes(times, spec.calendar_features)
            times, codes = by_extent[extent]
            calendar[start : start + len(times)] = codes
            covariates[start : start + len(times)] = scaled_covariates(self.table, spec, series, times)
        roles = np.array([each["role"] for each in spec.covariates], str)
        self.known = torch.from_numpy(covariates[:, roles == "known"]).contiguous()
        self.observed = torch.from_numpy(covariates[:, roles == "observed"]).contiguous()
        self.static = torch.from_numpy(covariates[self.starts][:, roles == "static"])  # [series, covariates]
        self.calendar = torch.from_numpy(calendar)


def filled_from_the_past(values: np.ndarray) -> np.ndarray:
    return pd.DataFrame(values).ffill().to_numpy()


def _first_row(holds: np.ndarray) -> np.ndarray:
    return np.where(holds.any(0), holds.argmax(0), NEVER)


def _running_seasonal_error(values: np.ndarray, season: int) -> np.ndarray:
    """Row i is the mean of |y(t) - y(t - season)| over the pairs of real values with t <= season + i."""
    errors = np.abs(values[season:] - values[: max(0, len(values) - season)])
    counts = (~np.isnan(errors)).cumsum(0)
    return np.nancumsum(errors, 0) / np.where(counts > 0, counts, np.nan)
