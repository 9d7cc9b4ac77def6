"""Reading a table file as regular series."""

import logging
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.tseries.offsets import BaseOffset

from lcx.core.errors import UserError, some
from lcx.data.table.align import Aligner
from lcx.data.table.faults import Faults
from lcx.data.table.grid import as_index, parse_frequency
from lcx.data.table.header import DatedHeader
from lcx.data.table.ids import series_name
from lcx.data.table.layout import find_layout
from lcx.data.table.melt import melt
from lcx.data.table.options import TableFormat
from lcx.data.table.periods import Periods
from lcx.data.table.resample import Resampler
from lcx.data.table.rows import read_rows
from lcx.data.table.series import Series, SeriesTable, on_local_clock
from lcx.data.table.spacing import find_spacing
from lcx.data.table.stamps import Stamps
from lcx.data.table.steps import NUMBERED_FREQUENCY
from lcx.data.table.unused import COMPLETES_STAMP
from lcx.data.tabular.files import naming_file, open_table
from lcx.data.tabular.limits import MAX_CELLS

log = logging.getLogger(__name__)


def read_table(
    path: Path,
    options: TableFormat,
    *,
    min_rows: int = 2,
    too_few_remedy: str = "",
    categorical: Collection[str] = (),
) -> SeriesTable:
    """Reads a wide or long table, or raises one UserError that lists every kind of fault in it.

    Args:
        path: The file.
        options: What the user said about it.
        min_rows: The steps that the longest series must span. Shorter series are returned beside it.
        too_few_remedy: Ends the message if it does not.
        categorical: Covariates to read as categories even if their cells look like numbers.
    """
    try:
        with naming_file(path):
            return _read(path, options, min_rows, too_few_remedy, categorical)
    finally:
        pa.default_memory_pool().release_unused()


def _read(
    path: Path, options: TableFormat, min_rows: int, too_few_remedy: str, categorical: Collection[str]
) -> SeriesTable:
    frequency = None if options.frequency is None else parse_frequency(options.frequency)
    periods = None if options.resample is None else Periods.parse(options.resample)
    with open_table(path, options.encoding, DatedHeader(options.sheet)) as table:
        cells = table.columns()
    if options.time_column not in cells.names:
        cells = melt(cells) or cells
    layout = find_layout(cells, options)
    if layout.is_numbered:
        _require_no_calendar(options, frequency, layout.time.name)
    faults = Faults(cells.row_numbers)
    semicolons = cells.semicolons
    del cells, table  # the text of the stamps and ids is most of a large table's memory
    pa.default_memory_pool().release_unused()

    id_names = [ids.name for ids in layout.ids]
    options = replace(options, id_column=id_names[0] if len(id_names) == 1 else id_names or None)
    rows = read_rows(layout, options, categorical, semicolons, faults)

    def require_length(longest: int, needed: int) -> None:
        if longest < needed:
            faults.note(f"Too few rows: the longest series has {longest:,} and {needed:,} are needed. {too_few_remedy}")

    if (distinct := len(np.unique(rows.stamps.wall[rows.longest]))) < (1 if frequency else 2):
        require_length(distinct, max(min_rows, 2))
        faults.raise_if_any()
    spacing = find_spacing(rows, frequency)
    aligner: Aligner | Resampler
    if periods is None:
        aligner = Aligner(spacing.grid, rows, spacing.stamps, options, faults)
        alias = spacing.grid.alias
        local_clock = spacing.local_clock
    else:
        aligner = Resampler(periods, spacing, rows, options, faults)
        alias = periods.alias
        local_clock = aligner.local_clock
    series = []
    room = MAX_CELLS
    for ids, members in rows.members.items():
        if (aligned := aligner.align(members)) is None:
            continue
        if (room := room - aligned.values.size - aligned.covariates.size) < 0:
            raise UserError(f"with its gaps inserted, the table passes the limit of {MAX_CELLS:,} values.")
        for column, value in rows.statics[ids].items():
            aligned.covariates[:, column] = value
        times = _as_times(aligned.stamps, rows.stamps, local_clock)
        covariates = aligned.covariates if rows.covariates else None
        series.append(Series(series_name(ids), times, aligned.values, covariates, ids))
    require_length(max((len(each.times) for each in series), default=len(rows.longest)), min_rows)
    faults.raise_if_any()
    if spacing.moved and periods is None:
        log.warning("Moved %s stamps to the nearest step of %s.", f"{spacing.moved:,}", alias)
    left_out = [f"{name} {reason}" for name, reason in rows.unused.items() if reason != COMPLETES_STAMP]
    if left_out and not options.targets:
        log.warning("Columns that are not forecast: %s", some(left_out, 20))
    return SeriesTable(
        time_column=layout.time.name,
        id_column=options.id_column,
        columns=rows.targets,
        frequency=alias,
        series=series,
        local_clock=local_clock,
        dayfirst=rows.stamps.dayfirst,
        covariates=rows.covariates,
        unused=rows.unused,
        is_numbered=rows.is_numbered,
    )


def _require_no_calendar(options: TableFormat, frequency: BaseOffset | None, time_column: str) -> None:
    if options.resample or (frequency and frequency.rule_code != NUMBERED_FREQUENCY):
        key = "resample" if options.resample else "frequency"
        raise UserError(
            f"data.{key} needs dates, but {time_column!r} holds step numbers. "
            "Leave it out. data.season gives the length of their cycle."
        )


def _as_times(microseconds: np.ndarray, stamps: Stamps, local_clock: bool) -> pd.DatetimeIndex:
    times = as_index(microseconds)
    if local_clock:
        return on_local_clock(times, stamps.local_zone)
    return times.tz_localize("UTC").tz_convert(stamps.zone) if stamps.zone else times
