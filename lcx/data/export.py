"""Writing tables that are safe to open in a spreadsheet."""

import re
from pathlib import Path

import pandas as pd

from lcx.core.files import atomically

_FORMULA = re.compile(r"(?![+-]?\d+(\.\d+)?$)[=+\-@\t\r]")


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write atomically. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    safe = table.rename(columns=_as_text)
    for column in safe.select_dtypes(exclude=["number", "datetime", "datetimetz"]):
        safe[column] = safe[column].map(_as_text)
    with atomically(path) as draft:
        safe.to_csv(draft, index=False)


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
