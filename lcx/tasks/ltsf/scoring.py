"""Forecast errors, summed in float64 over every observed value of every window."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import torch
from matplotlib.figure import Figure
from torch import Tensor

from lcx.core.task import Scorer
from lcx.tasks.ltsf import figures
from lcx.tasks.ltsf.intervals import Intervals
from lcx.tasks.ltsf.labels import label
from lcx.tasks.ltsf.windows import Batch, Windows, stride_within

if TYPE_CHECKING:
    from lcx.tasks.ltsf.task import Forecasting

CALIBRATION_BUDGET = 10_000_000  # validation errors held in memory
MOST_SERIES_METRICS = 1_000  # beyond this, only tables/series.csv lists every series


class Errors:
    """The errors of one forecaster on one split."""

    def __init__(self, windows: Windows) -> None:
        self.windows, self.panel = windows, windows.panel
        # The first axis holds the count, the sum of absolute errors and the sum of squared errors.
        self.by_series = torch.zeros(3, *self.panel.mean.shape, dtype=torch.float64)
        self.by_step = torch.zeros(3, self.panel.spec.horizon, dtype=torch.float64)

    def add(self, batch: Batch, forecast: Tensor) -> Tensor:
        """Returns the absolute errors, with NaN at holes."""
        observed = batch.observed.cpu()
        errors = (forecast.cpu().double() - batch.future.cpu()).abs().where(observed, 0)
        terms = torch.stack([observed.double(), errors, errors.square()])
        self.by_series.index_add_(1, torch.from_numpy(self.windows.locate(batch.ids)[0]), terms.sum(2))
        self.by_step += terms.sum((1, 3))
        return errors.float().where(observed, torch.nan)

    def metrics(self, prefix: str) -> dict[str, float]:
        count, absolute, squared = self.by_series.numpy()
        sums = {
            "mse": squared,
            "mae": absolute,
            "mse_original": squared * self.panel.std**2,
            "mae_original": absolute * self.panel.std,
        }
        metrics = {f"{prefix}/{name}": float(total.sum() / count.sum()) for name, total in sums.items()}
        if (defined := ~np.isnan(mase := self.mase())).any():
            metrics[f"{prefix}/mase"] = float(mase[defined].mean())
        return metrics

    def mase(self) -> np.ndarray:
        """[series, channels]. NaN where nothing was scored, or where seasonal naive made no error in training."""
        count, absolute, _ = self.by_series.numpy()
        return _ratio(absolute, count * self.panel.naive_error)

    def mse_by_step(self) -> np.ndarray:
        count, _, squared = self.by_step.numpy()
        return _ratio(squared, count)


class ValidationScorer(Scorer):
    """Scores the model, and calibrates its intervals on the same errors."""

    def __init__(self, windows: Windows, intervals: Intervals) -> None:
        self.errors, self.intervals = Errors(windows), intervals
        spec = windows.panel.spec
        self.keep_every = stride_within(CALIBRATION_BUDGET // spec.horizon, windows)
        self.kept: list[Tensor] = []

    def add(self, batch: Batch, output: Tensor) -> None:
        self.kept.append(self.errors.add(batch, output)[batch.ids.cpu() % self.keep_every == 0])

    def finish(self) -> dict[str, float]:
        self.intervals.calibrate(torch.cat(self.kept))
        return self.errors.metrics("val") | self.errors.windows.counts_for("val")


class FinalScorer(Scorer):
    """Scores the model, its intervals and the seasonal naive baseline on the test split."""

    def __init__(self, windows: Windows, task: "Forecasting") -> None:
        self.windows, self.task = windows, task
        self.errors, self.baseline = Errors(windows), Errors(windows)
        self.covered = 0

    def add(self, batch: Batch, output: Tensor) -> None:
        self.covered += int((self.errors.add(batch, output) <= self.task.intervals.half_width).sum())
        self.baseline.add(batch, self.windows.seasonal_naive(batch.ids))

    def finish(self) -> dict[str, float]:
        metrics = self.errors.metrics("test") | self.baseline.metrics("baseline")
        metrics["test/coverage"] = self.covered / float(self.errors.by_step[0].sum())
        metrics |= self.windows.counts_for("test")
        series = self.tables()["series"].dropna(subset="mase")
        if len(series) <= MOST_SERIES_METRICS:
            metrics |= {
                f"test/mase/{name}": float(mase) for name, mase in zip(series["series"], series["mase"], strict=True)
            }
        return metrics

    def tables(self) -> dict[str, pd.DataFrame]:
        panel = self.windows.panel
        count, absolute, squared = self.errors.by_series.numpy()
        columns = {
            "values": count.astype(int),
            "mse": _ratio(squared, count),
            "mae": _ratio(absolute, count),
            "mae_original": _ratio(absolute * panel.std, count),
            "mase": self.errors.mase(),
            "baseline_mase": self.baseline.mase(),
        }
        names = [label(panel.table, *index) for index in np.ndindex(count.shape)]
        return {"series": pd.DataFrame({"series": names} | {key: cells.ravel() for key, cells in columns.items()})}

    def figures(self) -> dict[str, Figure]:
        examples = self.windows[figures.example_ids(self.windows)]
        drawn = {
            "forecasts": figures.forecasts(
                self.windows, examples, self.task.forecast(examples.past), self.task.intervals
            ),
            "error_by_step": figures.error_by_step(self.errors.mse_by_step(), self.baseline.mse_by_step()),
        }
        if (kept := self.task.kept_share(examples.past)) is not None:
            drawn["ibf_patches"] = figures.kept_patches(self.windows, examples, kept)
        return drawn


def _ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    return numerator / np.where(denominator > 0, denominator, np.nan)
