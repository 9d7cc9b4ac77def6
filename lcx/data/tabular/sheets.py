"""The filled cells of a worksheet, read at a cost that does not depend on how far apart they lie."""

from collections.abc import Iterator

from openpyxl.worksheet._read_only import ReadOnlyWorksheet
from openpyxl.worksheet._reader import WorkSheetParser

from lcx.data.tabular.base import Row


def filled_rows(sheet: ReadOnlyWorksheet, last: int | None = None) -> Iterator[tuple[int, Row]]:
    """Each row that has a value, up to row `last`, with its number.

    openpyxl's public iterators make up every empty cell and row before the last formatted one, so this asks the
    parser behind them. It ignores the sheet's declared dimension and its merged ranges.
    """
    book = sheet.parent
    with sheet._get_source() as source:
        parser = WorkSheetParser(
            source,
            sheet._shared_strings,
            data_only=True,
            epoch=book.epoch,
            date_formats=book._date_formats,
            timedelta_formats=book._timedelta_formats,
        )
        for number, cells in parser.parse():
            if last is not None and number > last:
                return
            parser.row_dimensions.clear()  # which would hold the height and style of every row
            if row := {cell["column"] - 1: cell["value"] for cell in cells if cell["value"] not in (None, "")}:
                yield number, row
