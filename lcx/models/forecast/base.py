"""What a forecaster is given and what it returns."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Protocol, Self

import torch
from torch import Tensor, nn

from lcx.core.mixer import Context

if TYPE_CHECKING:
    from pandas import DataFrame

LEVELS = (0.01, 0.025, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.975, 0.99)
"""The quantiles that models forecast. Any that the user asks for is interpolated between them."""
MEDIAN = LEVELS.index(0.5)


class WindowShape(Protocol):
    """The part of the data's spec that a forecaster is built from."""

    @property
    def lookback(self) -> int: ...

    @property
    def longest_lookback(self) -> int:
        """The most that a model which chooses its own lookback may take. It is `lookback` if the user has set that."""

    @property
    def horizon(self) -> int: ...

    @property
    def season(self) -> int: ...

    @property
    def seasons(self) -> list[int]:
        """`season`, and after it the week if that is a longer cycle."""

    @property
    def columns(self) -> list[str]: ...

    @property
    def training_values(self) -> int: ...

    @property
    def calendar(self) -> list[int]:
        """How many codes each calendar feature has."""

    def categories(self, role: str) -> list[int]:
        """For each `known`, `observed` or `static` covariate, its number of categories, or 0 if it is numeric."""

    def with_lookback(self, steps: int) -> Self: ...


def _nothing() -> Tensor:
    return torch.empty(0)


@dataclass(frozen=True)
class History:
    """What is known when a forecast is made. Nothing in it is NaN.

    A numeric covariate is on the standard scale. A categorical one holds its category's number, or -1 for one that
    training never saw.
    """

    values: Tensor
    """The scaled past, [batch, lookback, channels]. A hole has the last value before it, and the steps before a
    series began repeat its first seasons."""
    present: Tensor = field(default_factory=_nothing)
    """Like `values`: False at the holes and before the series began."""
    zero: Tensor = field(default_factory=_nothing)
    """[batch, channels]: where 0 in the table's units lies on the scale of `values`."""
    known: Tensor = field(default_factory=_nothing)
    """[batch, lookback + horizon, known covariates]"""
    observed: Tensor = field(default_factory=_nothing)
    """[batch, lookback, past-only covariates]"""
    static: Tensor = field(default_factory=_nothing)
    """[batch, static covariates]"""
    calendar: Tensor = field(default_factory=_nothing)
    """[batch, lookback + horizon, calendar features], as integer codes of the local time."""

    def last(self, steps: int) -> Self:
        """The same forecasts with a lookback of at most `steps`."""
        if (cut := self.values.shape[1] - steps) <= 0:
            return self
        return replace(self, **{name: each[:, cut:] for name, each in vars(self).items() if each.ndim == 3})

    def __getitem__(self, rows: Tensor | slice) -> Self:
        """Some windows of the batch."""
        return replace(self, **{name: each[rows] for name, each in vars(self).items() if each.ndim > 1})

    def to(self, device: torch.device | str, dtype: torch.dtype = torch.float32) -> Self:
        """On `device`, with the floating-point fields in `dtype`."""
        tensors = vars(self)
        moved = {name: each.to(device, dtype if each.is_floating_point() else None) for name, each in tensors.items()}
        return replace(self, **moved)


class Examples(Protocol):
    """The windows of a split, series by series and in time order within each."""

    def __len__(self) -> int: ...

    def __getitem__(self, ids: Tensor) -> tuple[History, Tensor]:
        """Their histories, and their scaled futures [batch, horizon, channels] with NaN at the holes."""

    def batches(self, ids: Tensor | None = None) -> Iterator[tuple[History, Tensor]]:
        """The same for these windows, or for all, in parts that fit in memory."""

    def evenly(self, budget: int) -> Tensor:
        """The ids of about `budget` windows of one channel, spread evenly."""

    def draw(self, count: int, generator: torch.Generator) -> Tensor:
        """Random ids, more often of recent windows and of those that begin at the phase at which forecasts do."""

    def count_values(self) -> int:
        """How many distinct values the futures hold."""

    def with_lookback(self, steps: int) -> Self:
        """The same windows, with another length of history."""

    def naive_error(self, ids: Tensor) -> Tensor:
        """MASE's divisor on the scale of the values, [batch, channels]. NaN where there is none."""


class Forecaster(nn.Module, ABC):
    """Maps a window's history to its future. Only `forward` is required, and a plain module with it serves too.

    A model that is fitted without gradients also has `fit(train, val)`, which takes two `Examples`, or None as `val`
    when it is fitted again to more rows. It keeps what it learns in its `state_dict`. Its `fit` is also given those of
    these arguments that it names:

    - `deadline`: the `time.monotonic()` by which it should return, from `trainer.max_time`.
    - `cache`: a `ResultCache`, in which a resumed run finds the work that was done.
    - `progress`: a function of a stage, how much is done and the total, for the progress bar.
    """

    uses_covariates: bool = False
    """Whether it reads them. The task then measures how much each matters, and otherwise warns of them."""
    has_quantiles: bool = False
    """Whether it implements `quantiles`. For other models, the task makes quantiles from validation errors."""
    refits: bool = False
    """Whether the task fits it again on the rows up to the test, and on all rows for `predict`."""
    context_length: int | None = None
    """The steps of history that it is given, if not `task.lookback`. At most the spec's `longest_lookback`."""

    @abstractmethod
    def forward(self, history: History, ctx: Context) -> Tensor:
        """The scaled future, [batch, horizon, channels]."""

    def quantiles(self, history: History, ctx: Context) -> Tensor:
        """The scaled future at each of `LEVELS`, [batch, horizon, channels, levels]. The task puts them in order."""
        raise NotImplementedError

    def prepare(self) -> None:
        """Download whatever the model needs. It is called before anything runs, and by `lcx prepare`."""

    def leaderboard(self) -> "DataFrame | None":
        """A row for each candidate that the fit compared, for the summary and for leaderboard.csv."""
        return None

    def kept_share(self, history: History) -> Tensor | None:
        """For a model that filters its input: how much it keeps of each value, [batch, lookback, channels]."""
        return None


class QuantileForecaster(Forecaster):
    """A forecaster that implements `quantiles` alone. Its point forecast is their median."""

    has_quantiles = True

    def forward(self, history: History, ctx: Context) -> Tensor:
        return self.quantiles(history, ctx).sort(-1).values[..., MEDIAN]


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
