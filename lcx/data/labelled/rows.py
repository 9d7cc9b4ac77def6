"""Texts and labels as a source has them, and how they are split."""

import json
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

from lcx.core.errors import UserError
from lcx.core.seeds import derive_seed
from lcx.data.splits import hashed_split


class Row(NamedTuple):
    text: str
    label: str


def cell_text(value: Any, place: str) -> str:
    if isinstance(value, dict | list):
        raise UserError(f"{place} has {json.dumps(value, default=str)[:40]} where one text or one label should be.")
    if value is None or value != value:
        return ""
    if isinstance(value, bool):
        return json.dumps(value)
    plain = int(value) if isinstance(value, float) and value.is_integer() else value
    return str(plain).replace("\r\n", "\n").replace("\r", "\n").strip()


def row_of(text: Any, label: Any, place: str) -> Row:
    row = Row(cell_text(text, place), unicodedata.normalize("NFC", " ".join(cell_text(label, place).split())))
    if not all(row):
        raise UserError(f"{place} has no {'label' if row.text else 'text'}. Fill it in, or remove the row.")
    return row


def gist(text: str) -> str:
    """A form that is equal for texts that differ only in case and spacing."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def shuffled(rows: Iterable[Row], seed: int) -> list[Row]:
    """The rows in an order that follows from their texts alone, and not from the file's order or any label."""
    return sorted(rows, key=lambda row: (derive_seed(seed, gist(row.text)), row))


def cut(rows: Sequence[Row], shares: Sequence[float], seed: int) -> list[list[Row]]:
    """Parts with these shares of the different texts, and a last one with the rest. Copies stay together."""
    return hashed_split(sorted(rows), lambda row: derive_seed(seed, gist(row.text)), shares)


def draw(rows: Sequence[Row], seed: int, balanced: bool) -> list[Row]:
    """The different texts in a random order, of which the first n are the demonstrations for n shots."""
    distinct = list({gist(row.text): row for row in shuffled(rows, seed)}.values())
    if not balanced:
        return distinct
    by_class: defaultdict[str, list[Row]] = defaultdict(list)
    for row in distinct:
        by_class[row.label].append(row)
    return [row for turn in zip_longest(*by_class.values()) for row in turn if row]
