"""Decides which column holds the time, which names the series, and which hold values."""

import re
from collections import Counter
from dataclasses import dataclass, replace

import pyarrow as pa

from lcx.core.errors import UserError, some, suggest
from lcx.data.table.axis import find_axis, time_sources
from lcx.data.table.cells import Coded, first_filled
from lcx.data.table.dates import looks_like_dates
from lcx.data.table.header import TIME_NAME
from lcx.data.table.long import find_ids
from lcx.data.table.options import TableFormat, as_list, covariate_roles
from lcx.data.table.unused import COMPLETES_STAMP, EMPTY, NOT_NAMED, unused_labels
from lcx.data.tabular.base import Cells

MAX_UNNAMED = 1000  # columns that hold something
_UNNAMED = re.compile(r"|Unnamed: \d+|__index_level_\d+__")


@dataclass(frozen=True)
class Layout:
    time: Coded
    ids: list[Coded]
    targets: dict[str, pa.ChunkedArray]
    covariates: dict[str, pa.ChunkedArray]
    unused: dict[str, str]
    is_numbered: bool


def find_layout(cells: Cells, options: TableFormat) -> Layout:
    if not cells.columns or len(cells.columns[0]) == 0:
        raise UserError("the table has no rows below its header.")
    if options.targets == []:
        raise UserError("data.targets is empty. List the value columns, or set data.targets=null to read them all.")
    if options.id_column is None:
        options = replace(options, id_column=cells.id_column)
    columns, unnamed = _named_columns(cells, options)
    samples = {name: first_filled(column) for name, column in columns.items()}
    axis = find_axis(columns, samples, options)
    time = axis.time
    spoken_for = {*as_list(options.id_column), *as_list(options.targets), *covariate_roles(options)}
    others = [name for name in columns if name not in spoken_for and name not in time_sources(time.name, columns)]
    unused = {name: COMPLETES_STAMP for name in others if name in axis.sources}
    unused |= {name: EMPTY for name in others if not len(samples[name])}
    free = [name for name in others if name not in unused]

    if options.id_column is not None:
        ids = [Coded.of(name, columns[name]) for name in as_list(options.id_column)]
    else:
        candidates = {*free, *as_list(options.static)}
        ids = find_ids(time, {n: columns[n] for n in columns if n in candidates and len(samples[n])}, samples)
    free = [name for name in free if all(name != each.name for each in ids)]

    if options.targets:
        unused |= dict.fromkeys(free, NOT_NAMED)
    else:
        unused |= unused_labels({name: columns[name] for name in free if name not in unnamed}, samples, ids, options)
    targets = options.targets or [name for name in free if name not in unused]
    if not targets and unused:
        reasons = some([f"{name!r} {reason}" for name, reason in unused.items()], 5)
        raise UserError(f"there is no value column: {reasons}. data.targets names the columns to forecast.")
    if not targets:
        raise UserError(f"there is no value column beside {time.name!r}. Columns are split at , ; | or a tab.")
    if not options.targets and (nameless := [name for name in targets if name in unnamed]):
        first_cell = samples[nameless[0]][0].as_py()[:40]
        raise UserError(
            f"{nameless[0].replace('_', ' ')} holds {first_cell!r} but has no name in the header. "
            "Name it, or list the value columns in data.targets."
        )
    covariates = {name: columns[name] for name in covariate_roles(options)}
    return Layout(time, ids, {name: columns[name] for name in targets}, covariates, unused, axis.is_numbered)


def _named_columns(cells: Cells, options: TableFormat) -> tuple[dict[str, pa.ChunkedArray], set[str]]:
    """The columns by name, without row numbers, and the names that had to be made up."""
    named: list[tuple[str, pa.ChunkedArray]] = []
    unnamed: set[str] = set()
    for position, (cell, column) in enumerate(zip(cells.names, cells.columns, strict=True), start=1):
        name = " ".join(cell.split())
        if _UNNAMED.fullmatch(name):
            if column.null_count == len(column):
                continue
            if len(unnamed) == MAX_UNNAMED:
                raise UserError(
                    f"the columns with no name in the header are past the limit of {MAX_UNNAMED:,}. Name them."
                )
            is_index = bool(name) or not named
            sample = first_filled(column).to_pylist()
            if not sample or (is_index and _are_row_numbers(sample, len(column))):
                continue
            unnamed.add(name := f"column_{position}")
        named.append((name, column))
    counts = Counter(name for name, _ in named)
    uses: dict[str, str] = {}
    for key in ("time_column", "id_column", "targets", "known", "observed", "static"):
        parts = time_sources(options.time_column, counts) if key == "time_column" else as_list(getattr(options, key))
        for wanted in parts:
            if wanted not in counts:
                raise UserError(f"data.{key}: there is no column {wanted!r}. {suggest(wanted, counts)}")
            if wanted in uses and (uses[wanted], key) != ("id_column", "static"):
                raise UserError(f"{wanted!r} is named twice, in data.{uses[wanted]} and data.{key}. Give it one role.")
            if key != "time_column" or len(parts) == 1:  # the hour of a split date may be a covariate too
                uses[wanted] = key
    for name, count in counts.items():
        if count > 1 and (not options.targets or name in uses or TIME_NAME.fullmatch(name)):
            raise UserError(f"{count} columns are named {name!r}. Give each its own name.")
    return dict(named), unnamed


def _are_row_numbers(sample: list[str], rows: int) -> bool:
    """Whole numbers, unless they could be years or other stamps and not positions in the table."""
    if not all(map(str.isdecimal, sample)):
        return False
    return min(map(int, sample)) < rows or not looks_like_dates(sample).all()
