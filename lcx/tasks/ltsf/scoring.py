"""Scoring the validation and test splits."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from torch import Tensor

from lcx.core.item_scores import ItemScores
from lcx.core.metrics import Directions
from lcx.core.scorer import Scorer
from lcx.models.forecast.base import LEVELS, History
from lcx.models.forecast.calibration import Sample
from lcx.models.forecast.quantiles import DECILES, at_levels, pinball
from lcx.tasks.ltsf import figures
from lcx.tasks.ltsf.control import JunkWindows
from lcx.tasks.ltsf.errors import Errors
from lcx.tasks.ltsf.forecast import Finisher, Forecast
from lcx.tasks.ltsf.importance import importance
from lcx.tasks.ltsf.labels import label
from lcx.tasks.ltsf.periods import PeriodErrors, Periods
from lcx.tasks.ltsf.prediction import backtest_table
from lcx.tasks.ltsf.windows import Batch, Windows, stride_within

CALIBRATION_VALUES = 300_000
MIN_CALIBRATION_WINDOWS = 8
BASELINE_WINDOWS = 20_000
GATED_WINDOWS = 1000
MAX_SERIES_METRICS = 1_000  # beyond this, only tables/series.csv lists every series


class ValidationScorer(Scorer):
    """Scores the model, and calibrates its quantiles on the same errors."""

    def __init__(self, windows: Windows, finisher: Finisher) -> None:
        self.windows = windows
        self.finisher = finisher
        self.errors = Errors(windows)
        spec = windows.panel.spec
        budget = max(CALIBRATION_VALUES // spec.horizon, MIN_CALIBRATION_WINDOWS * len(spec.columns))
        self.keep_every = stride_within(budget, windows)
        self.samples: list[Sample] = []
        self.sampled_ids: list[Tensor] = []

    def add(self, batch: Batch, output: Tensor) -> None:
        batch = batch.on_cpu()
        raw = output.cpu()
        sums = self.errors.add(batch, self.finisher.point_of(batch, raw))
        if self.keeps_items:
            self.by_period.add(batch.ids, sums)
        if (kept := batch.ids % self.keep_every == 0).any():
            sample = self.finisher.calibration.sample(
                batch.history[kept], raw[kept], batch.truth[kept], batch.floor[kept]
            )
            self.samples.append(sample)
            self.sampled_ids.append(batch.ids[kept])

    def finish(self) -> dict[str, float]:
        windows = self.windows
        quantiles, sample = self.finisher.calibration.fit(self.samples, windows.count_values())
        losses = pinball(at_levels(quantiles, DECILES).maximum(sample.floor[..., None]), sample.truth, DECILES)
        of_sample = Errors(windows)
        self.sampled_sums = of_sample.add(windows.with_lookback(1)[torch.cat(self.sampled_ids)], sample.truth, losses)
        self.sql = {name: value for name, value in of_sample.metrics("val").items() if name == "val/sql"}
        return self.errors.metrics("val") | self.sql | windows.counts_for("val")

    def item_scores(self) -> dict[str, ItemScores]:
        of_sample = PeriodErrors(self.by_period.periods)
        of_sample.add(torch.cat(self.sampled_ids), self.sampled_sums)
        return self.by_period.item_scores(self.errors.metrics("val")) | of_sample.item_scores(self.sql)

    @cached_property
    def by_period(self) -> PeriodErrors:
        return PeriodErrors(Periods(self.windows))


class FinalScorer(Scorer[Batch, Tensor]):
    """Scores the model, its quantiles and the seasonal naive baseline on the test split.

    Args:
        windows: The test split.
        finisher: What makes a `Forecast` of the task's output.
        seasons: Those that the baseline repeats.
        forecast: The model's forecast for any batch of `windows`, for the figures.
        kept_share: As `Forecaster.kept_share`, on the CPU.
        ranks_covariates: Whether to measure how much each covariate matters.
    """

    directions: ClassVar[Directions] = {"coverage": "task.interval", "windows": None, "filled": None}

    def __init__(
        self,
        windows: Windows,
        finisher: Finisher,
        *,
        seasons: list[int],
        forecast: Callable[[Batch], Forecast],
        kept_share: Callable[[History], Tensor | None],
        ranks_covariates: bool,
    ) -> None:
        self.windows = windows
        self.finisher = finisher
        self.seasons = seasons
        self.forecast = forecast
        self.kept_share = kept_share
        self.ranks_covariates = ranks_covariates
        self.errors = Errors(windows)
        self.baseline = Errors(windows)
        self.by_period = PeriodErrors(Periods(windows))
        self.covered = 0
        self.below, self.not_above = torch.zeros(2, len(LEVELS), dtype=torch.int64)
        rules = windows.panel.rules
        horizon = windows.panel.spec.horizon
        self.save_every = 1 if rules.test_windows else stride_within(rules.saved_forecasts // horizon, windows)
        self.saved: list[pd.DataFrame] = []

    def add(self, batch: Batch, output: Tensor) -> None:
        batch = batch.on_cpu()
        forecast = self.finisher.finish(batch, output)
        truth = batch.truth
        naive = self.windows.seasonal_naive(batch.ids, self.seasons)
        sums = self.errors.add(batch, forecast.point, pinball(forecast.quantiles(DECILES), batch.future, DECILES))
        self.baseline.add(batch, naive)
        covered = ((forecast.lower <= truth) & (truth <= forecast.upper)).sum(1)
        self.covered += int(covered.sum())
        self.by_period.add(batch.ids, sums, covered)
        quantiles = forecast.calibrated.maximum(forecast.floor[..., None])
        self.below += (truth[..., None] < quantiles).sum((0, 1, 2))
        self.not_above += (truth[..., None] <= quantiles).sum((0, 1, 2))
        if self.windows.panel.rules.saved_forecasts and (saved := batch.ids % self.save_every == 0).any():
            self.saved.append(backtest_table(self.windows, batch, saved, forecast, naive, self.finisher.quantiles))

    def finish(self) -> dict[str, float]:
        metrics = self.errors.metrics("test") | self.baseline.metrics("baseline")
        metrics["test/coverage"] = self.covered / self._count
        metrics |= self.windows.counts_for("test")
        series = self._series.dropna(subset="mase")
        if len(series) <= MAX_SERIES_METRICS:
            metrics |= {
                f"test/mase/{name}": float(mase) for name, mase in zip(series["series"], series["mase"], strict=True)
            }
        return metrics

    def item_scores(self) -> dict[str, ItemScores]:
        return self.by_period.item_scores(self.errors.metrics("test") | {"test/coverage": self.covered / self._count})

    def tables(self) -> dict[str, pd.DataFrame]:
        tables = {"series": self._series}
        if self.saved:
            tables["predictions"] = pd.concat(self.saved, ignore_index=True)
        return tables | ({} if self._importance is None else {"covariates": self._importance})

    def figures(self) -> dict[str, Figure]:
        return dict(self._figures())

    def _figures(self) -> Iterator[tuple[str, Figure]]:
        windows = self.windows
        examples = windows[figures.example_ids(windows)]
        naive = windows.seasonal_naive(examples.ids, self.seasons)
        forecast = self.forecast(examples)
        yield "forecasts", figures.forecasts(windows, examples, forecast, naive, self.finisher.interval)
        yield "error_by_step", figures.error_by_step(self.errors.mse_by_step(), self.baseline.mse_by_step())
        yield "calibration", figures.calibration(self.below.numpy() / self._count, self.not_above.numpy() / self._count)
        if self._importance is not None:
            yield "covariates", figures.importance(self._importance)
        if (kept := self.kept_share(examples.history)) is not None:
            yield "ibf_patches", figures.kept_patches(windows, examples, kept)

    @property
    def _count(self) -> float:
        return float(self.errors.by_step[0].sum())

    @cached_property
    def _series(self) -> pd.DataFrame:
        panel = self.windows.panel
        table = self.errors.of_each_series()
        table.insert(0, "series", [label(panel.table, *index) for index in np.ndindex(panel.mean.shape)])
        table.insert(6, "baseline_mase", self.baseline.of_each_series()["mase"])
        return table

    @cached_property
    def _importance(self) -> pd.DataFrame | None:
        return importance(self.windows, self.forecast) if self.ranks_covariates and len(self.windows) > 1 else None


class JunkScorer(FinalScorer):
    """In a positive control, it also scores how much of the junk and of the clean steps a model's gate keeps."""

    directions: ClassVar[Directions] = {**FinalScorer.directions, "kept_clean": None}
    windows: JunkWindows

    def finish(self) -> dict[str, float]:
        shares = []
        junk = []
        for batch in self.windows.batches(self.windows.evenly(GATED_WINDOWS)):
            if (kept := self.kept_share(batch.history)) is None:
                return super().finish()
            shares.append(kept)
            junk.append(self.windows.junk(batch.ids))
        kept = torch.cat(shares)
        is_junk = torch.cat(junk) != 0
        parts = {"test/kept_junk": kept[is_junk], "test/kept_clean": kept[~is_junk]}
        return super().finish() | {name: float(part.mean()) for name, part in parts.items() if len(part)}


def baseline_seasons(validation: Windows) -> list[int]:
    """The seasons up to the one whose repetition has the least absolute error on validation."""
    seasons = validation.panel.spec.seasons
    if len(seasons) == 1:
        return seasons
    errors = torch.zeros(len(seasons))
    for batch in validation.with_lookback(1).batches(validation.evenly(BASELINE_WINDOWS)):
        for index in range(len(seasons)):
            errors[index] += (validation.seasonal_naive(batch.ids, seasons[: index + 1]) - batch.truth).abs().nansum()
    return seasons[: int(errors.argmin()) + 1]
