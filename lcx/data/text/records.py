"""Rows of text with named columns: CSV, TSV, JSON lines, or a JSON list."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from lcx.core.errors import UserError, suggest
from lcx.data.limits import require_filled, require_narrow, trimmed
from lcx.data.text.objects import JSON_ENDINGS, Placed, json_lines_or_list
from lcx.data.text.opening import MOST_BYTES, read_text

DELIMITERS = ",\t;|"
HEAD_LINES = 20
HEAD_CHARACTERS = 10**5  # of each of those lines, in which the header is looked for
TABLE_ENDINGS = (".csv", ".tsv", ".txt")


class Record(NamedTuple):
    place: str
    """Its file and line, for messages."""
    cells: dict[str, Any]
    """All of them, as the file has them."""
    wanted: list[Any]


def read_records(path: Path, columns: Mapping[str, str], encoding: str) -> list[Record]:
    """`columns` maps each option, such as data.text_column, to the name that it holds. Empty rows are passed over."""
    if (ending := path.suffix.lower()) not in JSON_ENDINGS + TABLE_ENDINGS:
        raise UserError(f"{path} must end in one of {', '.join(TABLE_ENDINGS + JSON_ENDINGS)}.")
    text = read_text(path, encoding)
    rows = json_lines_or_list(text, path) if ending in JSON_ENDINGS else _table_rows(text, path, columns)
    records = [Record(place, cells, [cells[key] for key in _find(cells, columns, place)]) for place, cells in rows]
    if not records:
        raise UserError(f"{path} has no rows.")
    return records


def _plain(name: str) -> str:
    return name.strip().casefold()


def _find(names: Sequence[str] | Mapping[str, Any], columns: Mapping[str, str], place: str) -> list[str]:
    found = []
    for option, wanted in columns.items():
        if not (matches := [wanted] if wanted in names else [name for name in names if _plain(name) == _plain(wanted)]):
            offer = suggest(wanted, [name[:80] for name in names]) if names else ""
            raise UserError(f"{place} has no column {wanted!r}. Set {option}. {offer}")
        found.append(matches[0])
    return found


def _table_rows(text: str, path: Path, columns: Mapping[str, str]) -> Iterator[Placed]:
    csv.field_size_limit(MOST_BYTES)
    lines = io.StringIO(text).readlines()
    start, delimiter = _find_header(lines[:HEAD_LINES], columns)
    require_narrow(header := "".join(lines[start : start + 1]), delimiter, f"{path}, line {start + 1}")
    names = _split(header, delimiter)
    delimiter = delimiter if len(names) > 1 else "\0"  # with one column, a comma is text
    _find(names, columns, str(path))
    if twice := next((name for name, count in Counter(names).items() if name.strip() and count > 1), None):
        raise UserError(f"{path} has two columns called {twice!r}. Rename one.")
    rows = list(_rows_below(lines, start, delimiter, names, path))

    # A column with neither a name nor a value is left out.
    filled = {at for cells in (names, *(cells for _, cells in rows)) for at, cell in enumerate(cells) if cell.strip()}
    keys = {at: names[at] if names[at].strip() else f"column {at + 1}" for at in sorted(filled)}
    require_filled(len(rows), len(keys), len(text), str(path))
    for line, cells in rows:
        yield f"{path}, line {line}", {key: cells[at] if at < len(cells) else "" for at, key in keys.items()}


def _rows_below(
    lines: list[str], start: int, delimiter: str, names: list[str], path: Path
) -> Iterator[tuple[int, list[str]]]:
    """The line number and the cells of each row below the header, which is `lines[start]`."""
    reader = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True, strict=True)
    line, last_named = start + 2, len(trimmed(names))
    remedy = f'Put quotes around any cell that holds {delimiter!r} or starts with a quote, and write " inside it as "".'
    try:
        for cells in reader:
            if "".join(cells[len(names) :]).strip():
                raise UserError(f"{path}, line {line} has {len(cells)} cells for {len(names)} columns. {remedy}")
            if "".join(cells).strip() and cells != names:
                yield line, cells[:last_named] + trimmed(cells[last_named:])
            line = start + 2 + reader.line_num
    except csv.Error as error:
        raise UserError(f"{path}, line {line} has a quote that is not closed where its cell ends. {remedy}") from error


def _split(line: str, delimiter: str) -> list[str]:
    return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])


def _find_header(head: Sequence[str], columns: Mapping[str, str]) -> tuple[int, str]:
    """The line and the delimiter that show the most of the wanted names, and then the most names."""
    wanted = {_plain(name) for name in columns.values()}
    readings = [
        (at, delimiter, _split(line[:HEAD_CHARACTERS], delimiter))
        for at, line in enumerate(head)
        for delimiter in DELIMITERS
        if line.strip() and not re.match(r'(?i)"?sep=', line)
    ]
    best = max(readings, key=lambda it: (len(wanted & {*map(_plain, it[2])}), -it[0], len(it[2])), default=(0, ",", []))
    return best[:2]
