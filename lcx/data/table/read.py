"""From a file to regular series."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
from pandas.tseries.offsets import BaseOffset

from lcx.core.errors import UserError
from lcx.data.table.align import Aligner
from lcx.data.table.cells import Coded, as_text
from lcx.data.table.dates import NAT
from lcx.data.table.faults import Faults
from lcx.data.table.files import MAX_CELLS, read_cells
from lcx.data.table.grid import Grid, as_index, best_grid, parse_frequency
from lcx.data.table.layout import find_layout
from lcx.data.table.numbers import read_numbers, report_missing
from lcx.data.table.options import TableFormat
from lcx.data.table.series import Series, SeriesTable, on_local_clock
from lcx.data.table.stamps import Stamps, read_stamps


def read_table(path: Path, options: TableFormat, *, min_rows: int = 2, too_few_remedy: str = "") -> SeriesTable:
    """Reads a wide or long table, or raises one UserError that lists every kind of fault in it.

    The longest series must span `min_rows` steps; `too_few_remedy` ends the message if it does not.
    """
    try:
        return _read(path, options, min_rows, too_few_remedy)
    except UserError as error:
        raise UserError(f"{path}: {error}") from error.__cause__
    finally:
        pa.default_memory_pool().release_unused()


def _read(path: Path, options: TableFormat, min_rows: int, too_few_remedy: str) -> SeriesTable:
    frequency = None if options.frequency is None else parse_frequency(options.frequency)
    cells = read_cells(path, options)
    layout = find_layout(cells, options)
    faults, semicolons = Faults(cells.row_numbers), cells.semicolons
    del cells  # the text of the stamps and ids is most of a large table's memory
    pa.default_memory_pool().release_unused()

    time, ids = layout.time, layout.ids
    options = replace(options, id_column=ids.name if ids else None)
    values = read_numbers(layout.values, options, semicolons, faults)
    has_values = ~np.isnan(values).all(axis=1)
    names, series_of_row = _series_names(ids, has_values, faults)
    stamps = read_stamps(time, series_of_row, has_values, options, faults)
    is_placed = (stamps.instants != NAT) & (series_of_row >= 0)
    report_missing(layout.values, values, is_placed | has_values, options, faults)
    members = _rows_by_series(names, series_of_row, is_placed)

    def require_length(longest: int, needed: int) -> None:
        if longest < needed:
            faults.note(f"Too few rows: the longest series has {longest:,} and {needed:,} are needed. {too_few_remedy}")

    longest = max(members.values(), key=len, default=np.array([], int))
    if (distinct := len(np.unique(stamps.wall[longest]))) < (1 if frequency else 2):
        require_length(distinct, max(min_rows, 2))
        faults.raise_if_any()
    grid, local_clock = _choose_grid(stamps, longest, is_placed, frequency)
    clock = stamps.wall if local_clock else stamps.instants
    aligner = Aligner(grid, time, clock, values, options, faults, is_naive=stamps.zone is None, most_rows=len(longest))
    series, size = [], 0
    for name, rows in members.items():
        if aligned := aligner.align(rows):
            if (size := size + aligned[1].size) > MAX_CELLS:
                raise UserError(f"with its gaps inserted, the table passes the limit of {MAX_CELLS:,} values.")
            times = as_index(aligned[0])
            if local_clock:
                times = on_local_clock(times, stamps.local_zone)
            elif stamps.zone:
                times = times.tz_localize("UTC").tz_convert(stamps.zone)
            series.append(Series(name, times, aligned[1]))
    require_length(max((len(each.times) for each in series), default=len(longest)), min_rows)
    faults.raise_if_any()
    return SeriesTable(
        time.name, options.id_column, list(layout.values), grid.alias, series, local_clock, stamps.dayfirst
    )


def _series_names(ids: Coded | None, has_values: np.ndarray, faults: Faults) -> tuple[list[str], np.ndarray]:
    """The sorted names, and each row's index into them: -1 where its id is blank."""
    if ids is None:
        return [""], np.zeros(len(has_values), np.int8)
    written = as_text(ids.distinct).to_pylist()
    index = {name: i for i, name in enumerate(sorted(set(written) - {""}))}
    series_of_row = np.array([index.get(name, -1) for name in written], np.min_scalar_type(-len(written)))[ids.codes]
    if len(rows := np.flatnonzero((series_of_row < 0) & has_values)):
        faults.add("Blank ids", len(rows), rows[0], ids.name, "", "Name the series in every row.")
    return list(index), series_of_row


def _rows_by_series(names: list[str], series_of_row: np.ndarray, is_placed: np.ndarray) -> dict[str, np.ndarray]:
    keys = np.where(is_placed, series_of_row, -1)
    order = np.argsort(keys, kind="stable")
    groups = np.split(order, np.searchsorted(keys[order], np.arange(len(names), dtype=keys.dtype)))[1:]
    return {name: rows for name, rows in zip(names, groups, strict=True) if len(rows)}


def _choose_grid(
    stamps: Stamps, longest: np.ndarray, is_placed: np.ndarray, frequency: BaseOffset | None
) -> tuple[Grid, bool]:
    """The grid that fits the longest series, and whether it follows the local clock instead of elapsed time."""

    def fit(clock: np.ndarray) -> tuple[Grid, int]:
        distinct = np.unique(clock[longest])
        span = clock.min(where=is_placed, initial=distinct[0]), clock.max()
        grid = best_grid(distinct, span, frequency)
        return grid, grid.cost(distinct)

    local, local_cost = fit(stamps.wall)
    if stamps.zone is None:
        return local, False
    elapsed, elapsed_cost = fit(stamps.instants)
    if local_cost < elapsed_cost or (local_cost == elapsed_cost and not local.is_subdaily):
        return local, True
    return elapsed, False
