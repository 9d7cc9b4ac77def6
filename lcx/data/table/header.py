"""Where the header of a time series is among a file's first rows."""

import re
from collections import Counter
from collections.abc import Mapping
from statistics import median_low

from lcx.core.errors import UserError, suggest
from lcx.data.table.dates import looks_like_dates
from lcx.data.table.faults import override
from lcx.data.table.numbers import looks_like_number
from lcx.data.tabular.base import Head

LONGEST_DATE = 100  # characters
TIME_NAME = re.compile(r"(?i)(.*[ _])?(date|time|datetime|timestamp|ds|ts|year|month|period|epoch)([ _].*)?")


class DatedHeader:
    """The rule that the header stands above rows with dates. `sheet` is data.sheet."""

    free_text = False

    def __init__(self, sheet: str | None) -> None:
        self.sheet = sheet

    def fit(self, head: Head) -> tuple[int, int]:
        """How many rows have a date and more, and how many have the same width."""
        rows = [row for row in head if len(row) > 1]
        return len(_dated_rows([row[:10] for row in rows])), max(Counter(map(len, rows)).values(), default=0)

    def find_header(self, head: Head) -> int:
        """The index of the row of column names: the widest and wordiest one above the data."""
        filled = [[j for j, cell in enumerate(row) if cell.strip()] for row in head]
        widths = [places[-1] + 1 if places else 0 for places in filled]
        words = [sum(not looks_like_number(head[i][j]) for j in places) for i, places in enumerate(filled)]
        if not any(widths):
            raise UserError("the file is empty.")
        data = _dated_rows(head)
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

    def choose_sheet(self, heads: Mapping[str, Head]) -> str:
        if self.sheet is not None:
            if self.sheet not in heads:
                raise UserError(f"data.sheet: there is no sheet {self.sheet!r}. {suggest(self.sheet, heads)}")
            return self.sheet
        filled = [title for title, head in heads.items() if any(map(any, head))]
        tables = [title for title in filled if len(_dated_rows(heads[title])) > 1] or filled or list(heads)[:1]
        if len(tables) > 1:
            raise UserError(
                f"several sheets hold data: {', '.join(tables)}. Choose one, such as {override('sheet', tables[0])}."
            )
        return tables[0]


def _dated_rows(head: Head) -> list[int]:
    """The rows that have a date in the column with the most dates."""
    places = [(i, j) for i, row in enumerate(head) for j, cell in enumerate(row) if cell and _may_be_a_date(cell)]
    rows_by_column: dict[int, list[int]] = {}
    for (i, j), is_date in zip(places, looks_like_dates([head[i][j] for i, j in places]), strict=True):
        if is_date:
            rows_by_column.setdefault(j, []).append(i)
    return max(rows_by_column.values(), key=len, default=[])


def _may_be_a_date(cell: str) -> bool:
    return len(cell.strip()) <= LONGEST_DATE and not looks_like_number(cell)
