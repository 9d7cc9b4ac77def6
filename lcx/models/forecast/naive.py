"""Forecasts that learn nothing."""

import torch
from torch import Tensor

from lcx.core.errors import UserError
from lcx.core.mixer import Context
from lcx.models.forecast.base import Forecaster, History, WindowShape


class Naive(Forecaster):
    """Repeats the last value."""

    def __init__(self, *, spec: WindowShape) -> None:
        super().__init__()
        self.horizon = spec.horizon

    def forward(self, history: History, ctx: Context) -> Tensor:
        return history.values[:, -1:].expand(-1, self.horizon, -1)


class Seasonal(Forecaster):
    """Repeats the last season."""

    def __init__(self, *, spec: WindowShape) -> None:
        super().__init__()
        if spec.season > spec.lookback:
            raise UserError(
                f"model=seasonal needs a whole season of {spec.season} steps, but task.lookback is {spec.lookback}. "
                f"Set task.lookback={spec.season} or more, or a shorter data.season."
            )
        self.horizon, self.season = spec.horizon, spec.season

    def forward(self, history: History, ctx: Context) -> Tensor:
        steps = torch.arange(self.horizon, device=history.values.device)
        return history.values[:, steps % self.season - self.season]
