"""Exponential smoothing and the Theta method, for series too short to train on."""

import warnings

import numpy as np
import torch
from statsmodels.tsa.holtwinters import ExponentialSmoothing
from statsmodels.tsa.seasonal import seasonal_decompose
from torch import Tensor

from lcx.core.mixer import Context
from lcx.models.forecast.base import Forecaster, History, WindowShape

MIN_VALUES = 4
"""Fewer values than this show no trend, and the last one is repeated."""
DAMPING = 0.95


class Statistical(Forecaster):
    """The mean of damped-trend exponential smoothing and the Theta method, fitted anew to each window and channel.

    Both forecast the seasonally adjusted series, as the benchmarks of the M4 Competition do (Makridakis et al., 2020).
    Theta has the form of Hyndman and Billah (2003). Where those test for seasonality, this shrinks the seasonal
    pattern by the share of it that noise would explain. Nothing is learnt across windows.

    Args:
        spec: The data's shape. Each of its seasons is used once a window holds two of them.
    """

    def __init__(self, *, spec: WindowShape) -> None:
        super().__init__()
        self.horizon = spec.horizon
        self.seasons = [season for season in spec.seasons if season > 1]
        self.context_length: int = min(max(256, 4 * max(spec.seasons)), spec.longest_lookback)

    def forward(self, history: History, ctx: Context) -> Tensor:
        windows = history.last(self.context_length).to("cpu", torch.float64)
        # A channel with nothing present keeps its filled values, which tell its last level.
        usable = windows.present | ~windows.present.any(1, keepdim=True)
        zero = windows.zero[:, None]
        series = (windows.values - zero).where(usable, torch.nan).mT.flatten(0, 1).numpy()
        forecasts = torch.from_numpy(np.stack([self._forecast(each) for each in series]))
        return (forecasts.unflatten(0, windows.zero.shape).mT + zero).to(history.values)

    def _forecast(self, series: np.ndarray) -> np.ndarray:
        """The future of one series, which has NaN at its holes and its 0 where the table has."""
        seen = np.flatnonzero(np.isfinite(series))
        if len(seen) < MIN_VALUES or np.ptp(series[seen]) == 0:
            return np.full(self.horizon, series[seen[-1]])
        series = series[seen[0] :]
        steps = len(series)

        # A season multiplies a series that stays well above 0, and adds to any other.
        multiplicative = np.nanmin(series) > 0.1 * np.nanmean(np.abs(series))
        adjusted = np.log(series) if multiplicative else series
        pattern = np.zeros(steps + self.horizon)
        for season in self.seasons:
            if len(seen) >= 2 * season:
                pattern += np.resize(_seasonal_pattern(adjusted - pattern[:steps], season), len(pattern))
        adjusted = series / np.exp(pattern[:steps]) if multiplicative else series - pattern[:steps]

        # Holes at the end are forecast too, and then dropped.
        end = seen[-1] - seen[0] + 1
        future = _smooth(_interpolate(adjusted[:end]), len(pattern) - end)[-self.horizon :]
        return future * np.exp(pattern[steps:]) if multiplicative else future + pattern[steps:]


def _interpolate(series: np.ndarray) -> np.ndarray:
    seen = np.flatnonzero(np.isfinite(series))
    return np.interp(np.arange(len(series)), seen, series[seen])


def _seasonal_pattern(series: np.ndarray, season: int) -> np.ndarray:
    """The mean departure from the trend at each phase, times 1 - 1/F for the F statistic of those means."""
    trend = seasonal_decompose(_interpolate(series), period=season, extrapolate_trend=season - 1).trend
    seen = np.flatnonzero(np.isfinite(series))
    phases = seen % season
    departures = (series - trend)[seen]
    departures -= departures.mean()
    means = np.bincount(phases, departures, season) / np.bincount(phases, minlength=season).clip(min=1)
    between = np.square(means[phases]).sum() / (season - 1)
    within = np.square(departures - means[phases]).sum() / (len(seen) - season)
    return means * (1 - within / between) if between > within else np.zeros(season)


def _smooth(series: np.ndarray, horizon: int) -> np.ndarray:
    """The mean of the two methods' forecasts, for a series with no season and no holes."""
    mean = series.mean()
    spread = series.std() or 1.0
    series = (series - mean) / spread  # the optimiser's tolerances are absolute
    steps = len(series)
    slope = np.polyfit(np.arange(steps), series, 1)[0]
    with warnings.catch_warnings(action="ignore"):  # a fit that is perfect, or that stops early, is still of use
        simple = ExponentialSmoothing(series, initialization_method="estimated").fit(use_brute=False)
        damped = ExponentialSmoothing(series, trend="add", damped_trend=True, initialization_method="estimated").fit(
            damping_trend=DAMPING, use_brute=False
        )
    # From the last states, since the library's `forecast` would run through the whole series again.
    ahead = np.arange(horizon)
    lag = np.power(1 - simple.params["smoothing_level"], np.arange(steps)).sum()  # of the level behind a straight line
    theta = simple.level[-1] + slope / 2 * (ahead + lag)
    smoothed = damped.level[-1] + damped.trend[-1] * np.power(DAMPING, ahead + 1).cumsum()
    return mean + spread * (theta + smoothed) / 2
