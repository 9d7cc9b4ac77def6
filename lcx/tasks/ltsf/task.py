"""The forecasting task."""

from collections.abc import Callable
from pathlib import Path
from typing import Literal, cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lcx.core.data import Split, SplitName
from lcx.core.errors import UserError
from lcx.core.mixer import Context
from lcx.core.options import OpenFraction
from lcx.core.task import FitsItself, Scorer, Selection, Task
from lcx.data.export import write_csv
from lcx.models.forecast.base import Forecaster, History
from lcx.models.forecast.patchtst import PatchTST
from lcx.tasks.ltsf.intervals import Intervals
from lcx.tasks.ltsf.prediction import future_table
from lcx.tasks.ltsf.scoring import FinalScorer, ValidationScorer
from lcx.tasks.ltsf.windows import Batch, Windows, stride_within

LOSSES: dict[str, Callable[..., Tensor]] = {"mse": F.mse_loss, "mae": F.l1_loss, "huber": F.huber_loss}


class Forecasting(Task):
    """Forecast `horizon` steps from the `lookback` steps before them."""

    selection = Selection("val/mse", "minimize")
    headline = ("mse", "mae", "mase")
    prediction_suffixes = (".csv", ".txt", "")
    can_refit = True
    passes_once = True

    def __init__(self, *, model: Forecaster, loss: Literal["mse", "mae", "huber"], interval: OpenFraction) -> None:
        super().__init__(model)
        self.criterion = LOSSES[loss]
        self.intervals = Intervals(interval)

    def forward(self, batch: Batch) -> Tensor:
        return self.model(History(batch.past), Context(measures=self.measures))

    def loss(self, batch: Batch) -> Tensor:
        ctx = Context()
        errors = self.criterion(self.model(History(batch.past), ctx), batch.future, reduction="none")
        return (errors * batch.observed).sum() / batch.observed.sum().clamp(min=1) + sum(ctx.losses.values())

    @property
    def can_fit_directly(self) -> bool:
        is_overridden = type(self).fit_directly is not Forecasting.fit_directly
        return is_overridden or isinstance(self.model, FitsItself)

    def fit_directly(self, train: Split) -> int:
        """Give the model's `fit` pairs of past [batch, lookback, channels] and future [batch, horizon, channels].

        Both are scaled, and the future is NaN at its holes. A model with `max_windows` gets about that many windows
        of one channel, spread evenly.
        """
        model: nn.Module = self.model
        if not isinstance(model, FitsItself):
            return 0
        windows = cast(Windows, train)
        max_windows = getattr(model, "max_windows", None)
        ids = torch.arange(0, len(windows), stride_within(max_windows, windows) if max_windows else 1)
        batches = (windows[chunk] for chunk in ids.split(max(1, 4096 // len(windows.panel.spec.columns))))
        model.fit((batch.past, batch.future.where(batch.observed, torch.nan)) for batch in batches)
        if not self.model.state_dict():
            raise UserError(
                f"{type(model).__name__}.fit left nothing in its state_dict, so the saved run would forecast unfitted. "
                "Keep what it learns in parameters or buffers."
            )
        return len(ids)

    def scorer(self, name: SplitName, split: Split) -> Scorer:
        windows = cast(Windows, split)
        return FinalScorer(windows, self) if name == "test" else ValidationScorer(windows, self.intervals)

    def write_predictions(self, inputs: Split, output: Path, batch_size: int) -> None:
        write_csv(future_table(cast(Windows, inputs), self.forecast, self.intervals.half_width, batch_size), output)

    @torch.no_grad()
    def forecast(self, past: Tensor) -> Tensor:
        """The scaled future of CPU windows, outside Lightning's loops."""
        return self.model(self._history(past), Context()).cpu()

    @torch.no_grad()
    def kept_share(self, past: Tensor) -> Tensor | None:
        """How much of each step IBF keeps, if the model has it."""
        kept = self.model.kept_share(self._history(past)) if isinstance(self.model, PatchTST) else None
        return None if kept is None else kept.cpu()

    def _history(self, past: Tensor) -> History:
        return History(past.to(self.device, cast(torch.dtype, self.dtype)))
