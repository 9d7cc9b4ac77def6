"""The forecasting task."""

import copy
import logging
import math
import time
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Literal

import pandas as pd
import torch
from pandas import DataFrame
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
from lcx.models.forecast.base import Forecaster, History
from lcx.models.forecast.calibration import Calibration
from lcx.models.forecast.calls import fit_forecaster, raw_forecast, require_signatures
from lcx.models.forecast.quantiles import pinball
from lcx.tasks.ltsf.control import JunkWindows
from lcx.tasks.ltsf.examples import WindowExamples
from lcx.tasks.ltsf.forecast import Finisher, Forecast, Point
from lcx.tasks.ltsf.notes import baseline_in_words, leaderboard, verdict
from lcx.tasks.ltsf.prediction import example_forecast, future_table
from lcx.tasks.ltsf.scoring import FinalScorer, JunkScorer, ValidationScorer, baseline_seasons
from lcx.tasks.ltsf.spec import SeriesSpec
from lcx.tasks.ltsf.windows import Batch, Windows

log = logging.getLogger(__name__)

LOSSES: dict[str, Callable[..., Tensor]] = {"mse": F.mse_loss, "mae": F.l1_loss, "huber": F.huber_loss}
# The shares of trainer.max_time by which these are to have ended.
FIRST_FIT_SHARE = 0.6
REFITS_SHARE = 0.9


