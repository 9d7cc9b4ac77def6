"""Aggregates each series' rows into the periods of data.resample. Only whole periods get a value."""

from dataclasses import replace

import numpy as np
import pandas as pd

from lcx.core.errors import UserError
from lcx.data.table.align import Aligned, Aligner
from lcx.data.table.faults import MISSING_REMEDY, Faults
from lcx.data.table.grid import Grid
from lcx.data.table.jitter import HOUR
from lcx.data.table.options import TableFormat
from lcx.data.table.periods import Periods
from lcx.data.table.rows import Rows
from lcx.data.table.spacing import Spacing

MAX_STRAYS = 0.01  # the share of stamps off the grid up to which a table to be summed counts as regular
MAX_EVENT_GAP = 0.1  # of a period, between its edge and the nearest irregular stamp


class Resampler:
    """Takes the place of an `Aligner`.

    Regular readings are first laid on their own grid, so that a gap cannot shrink a sum unnoticed. The rows of an
    irregular table, such as a log of sales, are taken as they come.
    """

    def __init__(self, periods: Periods, spacing: Spacing, table: Rows, options: TableFormat, faults: Faults) -> None:
        self.periods = periods
        self.grid = spacing.grid
        self.table = table
        self.options = options
        self.has_zeros = options.missing == "zero"

        distinct = np.unique(spacing.stamps[table.longest])
        self.typical_gap = int(np.median(np.diff(distinct))) if len(distinct) > 1 else 0
        self.is_regular = self._is_regular(spacing, distinct)
        if self.is_regular and self._step(distinct) > 1.2 * periods.length:
            raise UserError(f"data.resample={options.resample} is finer than the table's spacing of {self.grid.alias}.")

        # Days and longer periods are those of the local calendar. Hours stay elapsed ones when the clocks change.
        source_is_local = spacing.local_clock and self.is_regular
        self.local_clock = table.stamps.zone is not None and (source_is_local or periods.length > HOUR)
        self.source_is_utc = table.stamps.zone is not None and not source_is_local
        if self.source_is_utc and not self.local_clock:
            row = table.longest[0]
            offset = int(table.stamps.wall[row] - table.stamps.instants[row])
            self.periods = replace(periods, origin=-offset % periods.size)

        if self.is_regular:
            allows_gaps = options.missing == "error" and options.aggregate != "sum"
            options = replace(options, missing="mask") if allows_gaps else options
            self.source = Aligner(spacing.grid, table, spacing.stamps, options, faults)
        else:
            self.source = Aligner(Grid(periods.alias, periods.length), table, table.stamps.instants, options, faults)

    def align(self, rows: np.ndarray) -> Aligned | None:
        """The series in `rows` by period, or None after a fault that leaves none."""
        rows = rows[np.argsort(self.source.stamps[rows], kind="stable")]
        source = self.source.align(rows) if self.is_regular else self._events(rows)
        if source is None:
            return None
        numbers = self._containing(source.stamps, rows)
        starts, ends = self._whole_periods(source, rows)
        known_until = int(self._containing(self._neighbours(source.stamps[-1:], 1), rows)[0])
        has_whole = starts < ends
        first = int(starts[has_whole].min(initial=numbers[-1]))
        end = int(ends[has_whole].max(initial=first + 1))
        has_future = np.isnan(source.values[-1]).all() and has_whole.any()
        kept = np.arange(first, max(end, min(known_until, numbers[-1] + 1)) if has_future else end)

        is_whole = (starts <= kept[:, None]) & (kept[:, None] < ends)
        values = np.where(is_whole, self._aggregate(source.values, numbers, kept), np.nan)
        if self.has_zeros:
            values[is_whole & np.isnan(values)] = 0
        elif self.options.missing == "error":
            is_empty = is_whole.any(axis=1) & ~np.isin(kept, self._containing(self.source.stamps[rows], rows))
            self._report_empty(kept[is_empty], rows)
        covariates = self._covariates(source.covariates, numbers, kept)
        covariates[end - first :, [each.role == "observed" for each in self.table.covariates]] = np.nan
        return Aligned(self.periods.labels(kept), values, covariates)

    def _is_regular(self, spacing: Spacing, distinct: np.ndarray) -> bool:
        members = self.table.members.values()
        strays = sum(np.count_nonzero(~self.grid.locate(spacing.stamps[rows])[1]) for rows in members)
        allowed = MAX_STRAYS * sum(map(len, members)) if self.options.aggregate == "sum" else 0
        is_dense = self.grid.misfit(distinct)[1] <= len(distinct)
        return bool(strays <= allowed and (is_dense or not self.grid.is_subdaily))

    def _step(self, distinct: np.ndarray) -> int:
        """The length of the grid's shortest step among the first few."""
        return int((self._neighbours(distinct[:10], 1) - distinct[:10]).min())

    def _events(self, rows: np.ndarray) -> Aligned | None:
        stamps = self.source.stamps[rows]
        if self.source.report_outlier(rows, np.diff(stamps // self.periods.length)):
            return None
        return Aligned(stamps, self.table.values[rows], self.table.covariate_values[rows])

    def _containing(self, stamps: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The period of each stamp. One in UTC takes the offset of the last of `rows` that is not after it."""
        if self.source_is_utc and self.local_clock:
            nearest = rows[(np.searchsorted(self.source.stamps[rows], stamps, "right") - 1).clip(0)]
            stamps = stamps + self.table.stamps.wall[nearest] - self.table.stamps.instants[nearest]
        return self.periods.containing(stamps)

    def _neighbours(self, stamps: np.ndarray, direction: int) -> np.ndarray:
        """When the reading after each stamp is due, or with direction -1 the one before it."""
        if not self.is_regular:
            return stamps + direction * min(self.typical_gap, round(MAX_EVENT_GAP * self.periods.length))
        if self.grid.ticks is None:
            return stamps + direction * self.grid.stride
        ticks = np.searchsorted(self.grid.ticks, stamps) + direction * self.grid.stride
        return self.grid.ticks.take(ticks, mode="clip")

    def _whole_periods(self, source: Aligned, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each target, its first whole period and the one after its last.

        The period at an end is partial if one more reading would still fall into it.
        """
        is_filled = ~np.isnan(source.values)
        firsts = source.stamps[is_filled.argmax(axis=0)]
        lasts = source.stamps[-1 - is_filled[::-1].argmax(axis=0)]
        before = self._neighbours(firsts, -1)
        if self.has_zeros and not self.is_regular:  # the log was being kept, and no row means no sale
            before = np.full_like(firsts, self._neighbours(np.array([self.source.beginning]), -1)[0])
            lasts = np.full_like(lasts, self.source.present)
        starts = np.maximum(self._containing(before, rows) + 1, self._containing(firsts, rows))
        ends = np.minimum(self._containing(self._neighbours(lasts, 1), rows), self._containing(lasts, rows) + 1)
        return starts, np.where(is_filled.any(axis=0), ends, starts)

    def _aggregate(self, values: np.ndarray, numbers: np.ndarray, kept: np.ndarray) -> np.ndarray:
        groups = pd.DataFrame(values, copy=False).groupby(numbers)
        if self.options.aggregate == "sum":
            by_period = groups.sum(skipna=self.has_zeros)
        else:
            by_period = groups.agg(self.options.aggregate)
        return by_period.reindex(kept).to_numpy()

    def _covariates(self, covariates: np.ndarray, numbers: np.ndarray, kept: np.ndarray) -> np.ndarray:
        """The mean of each number, and the last of each category."""
        if not self.table.covariates:
            return np.empty((len(kept), 0))
        groups = pd.DataFrame(covariates).groupby(numbers)
        is_number = [each.categories is None for each in self.table.covariates]
        return np.where(is_number, groups.mean().reindex(kept), groups.last().reindex(kept))

    def _report_empty(self, empty: np.ndarray, rows: np.ndarray) -> None:
        if len(empty) and not (self.is_regular and self.options.aggregate == "sum"):  # the gaps were reported then
            after = rows[self._containing(self.source.stamps[rows], rows) > empty[0]][:1]
            remedy = f"The period is {self.periods.alias}, and the gap ends at that row. {MISSING_REMEDY}"
            self.source.report("Periods with no rows", after, remedy, len(empty))
