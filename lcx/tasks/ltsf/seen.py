"""Recognising, in any table, the stretches of series that a run has used.

A record holds, for each channel of each series, the period that was used and hashes of the shape of its values at
regular moments, called landmarks. A channel of another table is the same one if it has the same shapes at those
moments. So names, the other columns, the table's extent, the units and a little rounding do not matter. Nor does the
time zone, since shifts of up to 14 hours are tried too. Where no landmark can be compared, the name decides.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from lcx.core.seeds import derive_seed
from lcx.data.marks import Record
from lcx.data.table import SeriesTable
from lcx.tasks.ltsf.labels import label
from lcx.tasks.ltsf.splits import clock

CHANGES = 16  # from one row to the next, in a landmark
LEVELS = 31.37  # to which they are rounded; not whole, so that counts do not fall on a border
MIN_STRIDE = 8  # rows between landmarks
MAX_LANDMARKS = 2**16  # in a record, beyond which they are spread more thinly
MAX_ALIKE = 8  # landmarks with one shape at one moment; sparse counts have thousands
ROWS_BEFORE = 64  # a split's first row, from which landmarks are taken, so that a short split has some
# Two channels are one if enough of their comparable landmarks agree. Sparse counts agree by chance, so where their
# names differ, the agreeing landmarks must also hold many changes other than 0.
MIN_SHARE = 0.25
MANY_CHANGES = 64
LARGE_SHARE = 0.75
MIN_CHANGES = 12
ZONE_SHIFTS = np.arange(-28, 29) * 1_800_000_000  # half hours, in microseconds
WEIGHTS = np.array([derive_seed(0, "landmark", place) for place in range(CHANGES)], np.uint64)


class Grid(NamedTuple):
    """The moments of the landmarks. Tick n is at `origin + n * spacing`, in microseconds."""

    origin: int
    spacing: int


class Stretch(NamedTuple):
    """Rows of one channel of one series."""

    series: int
    channel: int
    rows: slice


def mark_rows(table: SeriesTable, first: np.ndarray, end: np.ndarray) -> Record:
    """The record of rows [first, end) of each series."""
    stamps = [clock(series.times) for series in table.series]
    width = len(table.columns)
    steps = _steps(stamps)
    used = np.flatnonzero(end > first)
    reach = np.maximum(0, first - ROWS_BEFORE)
    # Moments lie halfway between stamps, so that a month's first and last day can stand for each other.
    margin = int(steps.min()) // 2
    starts = np.array([stamps[index][first[index]] - margin for index in used], np.int64)
    stops = np.array([stamps[index][end[index] - 1] + margin for index in used], np.int64)

    stride = max(MIN_STRIDE, math.ceil((end - reach)[used].sum() * width / MAX_LANDMARKS))
    grid = Grid(min(int(each[0]) for each in stamps) - margin, stride * int(steps.mean()))
    places = {}
    for index in used.tolist():
        ticks, rows = _ticks_within(grid, stamps[index])
        fits = (rows >= reach[index]) & (rows + CHANGES < end[index])
        places[index] = ticks[fits], rows[fits]
    landmarks = _landmarks(table, places).groupby(["tick", "shape"]).head(MAX_ALIKE).sort_values(["channel", "tick"])

    channels = (used[:, None] * width + np.arange(width)).ravel()
    return {
        "grid": np.array(grid),
        "names": _name_hashes(table)[channels],
        "starts": starts.repeat(width),
        "stops": stops.repeat(width),
        "channel": channels.searchsorted(landmarks["channel"].to_numpy()),
        "tick": landmarks["tick"].to_numpy(),
        "shape": landmarks["shape"].to_numpy(),
    }


def mark_all_before(moment: int) -> Record:
    """A record that covers every series up to a `clock` time."""
    return {"before": np.array([moment])}


def find_rows(table: SeriesTable, record: Record) -> Iterator[Stretch]:
    """The stretches of `table` that a record covers."""
    stamps = [clock(series.times) for series in table.series]
    width = len(table.columns)
    if "before" in record:
        for index, channel in np.ndindex(len(stamps), width):
            yield Stretch(index, channel, slice(0, int(stamps[index].searchsorted(record["before"][0]))))
        return
    for own, saved, shift in _Matcher(table, stamps, record).matches():
        index, channel = divmod(own, width)
        period = record["starts"][saved], record["stops"][saved]
        first, end = stamps[index].searchsorted(period).tolist()
        # A period that begins before the series does has no first row to shift.
        yield Stretch(index, channel, slice(first and max(0, first + shift), max(0, end + shift)))


class _Matcher:
    """Pairs the channels of a table with those of a record. A table's channel is numbered series * width + column."""

    def __init__(self, table: SeriesTable, stamps: list[np.ndarray], record: Record) -> None:
        self.table = table
        self.record = record
        self.width = len(table.columns)
        self.step = int(_steps(stamps).min())
        saved = pd.DataFrame({"saved": record["channel"], "tick": record["tick"], "shape": record["shape"]})
        known_ticks = np.unique(record["tick"])
        self.places = {}
        for index, each in enumerate(stamps):
            ticks, rows = _ticks_within(Grid(*record["grid"].tolist()), each)
            is_known = np.isin(ticks, known_ticks)
            self.places[index] = ticks[is_known], rows[is_known]

        # A table with far more series than the record is compared at fewer ticks.
        count = sum(len(ticks) for ticks, _ in self.places.values()) * self.width
        if (thinning := count // (2 * MAX_LANDMARKS)) > 1:
            saved = saved[saved["tick"] % thinning == 0]
            for index, (ticks, rows) in self.places.items():
                self.places[index] = ticks[ticks % thinning == 0], rows[ticks % thinning == 0]
        self.saved = saved

    def matches(self) -> list[tuple[int, int, int]]:
        """(the table's channel, the record's, the rows by which the table's values come later)."""
        pairs = self._pairs(0, list(self.places))
        found = [(own, saved, 0) for own, saved in pairs]
        # A channel that is found in place is not shifted, or a lagged copy of a column would pass for that column.
        is_open = np.ones((len(self.places), self.width), bool)
        is_open.flat[[own for own, _ in pairs]] = False
        series = [index for index, (ticks, _) in self.places.items() if len(ticks) and is_open[index].any()]
        shifts = {*np.round(ZONE_SHIFTS / self.step).astype(int).tolist(), -1, 1} - {0}
        for shift in sorted(shifts) if series else ():
            found += [(own, saved, shift) for own, saved in self._pairs(shift, series) if is_open.flat[own]]
        return found

    def _pairs(self, shift: int, series: list[int]) -> list[tuple[int, int]]:
        """The channels of these series that equal one of the record's, `shift` rows later."""
        places = {}
        tick_range = np.zeros((len(self.places), 2), np.int64)  # [first, end) of each series
        for index in series:
            ticks, rows = self.places[index]
            fits = (rows + shift >= 0) & (rows + shift + CHANGES < len(self.table.series[index].times))
            places[index] = ticks[fits], rows[fits] + shift
            if fits.any():
                tick_range[index] = ticks[fits][0], ticks[fits][-1] + 1

        alike = _landmarks(self.table, places).merge(self.saved, on=["tick", "shape"])
        if shift and alike.empty:  # as at most shifts, and pandas is slow to group even no rows
            return []
        pairs = alike.groupby(["channel", "saved"], as_index=False).agg(
            agreeing=("tick", "size"), changes=("changes", "sum")
        )
        pairs["same_name"] = False
        if shift == 0:
            pairs = pd.concat([pairs, self._namesakes()]).groupby(["channel", "saved"], as_index=False).max()

        own = pairs["channel"].to_numpy()
        saved = pairs["saved"].to_numpy()
        sorted_keys = (self.saved["saved"].to_numpy() << 32) + self.saved["tick"].to_numpy()
        bounds = sorted_keys.searchsorted((saved[:, None] << 32) + tick_range[own // self.width])
        comparable = bounds[:, 1] - bounds[:, 0]
        agreeing = pairs["agreeing"].to_numpy()
        changes = pairs["changes"].to_numpy()
        is_same = (agreeing >= MIN_SHARE * comparable) & (pairs["same_name"].to_numpy() | (changes >= MANY_CHANGES))
        is_same |= (agreeing >= LARGE_SHARE * comparable) & (changes >= MIN_CHANGES)
        return list(zip(own[is_same].tolist(), saved[is_same].tolist(), strict=True))

    def _namesakes(self) -> pd.DataFrame:
        """The pairs with the same name, in the columns of `_pairs`."""
        own = pd.DataFrame({"name": _name_hashes(self.table)}).reset_index(names="channel")
        saved = pd.DataFrame({"name": self.record["names"]}).reset_index(names="saved")
        return own.merge(saved)[["channel", "saved"]].assign(agreeing=0, changes=0, same_name=True)


def _landmarks(table: SeriesTable, places: dict[int, tuple[np.ndarray, np.ndarray]]) -> pd.DataFrame:
    """A row for each landmark that is no straight line. `places` has each series' ticks, and the rows at them."""
    width = len(table.columns)
    windows = [np.empty((0, CHANGES + 1, width))]
    ticks = [np.empty(0, np.int64)]
    series = [np.empty(0, np.int64)]
    for index, (own_ticks, rows) in places.items():
        windows.append(table.series[index].values[rows[:, None] + np.arange(CHANGES + 1)])
        ticks.append(own_ticks)
        series.append(np.full(len(rows), index))
    values = np.concatenate(windows).transpose(1, 0, 2).reshape(CHANGES + 1, -1)  # [rows, landmarks]

    changes = np.nan_to_num(np.diff(values, axis=0))
    low = changes.min(0)
    spread = np.ptp(changes, axis=0)
    has_shape = spread > 1e-9 * np.fmax.reduce(np.abs(values), axis=0)
    levels = ((changes - low) / np.where(has_shape, spread, 1) * LEVELS + 0.29).astype(np.uint64)
    landmarks = {
        "channel": (np.concatenate(series)[:, None] * width + np.arange(width)).ravel(),
        "tick": np.concatenate(ticks).repeat(width),
        "shape": ((levels * WEIGHTS[:, None]).sum(0) >> np.uint64(32)).astype(np.int64),
        "changes": (changes != 0).sum(0),
    }
    return pd.DataFrame({name: column[has_shape] for name, column in landmarks.items()})


def _ticks_within(grid: Grid, stamps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ticks during a series, and its first row after each."""
    first = max(0, -((grid.origin - stamps[0]) // grid.spacing))
    ticks = np.arange(first, (stamps[-1] - grid.origin) // grid.spacing + 1)
    return ticks, stamps.searchsorted(grid.origin + ticks * grid.spacing)


def _steps(stamps: list[np.ndarray]) -> np.ndarray:
    """The microseconds between the rows of the longest series."""
    steps = np.diff(max(stamps, key=len))
    return steps[steps > 0]  # a grid on the local clock repeats a stamp where an hour is skipped


def _name_hashes(table: SeriesTable) -> np.ndarray:
    channels = np.ndindex(len(table.series), len(table.columns))
    return np.array([derive_seed(0, label(table, *channel)) >> 16 for channel in channels])
