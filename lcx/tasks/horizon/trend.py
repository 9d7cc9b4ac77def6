"""The frontier of horizons over time, and the time in which it doubles."""

import math
from typing import NamedTuple

import numpy as np
from scipy import stats

from lcx.tasks.horizon.bootstrap import interval

DAYS_IN_A_YEAR = 365.25
SLOWEST_RATE = 1e-12
"""The rate below which a rise is round-off."""


class Growth(NamedTuple):
    """Doublings a day, with the ends of the 95% interval. An end that nothing bounds is infinite."""

    rate: float
    low: float
    high: float

    def allowing_for_selection(self, models: int, on_frontier: int) -> "Growth":
        """Reach down to 0 if noise alone could have made the frontier rise.

        Among equal models the frontier is the lucky ones, and draws that hold it fixed inherit their luck. So the lower
        end must stay above 0 with Bonferroni's correction for the other pairs of `models` that could have shown a rise.
        """
        passed_over = math.comb(models, 2) - math.comb(on_frontier, 2)
        widening = stats.norm.isf(0.025 / (1 + passed_over)) / stats.norm.isf(0.025)
        cautious = self.rate - widening * (self.rate - self.low)
        return self._replace(low=min(self.low, cautious)) if cautious <= 0 else self

    def metrics(self) -> dict[str, float]:
        """A doubling time is infinite where its rate is not above 0, so a flat trend has no upper bound on it."""
        return {
            "doubling_days": doubling_days(self.rate),
            "doubling_days_low": doubling_days(self.high) or np.nan,
            "doubling_days_high": doubling_days(self.low),
            "doublings_per_year": self.rate * DAYS_IN_A_YEAR,
            "doublings_per_year_low": self.low * DAYS_IN_A_YEAR,
            "doublings_per_year_high": self.high * DAYS_IN_A_YEAR,
        }


def doubling_days(rate: float) -> float:
    return 1 / rate if rate > SLOWEST_RATE else np.inf


def frontier(days: np.ndarray, horizons: np.ndarray) -> np.ndarray:
    """True for a model that no model of its day or before outdoes. One with no day or no horizon is not on it."""
    is_outdone = ((days[None] <= days[:, None]) & (horizons[None] > horizons[:, None])).any(1)
    return np.isfinite(days) & np.isfinite(horizons) & ~is_outdone


def slopes(days: np.ndarray, log_horizons: np.ndarray) -> np.ndarray:
    """Doublings a day, by least squares, for each row of log2 horizons. It is NaN if a horizon that counts is."""
    centred = days - days.mean()
    counts = centred != 0
    with np.errstate(invalid="ignore"):  # horizons may be infinite
        return (centred[counts] * log_horizons[..., counts]).sum(-1) / np.square(centred).sum()


def from_draws(days: np.ndarray, log_horizons: np.ndarray, drawn: np.ndarray) -> Growth:
    """The growth, with an interval from log2 horizons of [draws, models]. Unlike METR's code, it keeps every draw."""
    low, high = interval(slopes(days, drawn))
    return Growth(float(slopes(days, log_horizons)), float(low), float(high))


def from_scatter(days: np.ndarray, log_horizons: np.ndarray) -> Growth:
    """The growth where there are no attempts to resample, with Student's interval, which needs three models."""
    line = stats.linregress(days, log_horizons)
    margin = line.stderr * stats.t.ppf(0.975, len(days) - 2) if len(days) > 2 else np.inf
    return Growth(line.slope, line.slope - margin, line.slope + margin)
