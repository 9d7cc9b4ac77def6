"""What a forecaster knows of its data, and keeps in its checkpoint."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class SeriesSpec:
    lookback: int
    horizon: int
    season: int
    frequency: str
    dayfirst: bool | None
    id_column: str | None
    """These two are as the reader inferred them, since a short new file may not show them."""
    test_begins: int
    """Microseconds since 1970. Rows before this were trained or validated on."""
    columns: list[str]
    """The channels of each series."""
    mean: dict[str, list[float]]
    """By series, then by channel. The one series of a wide table is named ""."""
    std: dict[str, list[float]]
    marks: dict[str, Any] | None = None
    """Of all that the weights were trained or selected on, as `lcx.data.marks.Marks`."""
