"""Turns a table with a row for each series, as the M4 and M5 competitions publish theirs, into a long one."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lcx.data.table.axis import may_be_time
from lcx.data.table.cells import as_text, first_filled
from lcx.data.table.dates import looks_like_dates
from lcx.data.table.long import ID_NAME
from lcx.data.table.numbers import holds_numbers
from lcx.data.tabular.base import Cells

MIN_STEPS = 3
_NUMBERED = re.compile(r"(?i)((?:[vdtf]|step|day|week|month|period)[ _]?)?(\d{1,6})")
_PART_OF_A_DATE = r"\b(19|20)\d\d\b|\d:\d\d"


def melt(cells: Cells) -> Cells | None:
    """The long table, or None for any other layout.

    Its columns are those that label the rows, then `step` or `time`, and `value`. The blank cells at either end of a
    row are padding, and make no rows.
    """
    width = len(cells.names)
    while width and not cells.names[width - 1].strip() and cells.columns[width - 1].null_count == len(cells.columns[0]):
        width -= 1
    names = [name.strip() for name in cells.names[:width]]
    time_name, stamps = _header_stamps(names)
    start = width - len(stamps)
    kept = [j for j in range(start) if len(first_filled(cells.columns[j]))] if len(stamps) >= MIN_STEPS else []
    if not _label_series([names[j] for j in kept], [first_filled(cells.columns[j]) for j in kept]):
        return None

    columns = cells.columns[start:width]
    if len({column.type for column in columns}) > 1:
        columns = [column.cast(pa.string()) for column in columns]
    rows = _rows_in_use(columns)
    if not sum(map(len, rows)):
        return None
    source = np.concatenate(rows)
    times = pa.chunked_array([pa.array(stamps).take(np.repeat(np.arange(len(rows)), [len(each) for each in rows]))])
    chunks = [chunk for column, each in zip(columns, rows, strict=True) for chunk in column.take(each).chunks]
    labels = [" ".join(names[j].split()) or "id" for j in kept]
    return Cells(
        [*labels, time_name, "value"],
        [*(cells.columns[j].take(source) for j in kept), times, pa.chunked_array([pa.concat_arrays(chunks)])],
        np.asarray(cells.row_numbers, np.int32)[source],
        cells.semicolons,
        id_column=labels[0] if len(labels) == 1 else None,
    )


def _header_stamps(names: list[str]) -> tuple[str, list[str]]:
    """A name for the time column, and the step numbers or dates in which the header ends. The first name is none."""
    if len(names) <= MIN_STEPS:
        return "", []
    if last := _NUMBERED.fullmatch(names[-1]):
        prefix = last[1] or ""
        end = int(last[2])
        count = 1
        while count < len(names) - 1 and names[-1 - count] == f"{prefix}{end - count}":
            count += 1
        if not prefix and looks_like_dates([names[-count], names[-1]]).all():
            return "time", names[-_trailing_dates(names) :]
        first = end - count + (names[-1 - count] != f"{prefix}{end - count}")  # in M4, V1 holds the ids
        return "step", [str(first + k) for k in range(count)]
    return "time", names[len(names) - _trailing_dates(names) :]


def _trailing_dates(names: list[str]) -> int:
    if not looks_like_dates(names[-1:])[0]:
        return 0
    return int(np.cumprod(looks_like_dates(names[:0:-1])).sum())


def _label_series(names: list[str], samples: list[pa.Array]) -> bool:
    """Whether some columns name series, and none of them holds times, even in a spelling that lcx cannot read."""
    is_label = False
    for name, sample in zip(names, samples, strict=True):
        is_number = holds_numbers(sample)
        is_dated = not is_number and pc.mean(pc.match_substring_regex(sample, _PART_OF_A_DATE)).as_py() > 0.5
        if is_dated or may_be_time(name, sample):
            return False
        is_label |= not is_number or bool(ID_NAME.fullmatch(name))
    return is_label


def _rows_in_use(columns: list[pa.ChunkedArray]) -> list[np.ndarray]:
    """For each column, the rows that have a filled cell both at or before it and at or after it."""
    first = np.full(len(columns[0]), len(columns))
    last = np.full(len(columns[0]), -1)
    for j, column in enumerate(columns):
        is_filled = ~np.asarray(pc.is_in(pc.utf8_lower(as_text(column)), pa.array(["", "na", "nan"])))
        first[is_filled & (last < 0)] = j
        last[is_filled] = j
    return [np.flatnonzero((first <= j) & (j <= last)).astype(np.int32) for j in range(len(columns))]
