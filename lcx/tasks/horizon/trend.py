"""The frontier of horizons over time, and the time in which it doubles."""

from typing import NamedTuple

import numpy as np
from scipy import stats

SHORTEST_HORIZON = 1e-3
ENDS = [0.025, 0.975]


class Doubling(NamedTuple):
    days: float
    low: float
    high: float


def frontier(days: np.ndarray, horizons: np.ndarray) -> np.ndarray:
    """True for a model that no model of its day or before outdoes. One with no day or no horizon is not on it."""
    is_outdone = ((days[None] <= days[:, None]) & (horizons[None] > horizons[:, None])).any(1)
    return np.isfinite(days) & np.isfinite(horizons) & ~is_outdone


def slopes(days: np.ndarray, horizons: np.ndarray) -> np.ndarray:
    """Doublings a day, by least squares, for each row of `horizons`. Those that are missing are passed over."""
    counts = np.isfinite(horizons) & (horizons > 0)
    with np.errstate(invalid="ignore", divide="ignore"):
        centred = counts * (days - (counts * days).sum(-1, keepdims=True) / counts.sum(-1, keepdims=True))
        return (centred * np.log2(np.where(counts, horizons, 1))).sum(-1) / np.square(centred).sum(-1)


def from_draws(days: np.ndarray, horizons: np.ndarray, drawn: np.ndarray) -> tuple[Doubling, float]:
    """The interval is over the draws that rise, as METR has it. Also returns the share that do not."""
    rates = slopes(days, np.where(drawn >= SHORTEST_HORIZON, drawn, np.nan))
    low, high = np.quantile(1 / rates[rates > 0], ENDS) if (rates > 0).any() else (np.nan, np.nan)
    return Doubling(float(1 / slopes(days, horizons)), low, high), float(1 - (rates > 0).mean())


def from_scatter(days: np.ndarray, horizons: np.ndarray) -> Doubling:
    """With no attempts to resample, the interval is Student's for the slope. It has no upper end if that may be 0."""
    line = stats.linregress(days, np.log2(horizons))
    fastest, slowest = line.slope - line.stderr * stats.t.ppf(ENDS, len(days) - 2)
    return Doubling(1 / line.slope, 1 / fastest, 1 / slowest if slowest > 0 else np.nan)
