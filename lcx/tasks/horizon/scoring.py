"""The scorers of fitted horizons: a run's metrics, tables and figures."""

import logging
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from lcx.core.item_scores import ItemScores
from lcx.core.metrics import Directions
from lcx.core.scorer import Scorer
from lcx.tasks.horizon import figures, held_out, trend
from lcx.tasks.horizon.attempts import Observations, Weighting, with_weights

log = logging.getLogger(__name__)


class Estimates(NamedTuple):
    table: pd.DataFrame
    """A row for each model."""
    days: np.ndarray
    """The days of release, and NaN for a model that could have no part in a trend."""
    drawn: np.ndarray | None
    """Log2 of the 50% horizons, [draws, models]."""


@dataclass
class ValidationScorer(Scorer[Observations, None]):
    """Cross-validation on the families that are not kept for the test. A table of horizons has nothing to validate."""

    observations: Observations
    weighting: Weighting
    penalty: float

    def add(self, batch: Observations, output: None) -> None:
        pass

    def finish(self) -> dict[str, float]:
        return {"val/log_loss": self._loss.curve} if self._loss else {}

    def item_scores(self) -> dict[str, ItemScores]:
        return {"log_loss": self._loss.by_family} if self._loss else {}

    @cached_property
    def _loss(self) -> held_out.LogLoss | None:
        if (cells := self.observations.cells) is None:
            return None
        return held_out.cross_validated(with_weights(cells, self.weighting), self.penalty)


@dataclass
class StudyScorer(Scorer[Observations, None]):
    """The test's loss, and under `all/` the estimates from the whole table.

    Those use the test's families too, so they are reported only here, where nothing can be selected by them.
    """

    directions: ClassVar[Directions] = {
        "coverage": 0.95,
        "doubling*": None,
        "frontier": None,
        "fitted": None,
        "draws_dropped": None,
    }

    observations: Observations
    weighting: Weighting
    penalty: float
    estimates: Estimates

    def add(self, batch: Observations, output: None) -> None:
        pass

    def finish(self) -> dict[str, float]:
        table, days, _ = self.estimates
        whole = self._trend()
        loss = self._test_loss
        metrics = {"test/log_loss": loss.curve, "baseline/log_loss": loss.success_rate} if loss else {}
        if "doubling_days" in whole:
            dated = np.isfinite(days)
            rate = trend.slopes(days[dated], np.log2(table.horizon_50.to_numpy()[dated]))
            metrics["baseline/doubling_days"] = trend.doubling_days(float(rate))
            if "doubling_days_high" not in whole:
                log.warning("A flat trend is not ruled out, so the doubling time has no upper bound.")
        elif table.release_date.any():
            log.warning("There is no doubling time: it needs a frontier that rises between two release dates.")
        if "case" in table:
            whole["fitted"] = int((table.case == "fitted").sum())
        if "true_horizon" in table:
            whole["horizon_error"] = np.log2(table.horizon_50 / table.true_horizon).abs().mean()
            whole["coverage"] = table.true_horizon.between(table.horizon_50_low, table.horizon_50_high).mean()
        return _finite(metrics | {f"all/{name}": value for name, value in whole.items()})

    def item_scores(self) -> dict[str, ItemScores]:
        return {"log_loss": self._test_loss.by_family} if self._test_loss else {}

    def tables(self) -> dict[str, pd.DataFrame]:
        return {"horizons": self.estimates.table}

    def figures(self) -> dict[str, Figure]:
        table = self.estimates.table
        drawn = {}
        if self.observations.cells is not None:
            drawn["success"] = figures.success(table, with_weights(self.observations.cells, self.weighting))
        if (table.release_date.notna() & np.isfinite(table.horizon_50)).any():
            drawn["trend"] = figures.trend(table, self._trend())
        return drawn

    @cached_property
    def _test_loss(self) -> held_out.LogLoss | None:
        if (cells := self.observations.cells) is None:
            return None
        if not self.observations.test_families:
            log.warning("data.test_share keeps none of the %d families, so there is no test.", cells.family.nunique())
            return None
        is_test = cells.family.isin(self.observations.test_families)
        seen, test = (with_weights(part, self.weighting) for part in (cells[~is_test], cells[is_test]))
        return held_out.tested(seen, test, self.penalty)

    def _trend(self) -> dict[str, float]:
        table, days, drawn = self.estimates
        front = table.in_trend.to_numpy()
        found: dict[str, float] = {"frontier": int(front.sum())} if table.release_date.any() else {}
        if len(np.unique(days[front])) < 2:
            return found
        log_horizons = np.log2(table.horizon_50.to_numpy()[front])
        if drawn is None:
            growth = trend.from_scatter(days[front], log_horizons)
        else:
            growth = trend.from_draws(days[front], log_horizons, drawn[:, front])
        growth = growth.allowing_for_selection(int(np.isfinite(days).sum()), int(front.sum()))
        return found | _finite(growth.metrics())


def _finite(metrics: dict[str, float]) -> dict[str, float]:
    """Counts stay integers, which the summary prints without decimals."""
    finite = {name: value for name, value in metrics.items() if np.isfinite(value)}
    return {name: value if isinstance(value, int) else float(value) for name, value in finite.items()}
