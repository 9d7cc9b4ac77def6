"""Writing tables that are safe to open in a spreadsheet."""

import json
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from lcx.core.errors import UserError
from lcx.core.files import atomically, write_text

_FORMULA = re.compile(r"(?![+-]?\d+(\.\d+)?$)[=+\-@\t\r]")


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write atomically. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    safe = table.rename(columns=_as_text)
    for column in safe.select_dtypes(exclude=["number", "datetime", "datetimetz"]):
        safe[column] = pd.Series([*map(_as_text, safe[column])], safe.index, object)  # .map would make 7 into 7.0
    with atomically(path) as draft:
        safe.to_csv(draft, index=False)


def write_table(table: pd.DataFrame | Sequence[Mapping[str, Any]], path: Path) -> None:
    """Write a DataFrame or a list of rows, as JSON lines if the path ends in .jsonl, and otherwise as CSV."""
    if not isinstance(table, pd.DataFrame | list):
        raise UserError(
            f"The task's predict returns a {type(table).__name__}, and lcx writes only tables. Give the task a method "
            "write_predictions(inputs, output, batch_size)."
        )
    if path.suffix.lower() != ".jsonl":
        write_csv(table if isinstance(table, pd.DataFrame) else pd.DataFrame(table, dtype=object), path)
    elif isinstance(table, pd.DataFrame):
        write_text(path, table.to_json(orient="records", lines=True, date_format="iso", double_precision=15))
    else:
        write_text(path, "".join(json.dumps(row, ensure_ascii=False, default=str) + "\n" for row in table))


def joined(rows: Sequence[dict[str, Any]], results: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Each of a user's rows with its results, whose names begin with new_ if any of them is taken."""
    prefix = free_prefix("new_", results[0] if results else (), {name for row in rows for name in row})
    pairs = zip(rows, results, strict=True)
    return [row | {prefix + name: value for name, value in result.items()} for row, result in pairs]


def free_prefix(word: str, names: Collection[str], taken: Collection[object]) -> str:
    """`word`, repeated as often as it takes for none of `names` to be `taken` once they begin with it."""
    prefix = ""
    while any(prefix + name in taken for name in names):
        prefix += word
    return prefix


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
