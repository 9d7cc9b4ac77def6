"""All series of a table, scaled and laid end to end in one array, of which every window is a view."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import torch

from lcx.data.table import SeriesTable
from lcx.tasks.ltsf.seen import Stretch
from lcx.tasks.ltsf.spec import SeriesSpec


class Panel:
    """Inputs never hold a hole: it takes the last value before it, or the mean if there is none.

    With `fill`, values filled from the past count as observed. All other holes stay out of losses and scores.
    """

    def __init__(self, table: SeriesTable, spec: SeriesSpec, known_rows: np.ndarray, *, fill: bool) -> None:
        self.table, self.spec = table, spec
        self.lengths = np.array([len(series.times) for series in table.series])
        self.starts = self.lengths.cumsum() - self.lengths
        self.values = torch.empty(int(self.lengths.sum()), len(table.columns))
        self.observed = torch.empty_like(self.values, dtype=torch.bool)
        # These three are [series, channels].
        self.mean = np.array([spec.mean[series.name] for series in table.series])
        self.std = np.array([spec.std[series.name] for series in table.series])
        self.naive_error = np.empty_like(self.std)  # seasonal naive's, scaled, on the known rows: MASE's divisor

        for index, series in enumerate(table.series):
            filled = filled_from_the_past(series.values)
            truth = filled if fill else series.values
            rows = slice(self.starts[index], self.starts[index] + len(truth))
            self.values[rows] = torch.from_numpy(np.nan_to_num((filled - self.mean[index]) / self.std[index]))
            self.observed[rows] = torch.from_numpy(~np.isnan(truth))
            self.naive_error[index] = _seasonal_error(truth[: known_rows[index]], spec.season) / self.std[index]

    def leave_out(self, stretches: Iterable[Stretch], first: np.ndarray, end: np.ndarray) -> tuple[np.ndarray, int]:
        """Treat as unobserved whatever of `stretches` lies in rows [first, end) of its series.

        Returns each series' first row that still has a value to score, and the number of values that were left out.
        """
        observed, count, changed = self.observed.numpy(), 0, set()
        for series, channel, rows in stretches:
            of_series = observed[self.starts[series] :]
            cells = of_series[max(rows.start, first[series]) : min(rows.stop, end[series]), channel]
            if cells.any():
                count += int(cells.sum())
                cells[:] = False
                changed.add(series)
        first = first.copy()
        for series in changed:
            with_values = np.flatnonzero(observed[self.starts[series] :][first[series] : end[series]].any(1))
            first[series] = first[series] + with_values[0] if len(with_values) else end[series]
        return first, count


def filled_from_the_past(values: np.ndarray) -> np.ndarray:
    return pd.DataFrame(values).ffill().to_numpy()


def _seasonal_error(values: np.ndarray, season: int) -> np.ndarray:
    lag = season if season < len(values) else 1
    errors = np.abs(values[lag:] - values[:-lag])
    return np.nansum(errors, 0) / np.maximum(1, (~np.isnan(errors)).sum(0))
