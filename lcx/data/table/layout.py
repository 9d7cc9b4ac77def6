"""Decides which column holds the time, which names the series, and which hold values."""

import re
from collections import Counter
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc

from lcx.core.errors import UserError, suggest
from lcx.data.table.cells import Cells, Coded, as_text
from lcx.data.table.dates import CLOCK, looks_like_dates
from lcx.data.table.faults import override
from lcx.data.table.header import HEAD_ROWS, TIME_NAME
from lcx.data.table.long import find_ids
from lcx.data.table.numbers import holds_numbers
from lcx.data.table.options import TableFormat, as_list, covariate_roles
from lcx.data.table.unused import COMPLETES_STAMP, EMPTY, NOT_NAMED, unused_labels

MAX_UNNAMED = 1000  # columns that hold something
_UNNAMED = re.compile(r"|Unnamed: \d+|__index_level_\d+__")


@dataclass(frozen=True)
class Layout:
    time: Coded
    ids: list[Coded]
    targets: dict[str, pa.ChunkedArray]
    covariates: dict[str, pa.ChunkedArray]
    unused: dict[str, str]


def find_layout(cells: Cells, options: TableFormat) -> Layout:
    if not cells.columns or len(cells.columns[0]) == 0:
        raise UserError("the table has no rows below its header.")
    if options.targets == []:
        raise UserError("data.targets is empty. List the value columns, or set data.targets=null to read them all.")
    columns, unnamed = _named_columns(cells, options)
    samples = {name: _sample(column) for name, column in columns.items()}
    spoken_for = {
        options.time_column,
        *as_list(options.id_column),
        *as_list(options.targets),
        *covariate_roles(options),
    }
    free = [name for name in columns if name not in spoken_for and len(samples[name])]

    time_name = options.time_column or _find_time(free, samples)
    free = [name for name in free if name != time_name]
    unused = {name: EMPTY for name in columns if name not in spoken_for and not len(samples[name])}
    stamps = columns[time_name]
    if clock_name := _find_clock(time_name, free, samples):
        free.remove(clock_name)
        unused[clock_name] = COMPLETES_STAMP
        days = pc.replace_substring_regex(as_text(stamps), r" 00:00:00(\.0+)?$", "")
        stamps = pc.binary_join_element_wise(days, as_text(columns[clock_name]), " ")
    time = Coded.of(time_name, stamps)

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
    if not targets:
        raise UserError(f"there is no value column beside {time_name!r}. Columns are split at , ; | or a tab.")
    if not options.targets and (nameless := [name for name in targets if name in unnamed]):
        first_cell = samples[nameless[0]][0].as_py()[:40]
        raise UserError(
            f"{nameless[0].replace('_', ' ')} holds {first_cell!r} but has no name in the header. "
            "Name it, or list the value columns in data.targets."
        )
    covariates = {name: columns[name] for name in covariate_roles(options)}
    return Layout(time, ids, {name: columns[name] for name in targets}, covariates, unused)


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
            sample = _sample(column).to_pylist()
            if not sample or (is_index and _are_row_numbers(sample, len(column))):
                continue
            unnamed.add(name := f"column_{position}")
        named.append((name, column))
    counts = Counter(name for name, _ in named)
    uses: dict[str, str] = {}
    for key in ("time_column", "id_column", "targets", "known", "observed", "static"):
        for wanted in as_list(getattr(options, key)):
            if wanted not in counts:
                raise UserError(f"data.{key}: there is no column {wanted!r}. {suggest(wanted, counts)}")
            if wanted in uses and (uses[wanted], key) != ("id_column", "static"):
                raise UserError(f"{wanted!r} is named twice, in data.{uses[wanted]} and data.{key}. Give it one role.")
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


def _sample(column: pa.ChunkedArray) -> pa.Array:
    """The first filled cells, as text."""
    for start in range(0, len(column) if column.null_count < len(column) else 0, 10 * HEAD_ROWS):
        text = as_text(column.slice(start, 10 * HEAD_ROWS)).combine_chunks()
        if len(filled := text.filter(pc.not_equal(text, ""))):
            return filled[:HEAD_ROWS]
    return pa.array([], pa.string())


def _find_time(free: list[str], samples: dict[str, pa.Array]) -> str:
    def are_dates(name: str) -> bool:
        return bool(looks_like_dates(samples[name].to_pylist()).mean() >= 0.5)

    found = [name for name in free if not holds_numbers(samples[name]) and are_dates(name)]
    # Any measurement can pass for a year or a Unix time, so numbers count only under a name that says so.
    found = found or [name for name in free if TIME_NAME.fullmatch(name) and are_dates(name)]
    if len(found) > 1:
        example = override("time_column", found[0])
        raise UserError(f"several columns hold dates: {', '.join(found)}. Choose one, such as {example}.")
    if not found:
        seen = ", ".join(f"{name!r} starts with {samples[name][0].as_py()[:40]!r}" for name in free[:3])
        raise UserError(
            f"no column holds dates such as 2024-01-31 or 2024-01-31 14:00{f' ({seen})' if seen else ''}. "
            "Add one, or name it with data.time_column."
        )
    return found[0]


def _find_clock(time_name: str, free: list[str], samples: dict[str, pa.Array]) -> str | None:
    """The column of times of day that completes a column of bare dates."""

    def share(name: str, pattern: str) -> float:
        return pc.mean(pc.match_substring_regex(samples[name], pattern, ignore_case=True)).as_py() or 0.0

    if share(time_name, r"^[^:]*( 00:00:00(\.0+)?)?$") < 1:
        return None
    with_colons = (name for name in free if any(":" in cell for cell in samples[name].to_pylist()))
    return next((name for name in with_colons if share(name, f"^{CLOCK}$") > 0.5), None)
