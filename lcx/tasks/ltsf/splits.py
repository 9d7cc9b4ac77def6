"""Where training ends, and where validation and test begin and end."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, Self

import numpy as np
import pandas as pd

from lcx.core.errors import UserError
from lcx.data.table import SeriesTable

NEVER = np.iinfo(np.int64).max
FRACTIONS = (0.7, 0.1, 0.2)
FORMS = (
    "auto, three fractions that sum to 1, three row counts, or, in order, the dates on which validation and test begin"
)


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
        return self.moments_among([clock(series.times) for series in table.series])

    def moments_among(self, by_series: list[np.ndarray]) -> list[int]:
        """The ends under fractions or row counts, which count the rows of all these series together."""
        stamps = np.concatenate([*by_series, [NEVER]])
        ranks = self._ranks(len(stamps) - 1)
        stamps.partition(ranks)
        return stamps[ranks].tolist()

    def ends(self, table: SeriesTable) -> np.ndarray:
        """[series, 3]: the rows before which training, validation and test end."""
        moments = self.moments(table)
        return np.stack([clock(series.times).searchsorted(moments) for series in table.series])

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


@dataclass(frozen=True)
class AutoSplit:
    """Cuts the series that end together at the same moments, so that each series is scored on its own last steps.

    The cuts are at 70% and 80% of their rows, or earlier where that gives the test a horizon and validation two. With
    `test_windows`, the test is that many horizons.
    """

    horizon: int
    test_windows: int | None

    def rows_needed(self, lookback: int, horizon: int) -> int:
        return lookback + horizon + 2

    def ends(self, table: SeriesTable) -> np.ndarray:
        """[series, 3]: the rows before which training, validation and test end."""
        stamps = [clock(series.times) for series in table.series]
        ends = np.empty((len(stamps), 3), int)
        last_stamps = pd.Series([each[-1] for each in stamps])
        for members in last_stamps.groupby(last_stamps).indices.values():
            moments = self._moments([stamps[index] for index in members])
            ends[members] = [stamps[index].searchsorted(moments) for index in members]
        return ends

    def __str__(self) -> str:
        return "data.test_windows" if self.test_windows else "data.split"

    def _moments(self, stamps: list[np.ndarray]) -> list[int]:
        longest = np.append(max(stamps, key=len), NEVER)
        rows = len(longest) - 1
        if self.test_windows:
            test_begins = max(0, rows - self.test_windows * self.horizon)
            val_begins = test_begins - test_begins // 10
        else:
            val_begins, test_begins, _ = longest.searchsorted(SplitRule(sizes=FRACTIONS).moments_among(stamps))
            shift = max(0, min(self.horizon, rows // 4) - (rows - test_begins))
            val_begins = max(0, val_begins - shift)
            test_begins = test_begins - shift
        val_begins = min(val_begins, max(0, test_begins - min(2 * self.horizon, rows // 4, test_begins // 3)))
        return [longest[val_begins], longest[test_begins], NEVER]


def split_rule(
    split: Sequence[float | str] | Literal["auto"], horizon: int, test_windows: int | None
) -> SplitRule | AutoSplit:
    """What `data.split` and `data.test_windows` ask for."""
    if split == "auto":
        return AutoSplit(horizon, test_windows)
    if test_windows:
        raise UserError(f"data.test_windows sets the test, and so does data.split={list(split)}. Add data.split=auto.")
    return SplitRule.parse(split)


def clock(times: pd.DatetimeIndex) -> np.ndarray:
    """Microseconds since 1970."""
    return times.values.astype("datetime64[us]", copy=False).view(np.int64)
