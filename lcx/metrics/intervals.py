"""95% intervals for a mean over items that come in clusters, as the questions on one context do."""

import numpy as np
from scipy.stats import t


def mean_interval(values: np.ndarray, clusters: np.ndarray, most: float = 0) -> tuple[float, float]:
    """Student's interval for the mean of `values`, with the cluster-robust standard error.

    For differences of up to `most` either way, the variance takes in one made-up item at each extreme (after Bonett and
    Price, 2012). Otherwise a few items that all agree would pass for certainty.
    """
    variance, count = _variance_of_mean(values, clusters)
    variance += 2 * (most / len(values)) ** 2
    margin = t.ppf(0.975, max(1, count - 1)) * np.sqrt(variance)
    return float(values.mean() - margin), float(values.mean() + margin)


def share_interval(values: np.ndarray, clusters: np.ndarray) -> tuple[float, float]:
    """Wilson's interval for values from 0 to 1, at as many coin tosses as would vary as much (Kish, 1965).

    Where nothing varies, each cluster counts as one toss.
    """
    variance, count = _variance_of_mean(values, clusters)
    mean = values.mean()
    tosses = mean * (1 - mean) / variance if variance > 1e-15 else count
    spread = t.ppf(0.975, max(1, count - 1)) ** 2 / tosses
    margin = np.sqrt(spread * mean * (1 - mean) + spread**2 / 4)
    low, high = np.clip((mean + spread / 2 + np.array([-margin, margin])) / (1 + spread), 0, 1)
    return float(low), float(high)


def _variance_of_mean(values: np.ndarray, clusters: np.ndarray) -> tuple[float, int]:
    """The variance, and the number of clusters. In a single one, the items have to count as independent."""
    _, members = np.unique(clusters, return_inverse=True)
    totals = np.bincount(members if members.any() else np.arange(len(values)), values - values.mean())
    return float((totals**2).sum() * len(totals) / max(1, len(totals) - 1) / len(values) ** 2), len(totals)
