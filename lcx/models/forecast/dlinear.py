"""DLinear."""

from torch import Tensor, nn
from torch.nn import functional as F

from lcx.core.mixer import Context
from lcx.core.options import Count
from lcx.models.forecast.base import Forecaster, History, WindowShape


class DLinear(Forecaster):
    """One linear map for a moving average and one for the remainder (Zeng et al., AAAI 2023, arXiv 2205.13504)."""

    def __init__(self, *, spec: WindowShape, average_over: Count) -> None:
        super().__init__()
        self.average_over = average_over
        self.trend = nn.Linear(spec.lookback, spec.horizon)
        self.remainder = nn.Linear(spec.lookback, spec.horizon)

    def forward(self, history: History, ctx: Context) -> Tensor:
        series = history.values.mT
        edges = self.average_over // 2, (self.average_over - 1) // 2
        trend = F.avg_pool1d(F.pad(series, edges, mode="replicate"), self.average_over, stride=1)
        return (self.trend(trend) + self.remainder(series - trend)).mT
