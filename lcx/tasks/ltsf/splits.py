"""Where training ends, and where validation and test begin and end."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Self

import numpy as np
import pandas as pd

from lcx.core.errors import UserError
from lcx.data.table import SeriesTable

NEVER = np.iinfo(np.int64).max
FORMS = "three fractions that sum to 1, three row counts, or, in order, the dates on which validation and test begin"


@dataclass(frozen=True)
class SplitRule:
    """Cuts all series at the same moments, so that no series trains on the period in which another is scored."""

    sizes: tuple[float, ...] = ()
    dates: tuple[pd.Timestamp, ...] = ()

    @classmethod
    def parse(cls, split: Sequence[float | str]) -> Self:
        sizes = tuple(part for part in split if not isinstance(part, str))
        if len(sizes) == len(split) == 3 and min(sizes) > 0:
            if math.isclose(sum(sizes), 1) or all(float(size).is_integer() for size in sizes):
                return cls(sizes=sizes)
        elif len(split) == 2 and not sizes:
            with suppress(ValueError, TypeError):
                first, second = (pd.Timestamp(datetime.fromisoformat(str(date))) for date in split)
                if first < second:
                    return cls(dates=(first, second))
        raise UserError(f"data.split={list(split)} is not {FORMS}, such as [0.7,0.1,0.2] or [2024-07-01,2024-10-01].")

    @property
    def is_fractions(self) -> bool:
        return bool(self.sizes) and self.sizes[0] < 1

    def rows_needed(self, lookback: int, horizon: int) -> int:
        """The length from which one series has a window in each split."""
        if self.is_fractions:
            return math.ceil(
                max(rows / share for rows, share in zip(self._rows(lookback, horizon), self.sizes, strict=True))
            )
        return sum(self._rows(lookback, horizon))

    def moments(self, table: SeriesTable) -> list[int]:
        """The `clock` times before which training, validation and test end."""
        if self.dates:
            zone = table.series[0].times.tz
            dates = [date if date.tz else date.tz_localize(zone, True, "shift_forward") for date in self.dates]
            return [*(int(clock(pd.DatetimeIndex([date]))[0]) for date in dates), NEVER]
        stamps = np.concatenate([*(clock(series.times) for series in table.series), [NEVER]])
        ranks = self._ranks(len(stamps) - 1)
        stamps.partition(ranks)
        return stamps[ranks].tolist()

    def __str__(self) -> str:
        return f"data.split, which is in {'dates' if self.dates else 'fractions' if self.is_fractions else 'rows'}"

    def _ranks(self, rows: int) -> list[int]:
        if self.is_fractions:
            return [int(rows * self.sizes[0]), rows - int(rows * self.sizes[2]), rows]
        if sum(self.sizes) > rows:
            raise UserError(f"data.split asks for {sum(self.sizes):,.0f} rows, but the table has {rows:,}.")
        return [int(end) for end in np.cumsum(self.sizes)]

    @staticmethod
    def _rows(lookback: int, horizon: int) -> tuple[int, int, int]:
        return lookback + horizon, horizon, horizon


def clock(times: pd.DatetimeIndex) -> np.ndarray:
    """Microseconds since 1970."""
    return times.values.astype("datetime64[us]", copy=False).view(np.int64)
