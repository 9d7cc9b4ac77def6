"""Forecasts that learn nothing."""

import torch
from torch import Tensor

from lcx.core.errors import UserError
from lcx.core.mixer import Context
from lcx.core.options import Count
from lcx.models.forecast.base import Forecaster, History, WindowShape


class Naive(Forecaster):
    """Repeats the last value."""

    def __init__(self, *, spec: WindowShape) -> None:
        super().__init__()
        self.horizon = spec.horizon

    def forward(self, history: History, ctx: Context) -> Tensor:
        return history.values[:, -1:].expand(-1, self.horizon, -1)


class Seasonal(Forecaster):
    """Repeats the last `season` steps, which by default are the data's season."""

    def __init__(self, *, spec: WindowShape, season: Count | None = None) -> None:
        super().__init__()
        self.horizon = spec.horizon
        self.season = season or spec.season
        if self.season > spec.longest_lookback:
            raise UserError(
                f"model=seasonal needs a whole season of {self.season} steps, but task.lookback is {spec.lookback}. "
                f"Set task.lookback={self.season} or more, or a shorter data.season."
            )
        self.context_length = max(self.season, spec.lookback)

    def forward(self, history: History, ctx: Context) -> Tensor:
        steps = torch.arange(self.horizon, device=history.values.device)
        return history.values[:, steps % self.season - self.season]


class SeasonalMean(Forecaster):
    """The mean of the lookback's values at the same phase of the season."""

    def __init__(self, *, spec: WindowShape) -> None:
        super().__init__()
        self.horizon = spec.horizon
        self.season = spec.season if spec.season <= spec.lookback else 1

    def forward(self, history: History, ctx: Context) -> Tensor:
        values = history.values
        means = values[:, values.shape[1] % self.season :].unflatten(1, (-1, self.season)).mean(1)
        return means[:, torch.arange(self.horizon, device=values.device) % self.season]
