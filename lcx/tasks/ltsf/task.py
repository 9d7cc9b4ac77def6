"""The forecasting task."""

import copy
import logging
import math
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, cast

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lcx.core.data import Data, Progress, SplitName
from lcx.core.errors import UserError
from lcx.core.mixer import Context
from lcx.core.options import Count, ForFit, OpenFraction
from lcx.core.protocols import FitsItself
from lcx.core.result_cache import ResultCache
from lcx.core.scorer import Scorer
from lcx.core.task import Task
from lcx.data.export import write_csv
from lcx.models.forecast.auto import Auto
from lcx.models.forecast.base import Forecaster, History, declared, raw_forecast
from lcx.models.forecast.calibration import Calibration
from lcx.models.forecast.chronos import Chronos
from lcx.models.forecast.patchtst import PatchTST
from lcx.models.forecast.quantiles import pinball
from lcx.tasks.ltsf.examples import WindowExamples
from lcx.tasks.ltsf.forecast import Finisher, Forecast, Point
from lcx.tasks.ltsf.notes import leaderboard, verdict
from lcx.tasks.ltsf.prediction import future_table
from lcx.tasks.ltsf.scoring import FinalScorer, ValidationScorer
from lcx.tasks.ltsf.spec import SeriesSpec
from lcx.tasks.ltsf.windows import Batch, Windows

log = logging.getLogger(__name__)

LOSSES: dict[str, Callable[..., Tensor]] = {"mse": F.mse_loss, "mae": F.l1_loss, "huber": F.huber_loss}
FIRST_FIT_SHARE, REFITS_SHARE = 0.6, 0.9  # of trainer.max_time, by which they are to have ended


