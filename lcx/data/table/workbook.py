"""One sheet of an xlsx workbook as columns."""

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

from lcx.core.errors import UserError, suggest
from lcx.data.damage import require_proportionate
from lcx.data.limits import require_filled
from lcx.data.table.cells import Cells
from lcx.data.table.faults import override
from lcx.data.table.header import HEAD_ROWS, dated_rows, find_header
from lcx.data.table.sheets import Row, filled_rows

MAX_UNPACKED_BYTES = 200 * 10**6
CELL_BYTES = 10  # about what a filled cell takes as text
FREE_XML_BYTES = 2 * 10**6  # a part of the workbook may unpack to this much, however well it is compressed


def read_workbook(path: Path, sheet: str | None) -> Cells:
    _require_bounded(path)
    # openpyxl warns of styles and extensions that it drops; only values matter here.
    with (
        warnings.catch_warnings(action="ignore"),
        closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book,
    ):
        heads = {each.title: _head(_bounded(filled_rows(each, HEAD_ROWS))) for each in book.worksheets}
        title = _choose_sheet(heads, sheet)
        header = find_header(heads[title]) + 1
        rows = {number: row for number, row in _bounded(filled_rows(book[title])) if number >= header}
    return _as_columns(rows.pop(header), rows)


def _require_bounded(path: Path) -> None:
    with ZipFile(path) as archive:
        members = archive.infolist()
    if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
        raise UserError(f"the workbook unpacks to more than the limit of {MAX_UNPACKED_BYTES / 1e6:g} MB. Use CSV.")
    for member in members:
        if member.filename.lower().endswith(".xml"):  # pictures are not read
            require_proportionate(member.filename, member.file_size, member.compress_size, FREE_XML_BYTES, "Use CSV.")


def _bounded(rows: Iterable[tuple[int, Row]]) -> Iterator[tuple[int, Row]]:
    """A workbook stores each text once, however many cells show it."""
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


def _as_columns(header: Row, rows: dict[int, Row]) -> Cells:
    """Empty rows are left out. Empty columns keep their places, and share one array."""
    filled = {column for row in rows.values() for column in row}
    require_filled(len(rows), len(filled), CELL_BYTES * sum(map(len, rows.values())), "the sheet")
    empty = _column([None] * len(rows))
    places = range(1, max(filled | header.keys()) + 1)
    columns = [_column([row.get(place) for row in rows.values()]) if place in filled else empty for place in places]
    return Cells([_text(header.get(place)) for place in places], columns, list(rows))


def _choose_sheet(heads: dict[str, list[list[str]]], sheet: str | None) -> str:
    if sheet is not None:
        if sheet not in heads:
            raise UserError(f"data.sheet: there is no sheet {sheet!r}. {suggest(sheet, heads)}")
        return sheet
    filled = [title for title, head in heads.items() if any(map(any, head))]
    tables = [title for title in filled if len(dated_rows(heads[title])) > 1] or filled or list(heads)[:1]
    if len(tables) > 1:
        raise UserError(
            f"several sheets hold data: {', '.join(tables)}. Choose one, such as {override('sheet', tables[0])}."
        )
    return tables[0]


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
