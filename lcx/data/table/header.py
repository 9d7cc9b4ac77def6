"""Where the header is among a file's first rows."""

import re
from collections.abc import Sequence
from statistics import median_low

from lcx.core.errors import UserError
from lcx.data.table.dates import looks_like_dates
from lcx.data.table.numbers import looks_like_number

HEAD_ROWS = 200
LONGEST_DATE = 100  # characters
TIME_NAME = re.compile(r"(?i)(.*[ _])?(date|time|datetime|timestamp|ds|ts|year|month|period|epoch)([ _].*)?")


def dated_rows(head: Sequence[Sequence[str]]) -> list[int]:
    """The rows that have a date in the column with the most dates."""
    places = [(i, j) for i, row in enumerate(head) for j, cell in enumerate(row) if cell and _may_be_a_date(cell)]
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


def _may_be_a_date(cell: str) -> bool:
    return len(cell.strip()) <= LONGEST_DATE and not looks_like_number(cell)
