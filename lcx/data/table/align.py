"""Lays each series' rows on the table's grid, and reports the rows that do not fit."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from lcx.data.table.dates import NAT
from lcx.data.table.faults import MISSING_REMEDY, Faults
from lcx.data.table.grid import DAY, Grid, as_index
from lcx.data.table.options import TableFormat, as_list
from lcx.data.table.rows import Rows
from lcx.data.table.steps import STEP

MAX_STEPS_PER_ROW = 100
MAX_STRAYS = 3
ZONE_HINT = " If the clocks changed, name the zone, such as data.timezone=Europe/Berlin."


class Aligned(NamedTuple):
    stamps: np.ndarray
    values: np.ndarray  # [time, target]
    covariates: np.ndarray  # [time, covariate]


@dataclass(frozen=True)
class Aligner:
    grid: Grid
    table: Rows
    stamps: np.ndarray  # of each row, on the grid's clock
    options: TableFormat
    faults: Faults

    @property
    def is_naive(self) -> bool:
        return self.table.stamps.zone is None

    @property
    def spacing(self) -> str:
        return str(self.grid.stride // STEP) if self.table.is_numbered else self.grid.alias

    @cached_property
    def most_rows(self) -> int:
        return len(self.table.longest)

    @cached_property
    def beginning(self) -> int:
        """The table's first stamp."""
        return int(self.stamps.min(where=self.table.is_placed, initial=np.iinfo(np.int64).max))

    @cached_property
    def present(self) -> int:
        """The table's last stamp with a target value."""
        return int(self.stamps.max(where=self.table.is_placed & self.table.has_target, initial=NAT))

    def align(self, rows: np.ndarray) -> Aligned | None:
        """The series in `rows` on the grid, or None after a fault that leaves none."""
        rows = rows[np.argsort(self.stamps[rows], kind="stable")]
        ticks, is_on = self.grid.locate(self.stamps[rows])
        remedy = f"The spacing is {self.spacing}. Correct them, or name a finer one with data.frequency."
        if not (self.options.resample or self.table.is_numbered):
            remedy += " data.resample aggregates irregular rows."
        if not (self.is_naive or self.options.timezone):  # local midnights, written in UTC
            remedy += ZONE_HINT
        self.report("Stamps off the grid", rows[~is_on], remedy)
        rows = rows[is_on]
        ticks = ticks[is_on]
        if len(rows) == 0:
            return None
        steps = (ticks - ticks[0]) // self.grid.stride
        jumps = np.diff(steps)
        if self.options.duplicates == "error":
            self._report_repeats(rows[1:][jumps == 0])
        if self.report_outlier(rows, jumps):
            return None
        with_target = np.flatnonzero(self.table.has_target[rows])
        past_jumps = jumps[: with_target.max(initial=0)]
        if self.options.missing == "error" and len(after := rows[1 + np.flatnonzero(past_jumps > 1)]):
            remedy = f"The spacing is {self.spacing}, and the gap ends at that row. {MISSING_REMEDY}"
            self.report("Missing steps", after, remedy + self._zone_hint(after), int((past_jumps - 1).clip(0).sum()))
        has_zeros = self.options.missing == "zero" and len(with_target) > 0
        last_tick = max(ticks[-1], self.grid.last_tick(self.present)) if has_zeros else ticks[-1]
        stamps = self.grid.between(ticks[0], last_tick)
        values = np.full((len(stamps), self.table.values.shape[1]), np.nan)
        covariates = np.full((len(stamps), len(self.table.covariates)), np.nan)
        if jumps.all():
            values[steps] = self.table.values[rows]
            covariates[steps] = self.table.covariate_values[rows]
        elif self.options.duplicates in ("mean", "sum"):
            groups = pd.DataFrame(self.table.values[rows]).groupby(steps)
            values[np.unique(steps)] = groups.sum(min_count=1) if self.options.duplicates == "sum" else groups.mean()
            groups = pd.DataFrame(self.table.covariate_values[rows]).groupby(steps)
            is_number = [each.categories is None for each in self.table.covariates]
            covariates[np.unique(steps)] = np.where(is_number, groups.mean(), groups.last())
        else:
            is_kept = ~pd.Index(steps).duplicated("last" if self.options.duplicates == "last" else "first")
            values[steps[is_kept]] = self.table.values[rows[is_kept]]
            covariates[steps[is_kept]] = self.table.covariate_values[rows[is_kept]]
        if has_zeros:
            np.nan_to_num(values[steps[with_target[0]] : stamps.searchsorted(self.present, "right")], copy=False)
        return Aligned(stamps, values, covariates)

    def report(self, kind: str, rows: np.ndarray, remedy: str, count: int = 0) -> None:
        if len(rows):
            first = int(rows.min())
            self.faults.add(kind, count or len(rows), first, self.table.time.name, self.table.time[first], remedy)

    def _report_repeats(self, repeats: np.ndarray) -> None:
        remedy = "Set data.duplicates=first, last, mean or sum."
        if self.options.id_column is None and 4 * len(repeats) >= self.most_rows:  # too many to be slips
            remedy = f"If a column names the series, give it as data.id_column. If none does: {remedy}"
        elif self.options.id_column is None:
            remedy += " If a column names the series, give it as data.id_column."
        else:
            ids = ", ".join(map(repr, as_list(self.options.id_column)))
            remedy = (
                f"If it takes more than {ids} to name a series, list the columns in data.id_column. If not: {remedy}"
            )
        self.report("Repeated stamps", repeats, remedy + self._zone_hint(repeats))

    def report_outlier(self, rows: np.ndarray, jumps: np.ndarray) -> bool:
        """Whether the widest gap looks like a mistyped year, or would make a grid far larger than the data."""
        if jumps.sum() < 2 * self.most_rows:  # a sparse series may be as long as the table's dense ones
            return False
        cut = int(jumps.argmax()) + 1
        few, many = sorted((rows[:cut], rows[cut:]), key=len)
        gap = self.stamps[rows[cut]] - self.stamps[rows[cut - 1]]
        is_isolated = len(few) <= MAX_STRAYS < len(many) and gap > max(180 * DAY, int(np.ptp(self.stamps[many])))
        if is_isolated or jumps.sum() > MAX_STEPS_PER_ROW * len(rows):
            remedy = (
                f"It is {jumps.max():,} steps of {self.spacing} from the next stamp of a series of {len(rows):,} "
                "rows. Correct the date or data.frequency, or delete the rows beyond the gap."
            )
            nearest = rows[cut - 1 : cut] if few[0] == rows[0] else rows[cut : cut + 1]
            self.report("Stamps far from the rest", nearest, remedy, len(few))
            return True
        return False

    def _zone_hint(self, rows: np.ndarray) -> str:
        """Offers data.timezone if some of `rows` fall at night in a month when clocks change."""
        if len(rows) == 0 or self.table.is_numbered or not (self.is_naive and self.grid.is_subdaily):
            return ""
        times = as_index(self.stamps[rows])
        is_likely = (times.month.isin([3, 4, 9, 10, 11]) & times.hour.isin([23, 0, 1, 2, 3, 4])).any()
        return ZONE_HINT if is_likely else ""
