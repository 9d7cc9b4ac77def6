"""What a forecaster knows of its data, and keeps in its checkpoint."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from lcx.tasks.ltsf.calendar import FEATURES

BySeries = dict[str, list[float]]
"""Values by a series' name, then by column. The one series of a wide table is named ""."""


@dataclass(frozen=True, kw_only=True)
class SeriesSpec:
    """The shape and scales of a table. `lcx.models.forecast.base.WindowShape` is the part that models read."""

    lookback: int
    longest_lookback: int
    horizon: int
    season: int
    seasons: list[int]
    frequency: str
    dayfirst: bool | None
    id_column: str | list[str] | None
    """`dayfirst` and `id_column` are as the reader inferred them, since a short new file may not show them."""
    is_numbered: bool = False
    """Whether the time axis holds step numbers."""
    timezone: str | None = None
    test_begins: int
    """Microseconds since 1970. No series' test began before this."""
    columns: list[str]
    """The channels of each series."""
    training_values: int = 0
    mean: BySeries
    std: BySeries
    negative: dict[str, list[bool]] = field(default_factory=dict)
    """For the series that were ever below 0 in training, the channels that were."""
    calendar_features: list[str] = field(default_factory=list)
    covariates: list[dict[str, Any]] = field(default_factory=list)
    """The fields of each `lcx.tasks.ltsf.covariates.Input`."""
    covariate_mean: BySeries = field(default_factory=dict)
    covariate_std: BySeries = field(default_factory=dict)
    marks: dict[str, Any] | None = None
    """The record of all that the weights were trained or selected on, as `lcx.data.marks.Marks`."""

    @property
    def calendar(self) -> list[int]:
        return [FEATURES[name].codes for name in self.calendar_features]

    def names(self, role: str) -> list[str]:
        return [each["name"] for each in self.covariates if each["role"] == role]

    def categories(self, role: str) -> list[int]:
        return [len(each["categories"] or ()) for each in self.covariates if each["role"] == role]

    def with_lookback(self, steps: int) -> Self:
        return replace(self, lookback=steps)
