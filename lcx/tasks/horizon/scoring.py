"""From fitted horizons to a run's metrics, tables and figures."""

import logging
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from lcx.core.data import SplitName
from lcx.core.task import Scorer
from lcx.tasks.horizon import bootstrap, figures, trend

log = logging.getLogger(__name__)


class Findings(NamedTuple):
    table: pd.DataFrame
    """A row for each model."""
    days: np.ndarray
    """Of release, and NaN for a model that could have no part in a trend."""
    drawn: np.ndarray | None
    """The 50% horizons, [draws, models]."""


class HorizonScorer(Scorer):
    """Validation and the test report the same, since the table is all that there is."""

    def __init__(self, name: SplitName, findings: Findings, cells: pd.DataFrame | None, penalty: float) -> None:
        self.name, self.findings, self.cells, self.penalty = name, findings, cells, penalty

    def add(self, batch: Any, output: None) -> None:
        pass

    def finish(self) -> dict[str, float]:
        table, days, _ = self.findings
        own, baseline = self._trend(), {}
        if "doubling_days" in own:
            baseline["doubling_days"] = self._doubling_through(np.isfinite(days))
        elif self.name == "val" and table.release_date.any():
            log.warning("There is no doubling time: it needs a frontier that rises between two release dates.")
        if self.cells is not None:
            own["fitted"] = (table.case == "fitted").sum()
            if losses := bootstrap.held_out_loss(self.cells, self.penalty):
                own["log_loss"], baseline["log_loss"] = losses
        if "true_horizon" in table:
            own["horizon_error"] = np.log2(table.horizon_50 / table.true_horizon).abs().mean()
            own["coverage"] = table.true_horizon.between(table.horizon_50_low, table.horizon_50_high).mean()
        parts = {self.name: own, "baseline": baseline if self.name == "test" else {}}
        return {
            f"{split}/{key}": float(value)
            for split, part in parts.items()
            for key, value in part.items()
            if np.isfinite(value)
        }

    def tables(self) -> dict[str, pd.DataFrame]:
        return {"horizons": self.findings.table}

    def figures(self) -> dict[str, Figure]:
        table, drawn = self.findings.table, {}
        if self.cells is not None:
            drawn["success"] = figures.success(table, self.cells)
        if (table.release_date.notna() & np.isfinite(table.horizon_50)).any():
            drawn["trend"] = figures.trend(table, self._trend())
        return drawn

    def _trend(self) -> dict[str, float]:
        table, days, drawn = self.findings
        front, horizons = table.in_trend.to_numpy(), table.horizon_50.to_numpy()
        found = {"frontier": float(front.sum())} if table.release_date.any() else {}
        if not np.isfinite(self._doubling_through(front)):
            return found
        if drawn is None:
            doubling = trend.from_scatter(days[front], horizons[front])
        else:
            doubling, found["draws_dropped"] = trend.from_draws(days[front], horizons[front], drawn[:, front])
        return found | {
            "doubling_days": doubling.days,
            "doubling_days_low": doubling.low,
            "doubling_days_high": doubling.high,
        }

    def _doubling_through(self, chosen: np.ndarray) -> float:
        slope = float(trend.slopes(self.findings.days[chosen], self.findings.table.horizon_50.to_numpy()[chosen]))
        return 1 / slope if slope > 1e-12 else np.nan
