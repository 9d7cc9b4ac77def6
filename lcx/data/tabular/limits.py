"""The limits that every reader of tables keeps, so that a small file cannot stand for a vast table."""

import csv

from lcx.core.errors import UserError

MAX_COLUMNS = 50_000
MAX_CELLS = 200 * 10**6
FREE_CELLS = 2 * 10**6  # a table of this many may be as empty as it likes
MOST_EMPTINESS = 20  # cells of a larger one, for each byte of its content
STRIDE = 128  # blank cells that are passed over at once


def require_columns(count: int, place: str) -> None:
    if count > MAX_COLUMNS:
        raise UserError(f"{place} has {count:,} columns, past the limit of {MAX_COLUMNS:,}. Give each record a row.")


def require_narrow(line: str, delimiters: str, place: str) -> None:
    """Refuses a line that a delimiter splits into too many columns. It is parsed only if a count leaves doubt."""
    for delimiter in delimiters:
        if (count := line.count(delimiter) + 1) > MAX_COLUMNS:
            require_columns(len(next(csv.reader([line], delimiter=delimiter))) if '"' in line else count, place)


def require_filled(rows: int, columns: int, size: int, place: str) -> None:
    """Refuses a table that is nearly all empty. `size` is about the bytes of its content."""
    if rows * columns > max(FREE_CELLS, MOST_EMPTINESS * size):
        raise UserError(
            f"{place} spans {rows:,} rows and {columns:,} columns, and is past the limit for a table that is nearly "
            "all empty. Delete its blank rows and stray cells."
        )


def trimmed(cells: list[str]) -> list[str]:
    """A row without the blank cells at its end, which a spreadsheet saves out to its last formatted column."""
    length = len(cells)
    while length > STRIDE and not "".join(cells[length - STRIDE : length]).strip():
        length -= STRIDE
    while length and not cells[length - 1].strip():
        length -= 1
    return cells[:length]
