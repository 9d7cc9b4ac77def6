"""The periods of data.resample, bounded and labelled as pandas does. All times are int64 microseconds since 1970."""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from pandas import offsets
from pandas.tseries.frequencies import to_offset

from lcx.core.errors import UserError
from lcx.data.table.grid import DAY, fixed_step, months_per_step

MONTH = round(30.44 * DAY)
_FIRST_MONDAY = 4 * DAY
_STARTS = offsets.MonthBegin | offsets.QuarterBegin | offsets.YearBegin
_ENDS = offsets.MonthEnd | offsets.QuarterEnd | offsets.YearEnd


@dataclass(frozen=True)
class Periods:
    """Numbered from 1970 and not from a table's first row, so that every file is cut at the same moments."""

    alias: str
    size: int
    origin: int = 0
    in_months: bool = False  # the unit of `size` and `origin`, which otherwise is the microsecond
    ends_label: bool = False  # a period goes by its last day, not by its start

    @classmethod
    def parse(cls, alias: str) -> "Periods":
        with suppress(ValueError, OverflowError):
            offset = to_offset(alias)
            if isinstance(offset, _STARTS | _ENDS) and 0 < offset.n <= 1200:
                is_end = isinstance(offset, _ENDS)
                month = getattr(offset, "startingMonth", getattr(offset, "month", 12 if is_end else 1))
                return cls(offset.freqstr, months_per_step(offset), month - 1 + is_end, True, is_end)
            if 0 < (step := fixed_step(offset)) <= 1200 * MONTH:
                if isinstance(offset, offsets.Week):
                    origin = _FIRST_MONDAY + (offset.kwds["weekday"] + 1) * DAY
                    return cls(offset.freqstr, step, origin, ends_label=True)
                return cls(offset.freqstr, step)
        raise UserError(f"data.resample={alias} is not a period that lcx reads. Examples: 15min, h, D, W, MS, QS, YS.")

    @property
    def length(self) -> int:
        """The length of an average period."""
        return self.size * MONTH if self.in_months else self.size

    def containing(self, stamps: np.ndarray) -> np.ndarray:
        """The number of each stamp's period."""
        units = stamps.view("M8[us]").astype("M8[M]").view(np.int64) if self.in_months else stamps
        return (units - self.origin) // self.size

    def labels(self, numbers: np.ndarray) -> np.ndarray:
        units = self.origin + (numbers + self.ends_label) * self.size
        starts = units.view("M8[M]").astype("M8[us]").view(np.int64) if self.in_months else units
        return starts - DAY * self.ends_label
