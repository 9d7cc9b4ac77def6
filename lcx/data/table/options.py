"""What the user may say about a table."""

from dataclasses import dataclass
from typing import Literal

DecimalMark = Literal["point", "comma"]


@dataclass(frozen=True, kw_only=True)
class TableFormat:
    """Each field is the config key `data.<field>`. None leaves the choice to the table's contents."""

    time_column: str | None = None
    id_column: str | None = None
    targets: list[str] | None = None
    sheet: str | None = None
    encoding: str = "utf-8-sig"
    decimal: DecimalMark | None = None
    dayfirst: bool | None = None
    timezone: str | None = None
    frequency: str | None = None
    duplicates: Literal["error", "first", "last", "mean"] = "error"
    missing: Literal["error", "mask", "fill"] = "error"
