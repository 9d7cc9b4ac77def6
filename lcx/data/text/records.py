"""Rows of text with named columns: CSV, TSV, JSON lines, or a JSON list."""

import csv
import io
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from lcx.core.errors import UserError, suggest
from lcx.data.text.files import explaining_faults

MOST_BYTES = 500 * 10**6
DELIMITERS = ",\t;|"
HEAD_LINES = 20
JSON_ENDINGS = (".jsonl", ".ndjson", ".json")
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
    rows = _json_rows(text, path) if ending in JSON_ENDINGS else _table_rows(text, path, columns)
    records = [Record(place, cells, [cells[key] for key in _find(cells, columns, place)]) for place, cells in rows]
    if not records:
        raise UserError(f"{path} has no rows.")
    return records


def read_text(path: Path, encoding: str) -> str:
    """Its line ends all become \\n."""
    with explaining_faults(path, encoding):
        if path.stat().st_size > MOST_BYTES:
            raise UserError(f"{path} is larger than the limit of {MOST_BYTES / 1e6:g} MB. Give a sample of its rows.")
        if "\0" in (text := path.read_text(encoding)):
            raise UnicodeError
    return text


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


def _json_rows(text: str, path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    if text.lstrip().startswith("["):
        rows = ((f"{path}, item {number}", row) for number, row in enumerate(_parsed(text, str(path)), start=1))
    else:
        lines = ((f"{path}, line {number}", line) for number, line in enumerate(text.split("\n"), start=1))
        rows = ((place, _parsed(line, place)) for place, line in lines if line.strip())
    for place, row in rows:
        if not isinstance(row, dict):
            raise UserError(f"{place} must be one object, with a value for each column.")
        yield place, row


def _parsed(text: str, place: str) -> Any:
    try:
        json.dumps(value := json.loads(text), ensure_ascii=False).encode()
    except UnicodeError as error:
        raise UserError(f"{place} holds half of a surrogate pair, which is no character.") from error
    except (ValueError, RecursionError) as error:
        raise UserError(f"{place} is not JSON ({error}). Give an object on each line, or a list of them.") from error
    return value


def _table_rows(text: str, path: Path, columns: Mapping[str, str]) -> Iterator[tuple[str, dict[str, Any]]]:
    lines = io.StringIO(text).readlines()
    start, delimiter, names = _header(lines[:HEAD_LINES], columns)
    delimiter = delimiter if len(names) > 1 else "\0"  # with one column, a comma is text
    _find(names, columns, str(path))
    if twice := next((name for at, name in enumerate(names) if name.strip() and name in names[:at]), None):
        raise UserError(f"{path} has two columns called {twice!r}. Rename one.")
    keys = [name if name.strip() else f"column {at + 1}" for at, name in enumerate(names)]
    csv.field_size_limit(MOST_BYTES)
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