class Forecasting(Task[Forecaster, Windows]):
    """Forecast `horizon` steps from the `lookback` steps before them, as a point and as quantiles.

    `forward` returns a raw forecast, [batch, horizon, channels, n], as `Calibration` takes it.
    """

    monitor = "val/mse"
    directions = FinalScorer.directions
    prediction_suffixes = (".csv", ".txt", "")
    artifact_names = ("leaderboard.csv",)
    can_refit = True
    passes_once = True

    def __init__(
        self,
        *,
        model: Forecaster,
        spec: SeriesSpec,
        cache: ResultCache,
        progress: Progress,
        max_time: float | None,
        loss: ForFit[Literal["mse", "mae", "huber"]],
        interval: OpenFraction,
        quantiles: list[OpenFraction],
        point: Point,
        refit_every: Count | None,
    ) -> None:
        super().__init__(model)
        self.spec, self.criterion, self.refit_every = spec, LOSSES[loss], refit_every
        self.cache = cache
        self.progress = progress
        self.max_time = max_time
        self.refits_before_test = bool(refit_every)
        self.calibration = Calibration(spec.season)
        self.finisher = Finisher(self.calibration, point, interval, sorted(set(quantiles)))
        # An error in the table's units means something only where all values share them.
        has_one_unit = len(spec.columns) == 1 and spec.id_column != "series"
        self.headline = ("mse", "mae", *["mae_original"] * has_one_unit, "mase", "sql", "coverage")
        # The model itself is kept as it was validated. These are fitted on all rows before the test, and on all rows.
        self.refitted = nn.ModuleDict(
            {name: copy.deepcopy(model) for name in ("test", "all") if declared(model, "refits")}
        )
        self.backtests: list[Forecaster] = []
        self.split: Callable[[SplitName], Windows] | None = None
        """The run's windows. There are none when a saved run predicts."""
        self.baseline = ""
        """What the baseline repeats, once the test has been scored."""

    def items(self, data: Data[SeriesSpec, Windows], name: SplitName) -> Windows:
        return self._for_the_model(data.items(name))

    def prepare(self, data: Data[SeriesSpec, Windows], names: Sequence[SplitName]) -> None:
        self.split = lambda name: self.items(data, name)
        if self.spec.covariates and not declared(self.model, "uses_covariates"):
            log.warning("This model ignores covariates. model=auto, ridge and patchtst are among those that use them.")
        for module in self.model.modules():
            if isinstance(module, Chronos):
                module.load()
        if self.refit_every and not self.split("train").panel.rules.test_windows:
            raise UserError("task.refit_every counts the windows of a backtest. Add data.test_windows=N.")

    def forward(self, batch: Batch, ctx: Context) -> Tensor:
        return raw_forecast(self.model, batch.history, ctx)

    def test_step(self, batch: Batch, ctx: Context) -> Tensor:
        return self.backtest(batch, ctx)

    def loss(self, batch: Batch, ctx: Context) -> Tensor:
        if declared(self.model, "has_quantiles"):
            errors = pinball(self.model.quantiles(batch.history, ctx), batch.future)
        else:
            errors = self.criterion(self.model(batch.history, ctx), batch.future, reduction="none")
        return (errors * batch.counted).sum() / batch.counted.sum().clamp(min=1)

    @property
    def can_fit_directly(self) -> bool:
        is_overridden = type(self).fit is not Forecasting.fit
        return is_overridden or isinstance(self.model, FitsItself)

    def fit(self, train: Windows) -> int:
        """Call the model's `fit(train, val)`, with `Examples`. In a refit, `val` is None."""
        model: nn.Module = self.model
        if not isinstance(model, FitsItself):
            return 0
        windows, val = self._for_the_model(train), self.split("val") if self.split else None
        began, allowed = time.monotonic(), self.max_time or math.inf
        self.model.deadline = began + allowed * (FIRST_FIT_SHARE if self.refitted else 1)
        if isinstance(model, Auto):
            model.fit(WindowExamples(windows), val and WindowExamples(val), self.cache, self.progress)
        else:
            model.fit(WindowExamples(windows), val and WindowExamples(val))
        if not self.model.state_dict():
            raise UserError(
                f"{type(model).__name__}.fit left nothing in its state_dict, so the saved run would forecast unfitted. "
                "Keep what it learns in parameters or buffers."
            )
        if val and self.refitted:
            self._fit_on_later_rows(val, began + allowed * REFITS_SHARE)
        return len(windows)

    def use_refitted(self, model: Forecaster) -> None:
        super().use_refitted(model)
        self.refitted.clear()

    def before_test(self, refit: Callable[[Windows], Forecaster]) -> None:
        if self.refit_every and self.split:
            panel = self.split("test").panel
            count = panel.rules.test_windows or 0
            ends = (panel.lengths - left * self.spec.horizon for left in range(count, 0, -self.refit_every))
            self.backtests = [refit(Windows.to_train_on(panel, end.clip(0))).eval() for end in ends]
            self.backtest_of_window = (torch.arange(count) // self.refit_every).flip(0)  # from the last window back

    def backtest(self, batch: Batch, ctx: Context) -> Tensor:
        """The raw forecast of test windows, each by the newest model that has seen none of its future."""
        if not self.backtests:
            return raw_forecast(self._model_for("test"), batch.history, ctx)
        assert self.split
        windows_after = torch.from_numpy(self.split("test").windows_after(batch.ids))
        fits = self.backtest_of_window[windows_after]
        parts: list[Tensor] = []
        for fit, count in zip(*fits.unique_consecutive(return_counts=True), strict=True):
            done = sum(map(len, parts))
            model = self.backtests[fit].to(batch.past.device)
            parts.append(raw_forecast(model, batch.history[done : done + count], ctx))
        return torch.cat(parts)

    def scorer(self, name: SplitName, split: Windows) -> Scorer:
        if name != "test":
            return ValidationScorer(split, self.finisher)
        assert self.split
        return FinalScorer(split, self.split("val"), self)

    def artifacts(self) -> dict[str, str]:
        return {"leaderboard.csv": self.model.leaderboard().to_csv(index=False)} if isinstance(self.model, Auto) else {}

    def notes(self, metrics: Mapping[str, float]) -> list[str]:
        board = leaderboard(self.model.leaderboard()) if isinstance(self.model, Auto) else []
        return [*verdict(metrics, self.baseline, self.finisher.interval), *board]

    def write_predictions(self, inputs: Windows, output: Path, batch_size: int) -> None:
        model = self._model_for("all")

        @torch.no_grad()
        def forecast(batch: Batch) -> Forecast:
            return self.finisher.finish(batch, raw_forecast(model, self._on_device(batch).history, Context()))

        write_csv(future_table(self._for_the_model(inputs), forecast, self.finisher.quantiles, batch_size), output)

    @torch.no_grad()
    def test_forecast(self, batch: Batch) -> Forecast:
        """That of test windows on the CPU, outside Lightning's loops."""
        return self.finisher.finish(batch, self.backtest(self._on_device(batch), Context()))

    @torch.no_grad()
    def kept_share(self, history: History) -> Tensor | None:
        """How much of each step IBF keeps, if the model has it."""
        if not isinstance(self.model, PatchTST):
            return None
        kept = self.model.kept_share(history.to(self.device, self.float_dtype))
        return None if kept is None else kept.cpu()

    def _fit_on_later_rows(self, val: Windows, deadline: float) -> None:
        """Each fit starts from the one before it, and has an equal share of the time that is left."""
        latest: Any = self.model
        for done, (name, end) in enumerate({"test": val.end, "all": val.panel.lengths}.items()):
            self.progress("refitting", done, 2)
            state, latest = latest.state_dict(), self.refitted[name]
            latest.load_state_dict(state)
            latest.deadline = time.monotonic() + (deadline - time.monotonic()) / (2 - done)
            latest.fit(WindowExamples(self._for_the_model(Windows.to_train_on(val.panel, end))), None)

    def _model_for(self, name: str) -> Forecaster:
        return cast(Forecaster, self.refitted[name]) if self.refitted else self.model

    def _for_the_model(self, split: Windows) -> Windows:
        return split.with_lookback(declared(self.model, "context_length") or self.spec.lookback)

    def _on_device(self, batch: Batch) -> Batch:
        dtype = self.float_dtype
        return Batch(*(each.to(self.device, dtype if each.is_floating_point() else None) for each in batch))
