"""One sheet of an xlsx workbook as a table."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from datetime import datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import openpyxl
import pyarrow as pa

from lcx.core.errors import UserError
from lcx.data.damage import require_proportionate
from lcx.data.tabular.base import HEAD_ROWS, Cells, HeaderRule, Row
from lcx.data.tabular.limits import require_filled
from lcx.data.tabular.sheets import filled_rows

MAX_UNPACKED_BYTES = 200 * 10**6
CELL_BYTES = 10  # about what a filled cell takes as text
FREE_XML_BYTES = 2 * 10**6  # a part of the workbook may unpack to this much, however well it is compressed


class Sheet:
    def __init__(self, path: Path, rule: HeaderRule) -> None:
        _require_bounded(path)
        # openpyxl warns of styles and extensions that it drops; only values matter here.
        with (
            warnings.catch_warnings(action="ignore"),
            closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book,
        ):
            heads = {each.title: _head(_bounded(filled_rows(each, HEAD_ROWS))) for each in book.worksheets}
            title = rule.choose_sheet(heads)
            header_number = rule.find_header(heads[title]) + 1
            self.body = {number: row for number, row in _bounded(filled_rows(book[title])) if number >= header_number}
        header = self.body.pop(header_number)
        self.filled = {column for row in self.body.values() for column in row}
        self.names = [_text(header.get(column)) for column in range(max(self.filled | header.keys()) + 1)]
        self.size = CELL_BYTES * sum(map(len, self.body.values()))

    def rows(self) -> Iterator[tuple[str, Row]]:
        return ((f"row {number}", row) for number, row in self.body.items())

    def columns(self) -> Cells:
        """Empty rows are left out. Empty columns keep their places, and share one array."""
        require_filled(len(self.body), len(self.filled), self.size, "the sheet")
        columns = [_column([None] * len(self.body))] * len(self.names)
        for place in self.filled:
            columns[place] = _column([row.get(place) for row in self.body.values()])
        return Cells(self.names, columns, list(self.body))


def _require_bounded(path: Path) -> None:
    with ZipFile(path) as archive:
        members = archive.infolist()
    if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
        raise UserError(f"the workbook unpacks to more than the limit of {MAX_UNPACKED_BYTES / 1e6:g} MB. Use CSV.")
    for member in members:
        if member.filename.lower().endswith(".xml"):  # pictures are not read
            require_proportionate(member.filename, member.file_size, member.compress_size, FREE_XML_BYTES, "Use CSV.")


def _bounded(rows: Iterable[tuple[int, Row]]) -> Iterator[tuple[int, Row]]:
    """The rows, up to a limit on their text. A workbook stores each text once, however many cells show it."""
    characters = 0
    for number, row in rows:
        characters += sum(len(value) for value in row.values() if isinstance(value, str))
        if characters > MAX_UNPACKED_BYTES:
            raise UserError(f"a sheet holds more than the limit of {MAX_UNPACKED_BYTES / 1e6:g} MB of text.")
        yield number, row


def _head(rows: Iterable[tuple[int, Row]]) -> list[list[str]]:
    """A sheet's first rows as text, from row 1 on, without the columns that are empty in all of them."""
    by_number = dict(rows)
    columns = sorted({column for row in by_number.values() for column in row})
    every_row = (by_number.get(number, {}) for number in range(1, max(by_number, default=0) + 1))
    return [[_text(row[column]) if column in row else "" for column in columns] for row in every_row]


def _column(cells: Sequence[Any]) -> pa.ChunkedArray:
    if all(cell is None or type(cell) is float or (type(cell) is int and abs(cell) < 10**10) for cell in cells):
        return pa.chunked_array([cells], pa.float64())
    return pa.chunked_array([[_text(cell) or None for cell in cells]], pa.string())


def _text(cell: Any) -> str:
    if isinstance(cell, datetime):
        # Excel keeps times as fractions of a day, so a filled-down column drifts by milliseconds.
        second = (cell + timedelta(milliseconds=500)).replace(microsecond=0)
        return str(second if abs(second - cell) < timedelta(milliseconds=10) else cell)
    if isinstance(cell, time):
        return cell.isoformat()
    if isinstance(cell, float) and not cell.is_integer():
        # 1.25 becomes 125e-2, which reads the same whichever decimal mark the text cells around it use.
        sign, digits, exponent = Decimal(repr(cell)).as_tuple()
        return f"{'-' * sign}{''.join(map(str, digits))}e{exponent}"
    return "" if cell is None else str(cell)
