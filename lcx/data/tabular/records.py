"""Rows with named columns, from a table, JSON lines or a JSON list."""

from collections import Counter
from collections.abc import Collection, Mapping
from datetime import datetime, time
from pathlib import Path
from typing import Any, NamedTuple

from lcx.core.errors import UserError, suggest
from lcx.data.tabular.base import Head
from lcx.data.tabular.files import naming_file, open_table
from lcx.data.tabular.limits import require_filled
from lcx.data.text.objects import JSON_ENDINGS, Placed, json_lines_or_list
from lcx.data.text.opening import read_text, require_small


class Record(NamedTuple):
    place: str
    """The row's file and line, for messages."""
    cells: dict[str, Any]
    """The row's cells, as the file has them."""
    wanted: list[Any]
    """The cells of the columns that were asked for, in that order."""


def read_records(path: Path, columns: Mapping[str, str], encoding: str) -> list[Record]:
    """Reads all rows of a file but the empty ones.

    Args:
        path: The file.
        columns: For each option, such as data.text_column, the name of a column that every row must have. Case and
            the spaces around a name do not count.
        encoding: The encoding of a text file.
    """
    is_json = path.suffix.lower() in JSON_ENDINGS
    rows = json_lines_or_list(read_text(path, encoding), path) if is_json else _table_rows(path, columns, encoding)
    records = [Record(place, cells, [cells[key] for key in _find(cells, columns, place)]) for place, cells in rows]
    if not records:
        raise UserError(f"{path} has no rows.")
    return records


class NamedHeader:
    """The rule that the header is the first row with the most of the wanted names."""

    free_text = True

    def __init__(self, names: Collection[str]) -> None:
        self.wanted = {_plain(name) for name in names}

    def fit(self, head: Head) -> tuple[int, int, int]:
        """The best row's count of wanted names, its index negated, and its count of cells."""
        rows = ((index, row) for index, row in enumerate(head) if "".join(row).strip())
        fits = ((len(self.wanted & {*map(_plain, set(row))}), -index, len(row)) for index, row in rows)
        return max(fits, default=(-1, 0, 0))

    def find_header(self, head: Head) -> int:
        found, negated_index, _ = self.fit(head)
        if found < 0:
            raise UserError("the file is empty.")
        return -negated_index

    def choose_sheet(self, heads: Mapping[str, Head]) -> str:
        found = {title: self.fit(head)[0] for title, head in heads.items()}
        best = [title for title in heads if found[title] == max(found.values())]
        if len(best) > 1 and found[best[0]] > 0:
            raise UserError(f"several sheets hold such a table: {', '.join(best)}. Save one of them by itself.")
        return best[0]


def _table_rows(path: Path, columns: Mapping[str, str], encoding: str) -> list[Placed]:
    with naming_file(path), open_table(path, encoding, NamedHeader(columns.values())) as table:
        require_small("the table", table.size)
        _find(table.names, columns, "the table")
        named = {column: name for column, name in enumerate(table.names) if name.strip()}
        if twice := next((name for name, count in Counter(named.values()).items() if count > 1), None):
            raise UserError(f"the table has two columns called {twice!r}. Rename one.")
        rows = [(place, row) for place, row in table.rows() if any(map(_is_filled, row.values()))]
        # A column with neither a name nor a value is left out.
        filled = {column for _, row in rows for column, cell in row.items() if _is_filled(cell)}
        keys = {column: named.get(column, f"column {column + 1}") for column in sorted(filled | named.keys())}
        require_filled(len(rows), len(keys), table.size, "the table")
    return [
        (f"{path}, {place}", {key: _as_in_json(row.get(column, "")) for column, key in keys.items()})
        for place, row in rows
    ]


def _is_filled(cell: Any) -> bool:
    return cell is not None and bool(str(cell).strip())


def _as_in_json(cell: Any) -> Any:
    """Dates and other values that JSON lacks become text. A workbook stores a date as its midnight."""
    if isinstance(cell, datetime) and cell.time() == time():
        return str(cell.date())
    return cell if isinstance(cell, str | int | float | list | dict | None) else str(cell)


def _plain(name: str) -> str:
    return name.strip().casefold()


def _find(names: Collection[str], columns: Mapping[str, str], place: str) -> list[str]:
    """The name under which the file has each of `columns`."""
    found = []
    for option, wanted in columns.items():
        if not (matches := [wanted] if wanted in names else [name for name in names if _plain(name) == _plain(wanted)]):
            offer = suggest(wanted, [name[:80] for name in names]) if names else ""
            raise UserError(f"{place} has no column {wanted!r}. Set {option}. {offer}")
        found.append(matches[0])
    return found
