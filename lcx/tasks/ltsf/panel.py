"""All series of a table, scaled and laid end to end in one array, of which every window is a view."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import torch

from lcx.core.errors import UserError
from lcx.data.table import SeriesTable
from lcx.tasks.ltsf.spec import SeriesSpec


class Panel:
    """`known_rows` says how many rows of each series its scale may come from, unless `saved` already has that scale.

    Inputs never hold a hole: it takes the last value before it, or the mean if there is none. With `fill`, values
    filled from the past count as observed. All other holes stay out of losses and scores.
    """

    def __init__(
        self,
        table: SeriesTable,
        known_rows: Sequence[int],
        *,
        lookback: int,
        horizon: int,
        season: int,
        fill: bool,
        saved: SeriesSpec | None = None,
    ) -> None:
        self.table = table
        self.lengths = np.array([len(series.times) for series in table.series])
        self.starts = self.lengths.cumsum() - self.lengths
        self.values = torch.empty(int(self.lengths.sum()), len(table.columns))
        self.observed = torch.empty_like(self.values, dtype=torch.bool)
        # Each is [series, channels]. The last is seasonal naive's scaled error on the known rows: MASE's divisor.
        self.mean, self.std, self.naive_error = np.empty((3, len(table.series), len(table.columns)))

        for index, (series, known) in enumerate(zip(table.series, known_rows, strict=True)):
            filled = pd.DataFrame(series.values).ffill().to_numpy()
            truth = filled if fill else series.values
            if saved is not None and series.name in saved.mean:
                mean, std = np.array(saved.mean[series.name]), np.array(saved.std[series.name])
            else:
                mean, std = self._scale(index, truth[:known])
            self.mean[index], self.std[index] = mean, std
            self.naive_error[index] = _seasonal_error(truth[:known], season) / std
            rows = slice(self.starts[index], self.starts[index] + len(truth))
            self.values[rows] = torch.from_numpy(np.nan_to_num((filled - mean) / std))
            self.observed[rows] = torch.from_numpy(~np.isnan(truth))

        names = [series.name for series in table.series]
        self.spec = SeriesSpec(
            lookback=lookback,
            horizon=horizon,
            season=season,
            frequency=table.frequency,
            columns=table.columns,
            mean=dict(zip(names, self.mean.tolist(), strict=True)),
            std=dict(zip(names, self.std.tolist(), strict=True)),
        )

    def label(self, series: int, channel: int) -> str:
        """What to call one channel of one series."""
        name, column = self.table.series[series].name, self.table.columns[channel]
        if self.table.id_column is None:
            return column
        return name if len(self.table.columns) == 1 else f"{name}/{column}"

    def _scale(self, series: int, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if (empty := np.isnan(known).all(0)).any():
            raise UserError(
                f"{self.label(series, int(empty.argmax()))!r} has no value in the {len(known):,} rows that set its "
                "scale. Leave it out of the file or of data.targets, train on more rows with data.split, or let each "
                "column begin on its own date with data.columns_as_series=true."
            )
        constant = np.nanmin(known, 0) == np.nanmax(known, 0)
        return np.nanmean(known, 0), np.where(constant, 1, np.nanstd(known, 0))


def _seasonal_error(values: np.ndarray, season: int) -> np.ndarray:
    lag = season if season < len(values) else 1
    errors = np.abs(values[lag:] - values[:-lag])
    return np.nansum(errors, 0) / np.maximum(1, (~np.isnan(errors)).sum(0))
