"""The named columns of a file before any cell is interpreted, and where the header is among its first rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_low

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lcx.core.errors import UserError
from lcx.data.table.dates import looks_like_dates
from lcx.data.table.numbers import looks_like_number

HEAD_ROWS = 200
TIME_NAME = re.compile(r"(?i)(.*[ _])?(date|time|datetime|timestamp|ds|ts|year|month|period|epoch)([ _].*)?")


@dataclass(frozen=True)
class Cells:
    names: list[str]  # "" where the header cell is blank
    columns: list[pa.ChunkedArray]
    first_row: int  # the number that the user's editor gives to the first row of data
    semicolons: bool = False  # such files often come from places where 1.234 is a whole number


@dataclass(frozen=True)
class Coded:
    """A column as its distinct values and an index into them for each row, so that each is parsed once."""

    name: str
    distinct: pa.Array
    codes: np.ndarray

    @classmethod
    def of(cls, name: str, column: pa.ChunkedArray) -> "Coded":
        encoded = pc.dictionary_encode(column, null_encoding="encode")
        codes = np.concatenate([chunk.indices.to_numpy() for chunk in encoded.chunks])
        return cls(name, encoded.chunks[-1].dictionary, codes)

    def __getitem__(self, index: int) -> object:
        return self.distinct[self.codes[index]].as_py()


def as_text(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    return pc.utf8_trim_whitespace(column.cast(pa.string())).fill_null("")


def dated_rows(head: Sequence[Sequence[str]]) -> list[int]:
    """The rows that have a date in the column with the most dates."""
    places = [(i, j) for i, row in enumerate(head) for j, cell in enumerate(row) if not looks_like_number(cell)]
    rows_by_column: dict[int, list[int]] = {}
    for (i, j), is_date in zip(places, looks_like_dates([head[i][j] for i, j in places]), strict=True):
        if is_date:
            rows_by_column.setdefault(j, []).append(i)
    return max(rows_by_column.values(), key=len, default=[])


def find_header(head: Sequence[Sequence[str]]) -> int:
    """The index of the row of column names: the widest and wordiest one above the data."""
    filled = [[j for j, cell in enumerate(row) if cell.strip()] for row in head]
    widths = [places[-1] + 1 if places else 0 for places in filled]
    words = [sum(not looks_like_number(head[i][j]) for j in places) for i, places in enumerate(filled)]
    if not any(widths):
        raise UserError("the file is empty.")
    data = dated_rows(head)
    if 2 * len(data) < sum(width > 1 for width in widths):  # the stamps may be plain numbers, such as years
        data = [i for i, places in enumerate(filled) if len(places) - words[i] > 1 and any(widths[:i])] or data
    if not data:
        return widths.index(max(widths))
    # A line such as "Exported,2024-05-01" has a date too, but no row of full width above it.
    full_width = median_low(widths[i] for i in data)
    start = next((i for i in data if any(widths[k] >= full_width for k in range(i) if k not in data)), data[0])
    above = [i for i in range(start) if widths[i] and i not in data]
    if not above:
        raise UserError(f"row {start + 1} holds data, but no row above it names the columns. Add a header row.")

    def likelihood(i: int) -> tuple[int, int, bool, int]:
        names_time = any(TIME_NAME.fullmatch(cell.strip()) for cell in head[i])
        # Among equals, a title comes before the header, and a row with a damaged stamp (and numbers) after it.
        return widths[i], words[i], names_time, i if words[i] == len(filled[i]) else -i

    return max(above, key=likelihood)
