"""JSON objects, each with its place in the file for messages."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from lcx.core.errors import UserError

JSON_ENDINGS = (".jsonl", ".ndjson", ".json")
Placed = tuple[str, dict[str, Any]]


def json_lines(lines: Iterable[str], path: object) -> Iterator[Placed]:
    places = ((f"{path}, line {number}", line) for number, line in enumerate(lines, start=1))
    return (_checked(parsed(line, place), place) for place, line in places if line.strip())


def json_lines_or_list(text: str, path: object) -> Iterator[Placed]:
    if not text.lstrip().startswith("["):
        return json_lines(text.split("\n"), path)
    return (_checked(row, f"{path}, item {number}") for number, row in enumerate(parsed(text, str(path)), start=1))


def parsed(text: str, place: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{place} is not JSON ({error}). Give one whole object on each line.") from error


def require_object(value: Any, place: str) -> None:
    if not isinstance(value, dict):
        raise UserError(f'{place} must be one object, such as {{"text": "..."}}.')


def _checked(row: Any, place: str) -> Placed:
    require_object(row, place)
    try:
        json.dumps(row, ensure_ascii=False).encode()
    except UnicodeError as error:
        raise UserError(f"{place} holds half of a surrogate pair, which is no character.") from error
    return place, row
