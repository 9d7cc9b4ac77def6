"""What a forecaster is given and what it returns."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Protocol

from torch import Tensor, nn

from lcx.core.mixer import Context


class WindowShape(Protocol):
    """The part of the data's spec that a forecaster is built from."""

    @property
    def lookback(self) -> int: ...

    @property
    def horizon(self) -> int: ...

    @property
    def season(self) -> int: ...

    @property
    def columns(self) -> list[str]: ...


@dataclass(frozen=True)
class History:
    """What is known when the forecast is made. It is a record, so that it can grow without breaking a model."""

    values: Tensor
    """The scaled past, [batch, lookback, channels], with nothing missing."""


class Forecaster(nn.Module, ABC):
    @abstractmethod
    def forward(self, history: History, ctx: Context) -> Tensor:
        """The scaled future, [batch, horizon, channels]."""


class WindowScale:
    """RevIN without its affine terms (Kim et al., ICLR 2022): each window and channel on its own standard scale."""

    def __init__(self, past: Tensor) -> None:
        series = past.mT.contiguous()
        self.mean = series.mean(-1, keepdim=True)
        self.spread = ((series - self.mean).square().mean(-1, keepdim=True) + 1e-5).sqrt()
        self.series = (series - self.mean) / self.spread  # [batch, channels, lookback]

    def undo(self, forecast: Tensor) -> Tensor:
        """[batch, channels, horizon] on the standard scale to [batch, horizon, channels] on the window's."""
        return (forecast * self.spread + self.mean).mT
