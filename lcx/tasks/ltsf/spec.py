"""What a forecaster knows of its data, and keeps in its checkpoint."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class SeriesSpec:
    lookback: int
    horizon: int
    season: int
    frequency: str
    columns: list[str]
    """The channels of each series."""
    mean: dict[str, list[float]]
    """By series, then by channel. The one series of a wide table is named ""."""
    std: dict[str, list[float]]