class Forecasting(Task[nn.Module, Windows]):
    """Forecast `horizon` steps from the `lookback` steps before them, as a point and as quantiles.

    The model is a `Forecaster`, or a plain module with the same `forward`. The task's own `forward` returns a raw
    forecast, [batch, horizon, channels, n], as `Calibration` takes it.
    """

    monitor = "val/mse"
    fastest_format = "tf32"
    directions = JunkScorer.directions
    costs = ("train_seconds", "peak_memory_bytes", "eval_seconds", "parameters", "bytes_sent")
    prediction_suffixes = (".csv", ".txt", "")
    artifact_names = ("leaderboard.csv",)
    can_refit = True
    passes_once = True

    def __init__(
        self,
        *,
        model: nn.Module,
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
        require_signatures(model)
        self.spec = spec
        self.criterion = LOSSES[loss]
        self.refit_every = refit_every
        self.cache = cache
        self.progress = progress
        self.max_time = max_time
        self.refits_before_test = bool(refit_every)
        self.calibration = Calibration(spec.season)
        self.finisher = Finisher(self.calibration, point, interval, sorted(set(quantiles)))
        declared = model if isinstance(model, Forecaster) else Forecaster  # a plain module has the defaults
        self.uses_covariates = declared.uses_covariates
        self.has_quantiles = declared.has_quantiles
        self.lookback = declared.context_length or spec.lookback
        # The model itself is kept as it was validated. These are fitted on all rows before the test, and on all rows.
        self.refitted = nn.ModuleDict({name: copy.deepcopy(model) for name in ("test", "all") if declared.refits})
        self.backtests: list[nn.Module] = []
        self.split: Callable[[SplitName], Windows] | None = None
        """The run's windows. There are none when a saved run predicts."""

    def items(self, data: Data[SeriesSpec, Windows], name: SplitName) -> Windows:
        return data.items(name).with_lookback(self.lookback)

    def prepare(self, data: Data[SeriesSpec, Windows], names: Sequence[SplitName]) -> None:
        self.split = lambda name: self.items(data, name)
        rules = self.split("train").panel.rules
        # An error in the table's units means something only where all values come from one column.
        has_one_unit = len(self.spec.columns) == 1 and not rules.columns_as_series
        self.headline = ("mse", "mae", *["mae_original"] * has_one_unit, "mase", "sql", "coverage")
        if isinstance(self.split("train"), JunkWindows):
            self.headline = ("mse", "mae", "kept_junk", "kept_clean")
        if self.spec.covariates and not self.uses_covariates:
            log.warning("This model ignores covariates. model=auto, ridge and patchtst are among those that use them.")
        if self.refit_every and not rules.test_windows:
            raise UserError("task.refit_every counts the windows of a backtest. Add data.test_windows=N.")
        if isinstance(self.model, Forecaster):
            self.model.prepare()

    def forward(self, batch: Batch, ctx: Context) -> Tensor:
        return raw_forecast(self.model, batch.history, ctx, self.spec.horizon)

    def test_step(self, batch: Batch, ctx: Context) -> Tensor:
        return self.backtest(batch, ctx)

    def loss(self, batch: Batch, ctx: Context) -> Tensor:
        raw = raw_forecast(self.model, batch.history, ctx, self.spec.horizon)
        if self.has_quantiles:
            errors = pinball(raw, batch.future)
        else:
            errors = self.criterion(raw[..., 0], batch.future, reduction="none")
        return (errors * batch.counted).sum() / batch.counted.sum().clamp(min=1)

    @property
    def can_fit_directly(self) -> bool:
        is_overridden = type(self).fit is not Forecasting.fit
        return is_overridden or isinstance(self.model, FitsItself)

    def fit(self, train: Windows) -> int:
        """Call the model's `fit(train, val)`, with `Examples`. In a refit, `val` is None."""
        if not isinstance(self.model, FitsItself):
            return 0
        val = self.split("val") if self.split else None
        began = time.monotonic()
        allowed = self.max_time or math.inf
        self._fit(self.model, train, val, began + allowed * (FIRST_FIT_SHARE if self.refitted else 1))
        if not self.model.state_dict():
            raise UserError(
                f"{type(self.model).__name__}.fit left nothing in its state_dict, so the saved run would forecast "
                "unfitted. Keep what it learns in parameters or buffers."
            )
        if val and self.refitted:
            self._fit_on_later_rows(val, began + allowed * REFITS_SHARE)
        return len(train)

    def use_refitted(self, model: nn.Module) -> None:
        super().use_refitted(model)
        self.refitted.clear()

    def before_test(self, refit: Callable[[Windows], nn.Module]) -> None:
        if self.refit_every and self.split:
            panel = self.split("test").panel
            count = panel.rules.test_windows or 0
            ends = (panel.lengths - left * self.spec.horizon for left in range(count, 0, -self.refit_every))
            self.backtests = [refit(Windows.to_train_on(panel, end.clip(0))).eval() for end in ends]

    def backtest(self, batch: Batch, ctx: Context) -> Tensor:
        """The raw forecast of test windows, each by the newest model that has seen none of its future."""
        if not self.backtests:
            return raw_forecast(self._model_for("test"), batch.history, ctx, self.spec.horizon)
        assert self.split
        assert self.refit_every
        test = self.split("test")
        place = (test.panel.rules.test_windows or 0) - 1 - test.windows_after(batch.ids)
        fits = torch.from_numpy(place // self.refit_every)
        parts: list[Tensor] = []
        for fit, count in zip(*fits.unique_consecutive(return_counts=True), strict=True):
            done = sum(map(len, parts))
            model = self.backtests[fit].to(batch.past.device)
            parts.append(raw_forecast(model, batch.history[done : done + count], ctx, self.spec.horizon))
        return torch.cat(parts)

    def scorer(self, name: SplitName, split: Windows) -> Scorer:
        if name != "test":
            return ValidationScorer(split, self.finisher)
        kind = JunkScorer if isinstance(split, JunkWindows) else FinalScorer
        return kind(
            split,
            self.finisher,
            seasons=self._baseline_seasons,
            forecast=self.test_forecast,
            kept_share=self.kept_share,
            ranks_covariates=self.uses_covariates and bool(self.spec.covariates),
        )

    def artifacts(self) -> dict[str, str]:
        board = self._leaderboard()
        return {} if board is None else {"leaderboard.csv": board.to_csv(index=False)}

    def notes(self, metrics: Mapping[str, float]) -> list[str]:
        lines: list[str] = []
        if self.split and "test/mae" in metrics:
            baseline = baseline_in_words(self.split("val").panel.table, self._baseline_seasons[-1])
            lines += verdict(metrics, baseline, self.finisher.interval)
        if (board := self._leaderboard()) is not None:
            lines += leaderboard(board)
        return lines

    def predict(self, inputs: Windows, batch_size: int) -> pd.DataFrame:
        model = self._model_for("all")

        @torch.no_grad()
        def forecast(batch: Batch) -> Forecast:
            raw = raw_forecast(model, self._on_device(batch).history, Context(), self.spec.horizon)
            return self.finisher.finish(batch, raw)

        windows = inputs.with_lookback(self.lookback)
        return future_table(windows, forecast, self.finisher.quantiles, batch_size)

    def example_output(self, example_input: pd.DataFrame) -> pd.DataFrame:
        return example_forecast(example_input, self.spec, self.finisher.quantiles)

    @torch.no_grad()
    def test_forecast(self, batch: Batch) -> Forecast:
        """The finished forecast of test windows, outside Lightning's loops. Both are on the CPU."""
        return self.finisher.finish(batch, self.backtest(self._on_device(batch), Context()))

    @torch.no_grad()
    def kept_share(self, history: History) -> Tensor | None:
        """The model's `kept_share` of a history. Both are on the CPU."""
        if not isinstance(self.model, Forecaster):
            return None
        kept = self.model.kept_share(history.to(self.device, self.float_dtype))
        return None if kept is None else kept.cpu()

    @cached_property
    def _baseline_seasons(self) -> list[int]:
        assert self.split
        return baseline_seasons(self.split("val"))

    def _leaderboard(self) -> DataFrame | None:
        return self.model.leaderboard() if isinstance(self.model, Forecaster) else None

    def _fit(self, model: nn.Module, train: Windows, val: Windows | None, deadline: float) -> None:
        assert isinstance(model, FitsItself)
        # Only the first fit has the cache, or a refit would find that one's results under its own keys.
        cache = self.cache if val else None
        examples = WindowExamples(train.with_lookback(self.lookback))
        held_out = WindowExamples(val) if val else None
        fit_forecaster(model, examples, held_out, deadline=deadline, cache=cache, progress=self.progress)

    def _fit_on_later_rows(self, val: Windows, deadline: float) -> None:
        """Fit the copies in `refitted`. Each starts from the fit before it, and has an equal share of the time left."""
        previous = self.model
        for done, (name, end) in enumerate({"test": val.end, "all": val.panel.lengths}.items()):
            self.progress("refitting", done, 2)
            model = self.refitted[name]
            model.load_state_dict(previous.state_dict())
            now = time.monotonic()
            self._fit(model, Windows.to_train_on(val.panel, end), None, now + (deadline - now) / (2 - done))
            previous = model

    def _model_for(self, name: str) -> nn.Module:
        return self.refitted[name] if self.refitted else self.model

    def _on_device(self, batch: Batch) -> Batch:
        dtype = self.float_dtype
        return Batch(*(each.to(self.device, dtype if each.is_floating_point() else None) for each in batch))
