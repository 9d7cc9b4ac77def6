"""Forecast errors, summed in float64 over every real value of every window."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from lcx.tasks.ltsf.windows import Batch, Windows

SUMS = ("values", "absolute", "squared", "size", "smape_values", "smape", "scaled_values", "mase", "sql")


class Errors:
    """The errors of one forecaster on one split."""

    def __init__(self, windows: Windows) -> None:
        self.windows = windows
        self.panel = windows.panel
        series, channels = self.panel.mean.shape
        self.by_series = torch.zeros(len(SUMS), series, channels, dtype=torch.float64)
        # The last three sums again, for the last window of every series, the one before it, and so on.
        self.by_window = torch.zeros(3, int(windows.counts.max()), channels, dtype=torch.float64)
        self.by_step = torch.zeros(2, self.panel.spec.horizon, dtype=torch.float64)  # values, squared
        self.has_quantiles = False

    def add(self, batch: Batch, point: Tensor, quantile_loss: Tensor | None = None) -> Tensor:
        """Add a batch on the CPU, and return its `SUMS`, [sums, batch, channels].

        `point` and `quantile_loss` are [batch, horizon, channels], on the standard scale.
        """
        counted = batch.counted
        truth = batch.future.double()
        zero = batch.zero[:, None].double()
        errors = (point.double() - truth).abs().where(counted, 0)
        size = (truth - zero).abs() * counted
        both_sizes = size + (point.double() - zero).abs() * counted
        ratios = (2 * errors / both_sizes).where(both_sizes > 0, 0)
        losses = torch.zeros_like(errors) if quantile_loss is None else quantile_loss.double().where(counted, 0)
        self.has_quantiles |= quantile_loss is not None

        squared = errors.square()
        sums = [each.sum(1).double() for each in (counted, errors, squared, size, both_sizes > 0, ratios)]
        divisor = self.windows.naive_error(batch.ids).double()
        scaled = torch.stack([sums[0], sums[1] / divisor, losses.sum(1) / divisor]).where(~divisor.isnan(), 0)
        series = torch.from_numpy(self.windows.locate(batch.ids)[0])
        window_sums = torch.cat([torch.stack(sums), scaled])
        self.by_series.index_add_(1, series, window_sums)
        self.by_window.index_add_(1, torch.from_numpy(self.windows.windows_after(batch.ids)), scaled)
        self.by_step += torch.stack([counted.sum((0, 2)), squared.sum((0, 2))])
        return window_sums

    def metrics(self, prefix: str) -> dict[str, float]:
        sums = self._sums
        std = self.panel.std
        count = sums["values"].sum()
        metrics = {
            "mse": sums["squared"].sum() / count,
            "mae": sums["absolute"].sum() / count,
            "mse_original": (sums["squared"] * std**2).sum() / count,
            "mae_original": (sums["absolute"] * std).sum() / count,
        }
        may_be_undefined = {
            "mase": self._scaled("mase"),
            "sql": self._scaled("sql") if self.has_quantiles else np.nan,
            "wape": _mean(ratio((sums["absolute"] * std).sum(0), (sums["size"] * std).sum(0))),
            "smape": _mean(ratio(sums["smape"].sum(0), sums["smape_values"].sum(0))),
            "rmse": np.sqrt(metrics["mse_original"]) if std.shape[1] == 1 else np.nan,
        }
        metrics |= {name: value for name, value in may_be_undefined.items() if not np.isnan(value)}
        return {f"{prefix}/{name}": float(value) for name, value in metrics.items()}

    def of_each_series(self) -> pd.DataFrame:
        """A row for each channel of each series. NaN where nothing was scored, or a divisor is 0."""
        sums = self._sums
        std = self.panel.std
        count = sums["values"]
        columns = {
            "values": count.astype(int),
            "mse": ratio(sums["squared"], count),
            "mae": ratio(sums["absolute"], count),
            "mae_original": ratio(sums["absolute"] * std, count),
            "mase": ratio(sums["mase"], sums["scaled_values"]),
            "sql": ratio(sums["sql"], sums["scaled_values"]),
            "rmse": np.sqrt(ratio(sums["squared"], count)) * std,
            "wape": ratio(sums["absolute"], sums["size"]),
            "smape": ratio(sums["smape"], sums["smape_values"]),
        }
        return pd.DataFrame({name: cells.ravel() for name, cells in columns.items()})

    def mse_by_step(self) -> np.ndarray:
        count, squared = self.by_step.numpy()
        return ratio(squared, count)

    @property
    def _sums(self) -> dict[str, np.ndarray]:
        return dict(zip(SUMS, self.by_series.numpy(), strict=True))

    def _scaled(self, name: str) -> float:
        """MASE or SQL. With the divisor from training, it is the mean over series, as in the M competitions.

        Otherwise it is fev's: the series are pooled in each window and column, and the mean is over those.
        """
        if self.panel.rules.mase_from_training:
            return _mean(ratio(self._sums[name], self._sums["scaled_values"]))
        count, *totals = self.by_window.numpy()
        return _mean(pd.DataFrame(ratio(totals[name == "sql"], count)).mean(axis=1).to_numpy())


def ratio(numerator: np.ndarray, denominator: np.ndarray) -> np.ndarray:
    """The quotient, with NaN where the denominator is 0."""
    return numerator / np.where(denominator > 0, denominator, np.nan)


def _mean(values: np.ndarray) -> float:
    """The mean of the values that are not NaN."""
    return float(pd.Series(values.ravel()).mean())
