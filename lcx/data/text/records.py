"""Rows of text with named columns: CSV, TSV, JSON lines, or a JSON list."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from lcx.core.errors import UserError, suggest
from lcx.data.text.objects import JSON_ENDINGS, Placed, json_lines_or_list
from lcx.data.text.opening import MOST_BYTES, read_text

DELIMITERS = ",\t;|"
HEAD_LINES = 20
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
            raise UserError(
                f"{place} has no column {wanted!r}. Set {option}. {suggest(wanted, names) if names else ''}"
            )
        found.append(matches[0])
    return found


def _table_rows(text: str, path: Path, columns: Mapping[str, str]) -> Iterator[Placed]:
    csv.field_size_limit(MOST_BYTES)
    lines = io.StringIO(text).readlines()
    start, delimiter, names = _header(lines[:HEAD_LINES], columns)
    delimiter = delimiter if len(names) > 1 else "\0"  # with one column, a comma is text
    _find(names, columns, str(path))
    if twice := next((name for at, name in enumerate(names) if name.strip() and name in names[:at]), None):
        raise UserError(f"{path} has two columns called {twice!r}. Rename one.")
    keys = [name if name.strip() else f"column {at + 1}" for at, name in enumerate(names)]
    reader, line = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True, strict=True), start + 2
    remedy = f'Put quotes around any cell that holds {delimiter!r} or starts with a quote, and write " inside it as "".'
    try:
        for cells in reader:
            if "".join(cells[len(keys) :]).strip():
                raise UserError(f"{path}, line {line} has {len(cells)} cells for {len(keys)} columns. {remedy}")
            if "".join(cells).strip() and cells != names:
                yield f"{path}, line {line}", dict(zip(keys, cells + [""] * len(keys), strict=False))
            line = start + 2 + reader.line_num
    except csv.Error as error:
        raise UserError(f"{path}, line {line} has a quote that is not closed where its cell ends. {remedy}") from error


def _header(head: Sequence[str], columns: Mapping[str, str]) -> tuple[int, str, list[str]]:
    """The line and the delimiter that show the most of the wanted names, and then the most names."""
    wanted = {_plain(name) for name in columns.values()}
    readings = [
        (at, delimiter, next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), []))
        for at, line in enumerate(head)
        for delimiter in DELIMITERS
        if line.strip() and not re.match(r'(?i)"?sep=', line)
    ]
    return max(readings, key=lambda it: (len(wanted & {*map(_plain, it[2])}), -it[0], len(it[2])), default=(0, ",", []))
