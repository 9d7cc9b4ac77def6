"""A table once it has been read."""

from dataclasses import dataclass, field
from datetime import tzinfo

import numpy as np
import pandas as pd
from pandas import offsets
from pandas.tseries.frequencies import to_offset

from lcx.data.table.grid import DAY, fixed_step, months_per_step
from lcx.data.table.options import Role, as_list
from lcx.data.table.steps import step_numbers


@dataclass(frozen=True)
class Covariate:
    """A column that helps to forecast, and is not forecast itself."""

    name: str
    role: Role
    categories: list[str] | None = None  # sorted; the column then holds indices into them


@dataclass(frozen=True)
class Series:
    name: str  # "" in a wide table, and the ids joined by "/" where there are several
    times: pd.DatetimeIndex  # ascending and regular
    values: np.ndarray  # float64 [time, column], NaN where missing
    covariates: np.ndarray | None = None  # float64 [time, covariate], NaN where missing; None if the table has none
    ids: tuple[str, ...] = ()  # one for each id column


@dataclass(frozen=True)
class SeriesTable:
    time_column: str
    id_column: str | list[str] | None  # a list only if there are several
    columns: list[str]
    frequency: str
    series: list[Series]
    local_clock: bool = False  # steps keep their time of day when the clocks change
    dayfirst: bool | None = None  # how its dates were read, where that mattered
    covariates: list[Covariate] = field(default_factory=list)
    unused: dict[str, str] = field(default_factory=dict)  # the other columns, each with the reason
    is_numbered: bool = False  # the time axis holds step numbers, for which `times` are stand-ins

    @property
    def id_columns(self) -> list[str]:
        return as_list(self.id_column)

    def as_written(self, times: pd.DatetimeIndex) -> pd.Index:
        """Stamps as the user knows them, which is as step numbers in a numbered table."""
        return step_numbers(times) if self.is_numbered else times

    def future(self, series: Series, steps: int) -> pd.DatetimeIndex:
        """The stamps that follow the last one of `series`."""
        offset = to_offset(self.frequency)
        times = series.times.tz_localize(None) if self.local_clock else series.times
        last = times[-1]
        ahead = range(1, steps + 1)
        stamps: pd.DatetimeIndex | list[pd.Timestamp]
        if step := fixed_step(offset):
            stamps = last + pd.to_timedelta(np.array(ahead) * step, unit="us")
        elif isinstance(offset, offsets.MonthBegin | offsets.QuarterBegin | offsets.YearBegin):
            day = int(times.day.max())  # the last stamp alone may be a 30th that February cut short
            stamps = [last + pd.DateOffset(months=k * months_per_step(offset), day=day) for k in ahead]
        else:
            stamps = [last + k * offset for k in ahead]
        future = pd.DatetimeIndex(stamps, dtype=times.dtype)
        return on_local_clock(future, series.times.tz) if self.local_clock else future

    @property
    def season(self) -> int:
        """Steps in the natural cycle: a day, a week or a year. 1 if the step fits none."""
        if self.is_numbered:
            return 1
        offset = to_offset(self.frequency)
        if months := months_per_step(offset):
            return 12 // months if 12 % months == 0 else 1
        if step := fixed_step(offset):
            return {DAY: 7, 7 * DAY: 52}.get(step, DAY // step if DAY % step == 0 else 1)
        return {"B": 5, "SMS-15": 24}.get(offset.freqstr, 1)


def on_local_clock(times: pd.DatetimeIndex, zone: tzinfo | None) -> pd.DatetimeIndex:
    """Attaches `zone` to a regular grid, some of whose steps a clock change may skip or repeat."""
    return times.tz_localize(zone, ambiguous=np.ones(len(times), bool), nonexistent="shift_forward")
