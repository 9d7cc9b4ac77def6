"""One sheet of an xlsx workbook as columns."""

import warnings
from collections.abc import Sequence
from contextlib import closing
from datetime import datetime, time, timedelta
from decimal import Decimal
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import openpyxl
import pyarrow as pa

from lcx.core.errors import UserError, suggest
from lcx.data.table.cells import Cells
from lcx.data.table.faults import override
from lcx.data.table.header import HEAD_ROWS, dated_rows, find_header

MAX_UNPACKED_BYTES = 200 * 10**6


def read_workbook(path: Path, sheet: str | None) -> Cells:
    with ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise UserError(f"the workbook unpacks to more than the limit of {MAX_UNPACKED_BYTES / 1e6:g} MB. Use CSV.")
    # openpyxl warns of styles and extensions that it drops; only values matter here.
    with (
        warnings.catch_warnings(action="ignore"),
        closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book,
    ):
        for each in book.worksheets:
            each.reset_dimensions()  # some writers declare a smaller range than they fill
        heads = {
            each.title: [[_text(cell) for cell in row] for row in islice(each.values, HEAD_ROWS)]
            for each in book.worksheets
        }
        title = _choose_sheet(heads, sheet)
        header = find_header(heads[title])
        columns = list(zip_longest(*islice(book[title].values, header, None)))
    return Cells([_text(column[0]) for column in columns], [_column(column[1:]) for column in columns], header + 2)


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
