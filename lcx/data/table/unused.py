"""Why a column that the user did not name is no target: it labels rows, counts them, or restates the stamp."""

import re
from functools import cached_property

import numpy as np
import pyarrow as pa

from lcx.core.errors import UserError
from lcx.data.table.cells import Coded
from lcx.data.table.dates import EXCEL_1970
from lcx.data.table.faults import override
from lcx.data.table.grid import DAY, as_index
from lcx.data.table.long import ID_NAME, is_constant_within, series_codes
from lcx.data.table.numbers import holds_text, holds_words
from lcx.data.table.options import TableFormat

EMPTY = "is empty"
NOT_NAMED = "is not named in data.targets"
COMPLETES_STAMP = "completes the stamp"
RESTATES_STAMP = "restates the stamp"
COUNTER = "counts the rows"
IDENTIFIER = "is an id"
CONSTANT = "is constant within each series"

MIN_ROWS = 20  # fewer values can look like a counter or a calendar by chance
MIN_DAYS = 28
SAMPLE_ROWS = 5000
_COUNTER_NAME = re.compile(r"(?i)id|index|idx|level_0|(row|record|line)([ _]?(no|num|number))?|no\.?|nr\.?|#")
_CALENDAR_NAME = re.compile(
    r"(?i)(year|quarter|month|week|day|weekday|hour|minute)([ _]?(name|of[ _]?(year|month|week|day)))?|dow"
)


def unused_labels(
    columns: dict[str, pa.ChunkedArray], samples: dict[str, pa.Array], ids: list[Coded], options: TableFormat
) -> dict[str, str]:
    """The reasons that need no cell parsed. A column of other words stays a target, so that it is reported."""
    reasons = {}
    for name, column in columns.items():
        # A bare ID may be Idaho or Indonesia, so its values decide.
        is_id = bool(ID_NAME.fullmatch(name)) and name != "ID"
        if holds_words(samples[name]) and holds_text(column):
            if _CALENDAR_NAME.fullmatch(name):
                reasons[name] = RESTATES_STAMP
            elif is_id or name == "ID":
                reasons[name] = IDENTIFIER
            elif is_constant_within(series_codes(ids, len(column)), Coded.of(name, column)):
                reasons[name] = CONSTANT
        elif is_id and all(re.fullmatch(r"\d+([.,]0+)?", cell) for cell in samples[name].to_pylist()):
            reasons[name] = IDENTIFIER
        if reasons.get(name) == IDENTIFIER and (options.resample or options.duplicates != "error"):
            _require_no_series(Coded.of(name, column), ids, options)
    return reasons


def _require_no_series(column: Coded, ids: list[Coded], options: TableFormat) -> None:
    """Rows are about to be merged, which must not happen unasked across what may be series."""
    rows = len(column.codes)
    if options.id_column is not None or 2 * len(column.distinct) > rows:
        return
    if not is_constant_within(series_codes(ids, rows), column):
        as_id = override("id_column", [*(each.name for each in ids), column.name])
        raise UserError(
            f"{column.name!r} may name series whose rows would be merged. "
            f"Set {as_id} if it does, or list the value columns in data.targets."
        )


def unused_numbers(
    names: list[str], values: np.ndarray, wall: np.ndarray, series: list[np.ndarray], is_numbered: bool
) -> dict[str, str]:
    """The reasons that the values show. If every column has one, only those whose names agree are given.

    Args:
        names: Of the columns.
        values: [row, column].
        wall: The local time of each row.
        series: The rows of each series.
        is_numbered: Whether the stamps stand for step numbers, and so have no calendar.
    """
    if len(names) < 2 or not series:
        return {}
    evidence = _Evidence(wall, series, is_numbered)
    found = {name: evidence.reason(name, column) for name, column in zip(names, values.T, strict=True)}
    reasons = {name: reason for name, reason in found.items() if reason}
    if len(reasons) == len(names):
        reasons = {n: r for n, r in reasons.items() if _COUNTER_NAME.fullmatch(n) or _CALENDAR_NAME.fullmatch(n)}
    return reasons if len(reasons) < len(names) else {}


