"""Regular spacings, and which one fits a set of stamps. All times are int64 microseconds since 1970."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from pandas import offsets
from pandas.tseries.frequencies import to_offset

from lcx.core.errors import UserError

DAY = 86_400 * 10**6
STRAY_COST = 3  # in gaps: a stamp off the grid says more against a spacing than a missing one
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_WEEKDAYS = ("THU", "FRI", "SAT", "SUN", "MON", "TUE", "WED")  # from 1 January 1970


@dataclass(frozen=True)
class Grid:
    """Every `stride`-th tick of a calendar, or of the microsecond clock. Each series has its own phase."""

    alias: str
    stride: int
    ticks: np.ndarray | None = None

    @property
    def is_subdaily(self) -> bool:
        return self.ticks is None and self.stride < DAY

    def locate(self, stamps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The tick of each stamp, and whether the stamp is on the grid."""
        if self.ticks is None:
            ticks = stamps
            is_exact = np.ones(len(stamps), bool)
        else:
            ticks = np.searchsorted(self.ticks, stamps).clip(max=len(self.ticks) - 1)
            is_exact = self.ticks[ticks] == stamps
        phases = ticks % self.stride
        return ticks, is_exact & (phases == _commonest(phases[is_exact])[0]) if is_exact.any() else is_exact

    def last_tick(self, stamp: int) -> int:
        """The last tick that is not after `stamp`."""
        return stamp if self.ticks is None else int(np.searchsorted(self.ticks, stamp, "right")) - 1

    def between(self, first_tick: int, last_tick: int) -> np.ndarray:
        ticks = np.arange(first_tick, last_tick + 1, self.stride)
        return ticks if self.ticks is None else self.ticks[ticks]

    def misfit(self, stamps: np.ndarray) -> tuple[int, int]:
        """How many of some distinct stamps are off the grid, and how many steps between them have none."""
        ticks, is_on = self.locate(stamps)
        hits = int(is_on.sum())
        return len(stamps) - hits, int(np.ptp(ticks[is_on])) // self.stride + 1 - hits if hits else 0

    def cost(self, stamps: np.ndarray) -> int:
        """The misfit without the widest gap, lest one mistyped year favour the coarsest spacing."""
        ticks, is_on = self.locate(stamps)
        gaps = np.diff(ticks[is_on]) // self.stride - 1
        widest = int(gaps.max(initial=0))
        return STRAY_COST * int((~is_on).sum()) + int(gaps.sum()) - widest + min(widest, STRAY_COST - 1)


def as_index(stamps: np.ndarray) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(stamps.view("M8[us]"))


def fixed_step(offset: offsets.BaseOffset) -> int:
    """Microseconds in a step, or 0 if steps differ in length."""
    if isinstance(offset, offsets.Week):
        return offset.n * 7 * DAY
    return offset.nanos // 1000 if isinstance(offset, offsets.Tick | offsets.Day) else 0


def months_per_step(offset: offsets.BaseOffset) -> int:
    """0 if a step is not a number of months."""
    unit = offset.rule_code.partition("-")[0].removeprefix("B")
    return offset.n * {"MS": 1, "ME": 1, "QS": 3, "QE": 3, "YS": 12, "YE": 12}.get(unit, 0)


def parse_frequency(alias: str) -> offsets.BaseOffset:
    try:
        offset = to_offset(alias)
        if offset.n > 0 and (fixed_step(offset) or months_per_step(offset) or offset.freqstr in ("B", "SMS-15")):
            return offset
    except (ValueError, OverflowError):
        pass
    raise UserError(f"data.frequency={alias} is not a spacing that lcx reads. Examples: 15min, h, D, B, W, MS, QS, YS.")


def best_grid(stamps: np.ndarray, span: tuple[int, int], frequency: offsets.BaseOffset | None) -> Grid:
    """The grid over `span` that best fits some distinct, ascending stamps."""
    candidates = _Candidates(stamps, span)
    grids = candidates.inferred() if frequency is None else candidates.named(frequency)
    return min(grids, key=lambda grid: grid.cost(stamps))


def _commonest(values: np.ndarray) -> list[int]:
    distinct, counts = np.unique(values, return_counts=True)
    return distinct[np.argsort(-counts, kind="stable")[:3]].tolist()


class _Candidates:
    """The grids worth trying on some stamps, the most natural first."""

    def __init__(self, stamps: np.ndarray, span: tuple[int, int]) -> None:
        self.stamps = stamps
        self.time_of_day = _commonest(stamps % DAY)[0]
        first, last = np.array(span).view("M8[us]").astype("M8[M]")
        self.month_starts = np.arange(first, last + 2).astype("M8[D]")

    def inferred(self) -> Iterator[Grid]:
        for step in _commonest(np.diff(self.stamps)):
            if step >= 27 * DAY:
                yield from self._monthly(round(step / (30.44 * DAY)))
            yield self._fixed(step)
            if step == DAY:
                yield self._business_days()
            if 13 * DAY <= step <= 17 * DAY:
                yield self._half_months()

    def named(self, frequency: offsets.BaseOffset) -> Iterator[Grid]:
        """The alias gives the length of a step. Where in the week or month it falls is read from the stamps."""
        if months := months_per_step(frequency):
            yield from self._monthly(months)
        elif step := fixed_step(frequency):
            yield self._fixed(step)
        else:
            yield self._business_days() if frequency.rule_code == "B" else self._half_months()

    def _on_days(self, alias: str, stride: int, days: np.ndarray) -> Grid:
        return Grid(alias, stride, days.astype("M8[us]").view(np.int64) + self.time_of_day)

    def _fixed(self, step: int) -> Grid:
        if step % (7 * DAY) == 0:
            alias = f"{step // (7 * DAY)}W-{_WEEKDAYS[_commonest(self.stamps // DAY % 7)[0]]}"
        else:
            alias = f"{step // DAY}D" if step % DAY == 0 else to_offset(pd.Timedelta(microseconds=step)).freqstr
        return Grid(to_offset(alias).freqstr, step)

    def _business_days(self) -> Grid:
        days = np.arange(self.month_starts[0], self.month_starts[-1])
        return self._on_days("B", 1, days[np.is_busday(days)])

    def _half_months(self) -> Grid:
        return self._on_days("SMS", 1, np.add.outer(self.month_starts, [0, 14]).ravel())

    def _monthly(self, months: int) -> Iterator[Grid]:
        times = as_index(self.stamps)
        starts = self.month_starts[:-1]
        ends = self.month_starts[1:] - 1
        month = _commonest(times.month.to_numpy())[0] - 1
        for prefix, edge, days in (
            ("", "E", ends),
            ("", "S", np.minimum(starts + _commonest(times.day.to_numpy())[0] - 1, ends)),
            ("B", "E", np.busday_offset(ends, 0, "backward")),
            ("B", "S", np.busday_offset(starts, 0, "forward")),
        ):
            if months % 12 == 0:
                alias = f"{months // 12}{prefix}Y{edge}-{_MONTHS[month]}"
            elif months == 3:
                alias = f"{prefix}Q{edge}-{_MONTHS[month % 3 + 9 * (edge == 'E')]}"
            else:
                alias = f"{months}{prefix}M{edge}"
            yield self._on_days(to_offset(alias).freqstr, months, days)
