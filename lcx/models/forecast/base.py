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
    """The description of the data from which a forecaster is built, which its constructor receives as `spec`."""

    @property
    def lookback(self) -> int:
        """The number of past steps in a window."""

    @property
    def longest_lookback(self) -> int:
        """The longest lookback that a model may choose for itself. It equals `lookback` if the user has set that."""

    @property
    def horizon(self) -> int:
        """The number of future steps to forecast."""

    @property
    def season(self) -> int:
        """The number of steps in the data's cycle."""

    @property
    def seasons(self) -> list[int]:
        """The lengths of the data's cycles in steps: `season`, and then the week if that is longer."""

    @property
    def columns(self) -> list[str]:
        """The names of the columns to forecast, one for each channel."""

    @property
    def training_values(self) -> int:
        """The number of target values in the training set."""

    @property
    def calendar(self) -> list[int]:
        """The number of possible values of each calendar feature, such as 7 for the weekday."""

    def categories(self, role: str) -> list[int]:
        """The number of categories of each covariate with this role, or 0 for a numeric one.

        The role is "known", "observed" or "static".
        """

    def with_lookback(self, steps: int) -> Self: ...


def _nothing() -> Tensor:
    return torch.empty(0)


@dataclass(frozen=True)
class History:
    """A forecaster's input: all that is known when a batch of forecasts is made. It contains no NaN.

    A numeric covariate is standardised. A categorical one holds its category's number, or -1 for a category that
    training never saw.
    """

    values: Tensor
    """The standardised past values, [batch, lookback, channels].

    A missing value is filled with the last one before it. Steps before a series began repeat its first seasons.
    """
    present: Tensor = field(default_factory=_nothing)
    """A mask with the shape of `values`, which is False at missing values and before the series began."""
    zero: Tensor = field(default_factory=_nothing)
    """The standardised value that corresponds to 0 in the table's units, [batch, channels]."""
    known: Tensor = field(default_factory=_nothing)
    """The covariates that are known in advance, [batch, lookback + horizon, covariates]."""
    observed: Tensor = field(default_factory=_nothing)
    """The covariates that are known only up to the present, [batch, lookback, covariates]."""
    static: Tensor = field(default_factory=_nothing)
    """The covariates that are constant within a series, [batch, covariates]."""
    calendar: Tensor = field(default_factory=_nothing)
    """Integer features of the local time, such as the weekday, [batch, lookback + horizon, features]."""

    def last(self, steps: int) -> Self:
        """Return this history with its lookback cut to at most the last `steps` steps."""
        if (cut := self.values.shape[1] - steps) <= 0:
            return self
        return replace(self, **{name: each[:, cut:] for name, each in vars(self).items() if each.ndim == 3})

    def __getitem__(self, rows: Tensor | slice) -> Self:
        """Return the history of the windows at these rows of the batch."""
        return replace(self, **{name: each[rows] for name, each in vars(self).items() if each.ndim > 1})

    def to(self, device: torch.device | str, dtype: torch.dtype = torch.float32) -> Self:
        """Return this history on `device`, with its floating-point fields in `dtype`."""
        tensors = vars(self)
        moved = {name: each.to(device, dtype if each.is_floating_point() else None) for name, each in tensors.items()}
        return replace(self, **moved)


class Examples(Protocol):
    """The windows of a split, series by series and in time order within each."""

    def __len__(self) -> int: ...

    def __getitem__(self, ids: Tensor) -> tuple[History, Tensor]:
        """Return these windows' histories and standardised futures, [batch, horizon, channels], NaN where missing."""

    def batches(self, ids: Tensor | None = None) -> Iterator[tuple[History, Tensor]]:
        """Yield the histories and futures of these windows, or of all windows, in batches that fit in memory."""

    def evenly(self, budget: int) -> Tensor:
        """Return evenly spaced window ids, so that the windows times their channels come to at most about `budget`."""

    def draw(self, count: int, generator: torch.Generator) -> Tensor:
        """Draw `count` random window ids.

        Recent windows are likelier, as are those that begin at the same point of the season as the forecasts will.
        """

    def count_values(self) -> int:
        """Count the values to forecast. A value that lies in several windows counts once."""

    def with_lookback(self, steps: int) -> Self:
        """Return the same windows with a lookback of `steps`."""

    def naive_error(self, ids: Tensor) -> Tensor:
        """Return the divisor of MASE, [batch, channels]: the seasonal naive forecast's past error, standardised.

        It is NaN where that error is 0 or the history is too short.
        """


class Forecaster(nn.Module, ABC):
    """A model that maps a window's history to its future. Only `forward` is required, so a plain module works too.

    A model that is fitted without gradients also defines `fit(train, val)`, and keeps what it learns in its
    `state_dict`. Both arguments are `Examples`, but `val` is None when the model is refitted to more rows. `fit` also
    receives any of these arguments that its signature names:

    - `deadline`: the `time.monotonic()` by which `fit` should return, from `trainer.max_time`.
    - `cache`: a `ResultCache`, in which a resumed run finds the work that was done.
    - `progress`: a function to call with a stage's name, the work done and the total, for the progress bar.
    """

    uses_covariates: bool = False
    """Whether the model reads covariates. If so, the task measures their importance. If not, it warns of any given."""
    has_quantiles: bool = False
    """Whether the model implements `quantiles`. If not, the task derives quantiles from the validation errors."""
    refits: bool = False
    """Whether the task refits the model on all rows before the test set, and on all rows for `lcx predict`."""
    context_length: int | None = None
    """The past steps that the model receives, if not `task.lookback`. The limit is the spec's `longest_lookback`."""

    @abstractmethod
    def forward(self, history: History, ctx: Context) -> Tensor:
        """Return the standardised forecast, [batch, horizon, channels]."""

    def quantiles(self, history: History, ctx: Context) -> Tensor:
        """Return the standardised quantiles, [batch, horizon, channels, levels]. The task sorts any that cross.

        The levels are the 15 of `lcx.models.forecast.base.LEVELS`, from 0.01 to 0.99.
        """
        raise NotImplementedError

    def prepare(self) -> None:
        """Download whatever the model needs. lcx calls this before a run starts, and in `lcx prepare`."""

    def leaderboard(self) -> "DataFrame | None":
        """Return a table with a row for each candidate that `fit` compared, for the summary and leaderboard.csv."""
        return None

    def kept_share(self, history: History) -> Tensor | None:
        """Return the fraction of each input value that a filtering model keeps, [batch, lookback, channels]."""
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