class _Evidence:
    """Judges a column by the longest series, so that a plain measurement costs next to nothing."""

    def __init__(self, wall: np.ndarray, series: list[np.ndarray], is_numbered: bool) -> None:
        self.series = series
        self.is_numbered = is_numbered
        longest = max(series, key=len)
        self.longest = longest[np.argsort(wall[longest], kind="stable")]
        picks = np.random.default_rng(0).choice(len(longest), min(len(longest), SAMPLE_ROWS), replace=False)
        self.sample = self.longest[np.sort(picks)]
        self.wall = wall[self.sample]

    def reason(self, name: str, column: np.ndarray) -> str | None:
        sample = column[self.sample]
        is_filled = ~np.isnan(sample)
        sample = sample[is_filled]
        if len(sample) == 0:
            return None
        if not np.ptp(sample) and self._is_static(column):
            return CONSTANT
        if (sample != sample.round()).any():
            return None
        if _CALENDAR_NAME.fullmatch(name):
            return RESTATES_STAMP
        steps = np.diff(sample)
        if _COUNTER_NAME.fullmatch(name) and ((steps >= 0).all() or (steps <= 0).all()):
            return COUNTER if steps.any() else IDENTIFIER
        if len(sample) < MIN_ROWS or not steps.any():
            return None
        if not self.is_numbered and self._is_calendar(sample, is_filled):
            return RESTATES_STAMP
        if len(np.unique(sample)) == len(sample) and (_counts(column[self.longest]) or _counts(column)):
            return COUNTER
        return None

    def _is_static(self, column: np.ndarray) -> bool:
        """Whether the column tells series apart and never changes within one, as a shop's floor area does."""
        if len(self.longest) < MIN_ROWS or len(self.series) < 2 or not np.nanmax(column) > np.nanmin(column):
            return False
        return not any(np.fmax.reduce(column[rows]) > np.fmin.reduce(column[rows]) for rows in self.series)

    def _is_calendar(self, sample: np.ndarray, is_filled: np.ndarray) -> bool:
        shifts = self._fields[:, is_filled] - sample
        if ((np.ptp(shifts, axis=1) == 0) & (np.abs(shifts[:, 0]) <= 1)).any():  # some count from 0, some from 1
            return True
        # Weekdays are numbered in many ways, and also come as flags for one day or the weekend.
        days = self.wall[is_filled] // DAY
        if sample.min() < 0 or sample.max() > 7 or len(np.unique(days)) < MIN_DAYS:
            return False
        by_weekday = np.zeros(7)
        by_weekday[days % 7] = sample
        is_coding = sample.max() == 1 or len(np.unique(sample)) == len(np.unique(days % 7))
        return bool(is_coding and (by_weekday[days % 7] == sample).all())

    @cached_property
    def _fields(self) -> np.ndarray:
        """The calendar fields of the stamps, [field, sampled row]."""
        times = as_index(self.wall)
        year, month, day = (np.asarray(each, np.int64) for each in (times.year, times.month, times.day))
        fields = [
            year,
            times.quarter,
            month,
            times.isocalendar().week,
            day,
            times.day_of_year,
            times.hour,
            times.minute,
        ]
        fields += [100 * year + month, 10_000 * year + 100 * month + day]
        fields += [self.wall // 10**6, self.wall // 1000, self.wall // DAY + EXCEL_1970]
        return np.array([np.asarray(field, float) for field in fields])


def _counts(numbers: np.ndarray) -> bool:
    """Whether the numbers are distinct and nearly consecutive, in any order. Some rows may have been deleted."""
    numbers = numbers[~np.isnan(numbers)]
    return bool(np.ptp(numbers) < 1.25 * len(numbers) and np.bincount((numbers - numbers.min()).astype(int)).max() == 1)
