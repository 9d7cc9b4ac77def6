"""Quantiles for any forecaster, fitted to its errors on windows that it did not learn from."""

import math
from collections.abc import Iterable
from statistics import NormalDist
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lcx.models.forecast.base import LEVELS, MEDIAN, History
from lcx.models.forecast.quantiles import NORMAL

# A point forecast's error has a size that is log-linear in `_features`. Without evidence, it follows the volatility.
PRIOR_SLOPES = torch.tensor([0.0, 0.0, 0.0, 0.7, 0.2, 0.3, 0.0])
PRIOR_WEIGHT = 3.0  # in independent errors
ONE_SIDE_WEIGHT = 20.0  # the errors beyond a quantile from which it is calibrated apart from its opposite
# Settings were chosen on the same errors, and later periods drift. Without this margin in the tails, 90% intervals held
# 85% of the next period's values, on average over eight public tables.
MARGIN = 1 + 0.07 * (NORMAL.abs() / NormalDist().inv_cdf(0.95)).clamp(max=1).float()
FACTOR_RANGE = (0.1, 5.0)


class Sample(NamedTuple):
    """Held-out forecasts, each [windows, horizon, channels, ...]."""

    raw: Tensor
    features: Tensor
    truth: Tensor
    floor: Tensor


class Calibration(nn.Module):
    """Turns a model's raw forecast into ordered quantiles at `LEVELS`.

    A raw forecast is [batch, horizon, channels, n]: the model's own quantiles, or with n = 1 a point. A point is given
    normal quantiles, whose deviation follows the step ahead, the level, and how much the history varied: lately, and
    at that phase of the season. Then each quantile's distance from the median is stretched until it holds its share of
    the held-out errors. All steps and series are pooled, since a short table has only a few independent errors a step.
    """

    def __init__(self, season: int) -> None:
        super().__init__()
        self.season = season
        self.slopes = PRIOR_SLOPES.clone()
        self.factors = torch.ones(len(LEVELS))
        self.deviations = torch.ones(1, 1)  # [horizon, channels], or 1 along either

    def forward(self, history: History, raw: Tensor) -> Tensor:
        """The quantiles, [batch, horizon, channels, levels]."""
        return self._stretched(raw, self._features(history, raw))

    def sample(self, history: History, raw: Tensor, truth: Tensor, floor: Tensor) -> Sample:
        """What `fit` needs of a batch. `truth` has NaN at its holes, and `floor` is [batch, channels]."""
        return Sample(raw.float(), self._features(history, raw), truth.float(), floor[:, None].expand_as(truth))

    def fit(self, samples: Iterable[Sample], values: int) -> tuple[Tensor, Sample]:
        """`values` is how many distinct ones they forecast. Returns the quantiles, and the samples as one."""
        whole = Sample(*(torch.cat(parts) for parts in zip(*samples, strict=True)))
        is_real = ~whole.truth.isnan() & whole.raw.isfinite().all(-1)
        self.factors = torch.ones(len(LEVELS))
        if is_real.any():
            centre = whole.raw.median(-1).values.maximum(whole.floor)
            independent = min(values, int(is_real.sum())) / _values_per_independent_error(whole.truth - centre)
            if whole.raw.shape[-1] == 1:
                self._fit_deviations(whole, is_real, independent)
            quantiles = self._stretched(whole.raw, whole.features)[is_real]
            self.factors = MARGIN * _factors(quantiles, whole.truth[is_real], whole.floor[is_real], independent)
        return self._stretched(whole.raw, whole.features), whole

    def _stretched(self, raw: Tensor, features: Tensor) -> Tensor:
        if raw.shape[-1] == 1:
            deviation = self.deviations.to(raw.device) * (features @ self.slopes.to(features)).clamp(max=20).exp()
            return raw + deviation[..., None] * _in_order(NORMAL * self.factors).to(raw.device)
        ordered = raw.sort(-1).values
        median = ordered[..., MEDIAN, None]
        return median + _in_order((ordered - median) * self.factors.to(raw.device))

    def _features(self, history: History, raw: Tensor) -> Tensor:
        """[batch, horizon, channels, features], all free of units. A model with quantiles needs none."""
        if raw.shape[-1] > 1:
            return raw.new_empty(*raw.shape[:-1], 0)
        values = history.values.float()
        horizon = raw.shape[1]
        lag = self.season if 2 * self.season <= values.shape[1] else 1
        changes = (values[:, lag:] - values[:, :-lag]).abs()
        is_real = (history.present[:, lag:] & history.present[:, :-lag]).float()
        usual = _mean_toward(changes, is_real, 0.5, dim=1)[:, None] + 1e-4
        recent = max(4, lag)
        lately = _mean_toward(changes[:, -recent:], is_real[:, -recent:], usual[:, 0], dim=1)[:, None]
        by_phase = [F.pad(each, (0, 0, -each.shape[1] % lag, 0)).unflatten(1, (-1, lag)) for each in (changes, is_real)]
        steps = torch.arange(horizon, device=values.device)
        at_phase = _mean_toward(by_phase[0], by_phase[1], usual, dim=1)[:, steps % lag]
        size = (values - history.zero[:, None]).abs().mean(1, keepdim=True) + 1e-4
        level = (raw[..., 0].float() - history.zero[:, None]).abs()

        ahead = (steps[:, None] + 1.0) / horizon
        ratios = (lately / usual, at_phase / usual, level / size)
        columns = [torch.ones_like(level), ahead.log(), ahead, usual.log(), *((each + 0.03).log() for each in ratios)]
        return torch.stack(torch.broadcast_tensors(*columns), -1).float()

    def _fit_deviations(self, sample: Sample, is_real: Tensor, independent: float) -> None:
        """A gamma regression of the absolute errors by Fisher scoring, and then a factor for each channel."""
        errors = (sample.truth - sample.raw[..., 0].maximum(sample.floor)).abs().nan_to_num() + 1e-6
        inputs = sample.features[is_real].double()
        sizes = errors[is_real].double()
        prior = PRIOR_SLOPES.double()
        pull = torch.full_like(prior, PRIOR_WEIGHT * len(sizes) / independent)
        pull[0] = 1e-9
        slopes = prior.clone()
        slopes[0] = (sizes / (inputs @ slopes).exp()).mean().log()
        curvature = inputs.T @ inputs + pull.diag()
        for _ in range(12):
            excess = (sizes / (inputs @ slopes).exp()).clamp(max=30) - 1
            slopes += 0.7 * torch.linalg.solve(curvature, inputs.T @ excess - pull * (slopes - prior))
        self.slopes = slopes.float()

        ratios = (errors / (sample.features @ self.slopes).exp()).where(is_real, torch.nan).nanmean((0, 1))
        each = independent / len(ratios)
        by_channel = ratios.nan_to_num(1).clamp(min=1e-6) ** (each / (each + PRIOR_WEIGHT))
        self.deviations = math.sqrt(math.pi / 2) * by_channel[None]

    # Extra state, not buffers: the shapes follow the data that a saved run is evaluated on.
    def get_extra_state(self) -> dict[str, Tensor]:
        return {"slopes": self.slopes, "factors": self.factors, "deviations": self.deviations}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self.slopes = torch.as_tensor(state["slopes"])  # an export holds them as lists
        self.factors = torch.as_tensor(state["factors"])
        self.deviations = torch.as_tensor(state["deviations"])


def state_for_half_widths(half_widths: Tensor, interval: float) -> dict[str, Tensor]:
    """The state under which a point's central `interval` has these half-widths, [horizon, channels]."""
    deviations = half_widths / NormalDist().inv_cdf((1 + interval) / 2) if half_widths.numel() else torch.ones(1, 1)
    return {"slopes": torch.zeros_like(PRIOR_SLOPES), "factors": torch.ones(len(LEVELS)), "deviations": deviations}


def _values_per_independent_error(errors: Tensor) -> float:
    """How many of `errors` [windows, horizon, channels] count as one: 1 for noise, and more for a drift.

    The sizes of errors stay alike for about half as long as the errors do.
    """
    signs = errors.sign().nan_to_num()
    return max(1.0, float(signs.sum(1).square().sum() / signs.square().sum().clamp(min=1)) / 2)


def _factors(quantiles: Tensor, truth: Tensor, floor: Tensor, independent: float) -> Tensor:
    """For each level, the stretch of its distance from the median that puts the right share of `truth` beyond it.

    With few errors beyond a level, its stretch is drawn toward the one that it shares with the opposite level.
    """
    median = quantiles[:, MEDIAN]
    errors = truth - median
    factors = torch.ones(len(LEVELS))
    # A value at the floor equals the quantiles that are cut off there, and so says nothing about their stretch.
    is_telling = median > floor
    if is_telling.sum() < 0.1 * len(truth):
        return factors
    independent *= float(is_telling.float().mean())
    errors = errors[is_telling]
    distances = (quantiles - median[:, None])[is_telling].abs().clamp(min=1e-9)
    at_floor = (truth <= floor)[is_telling]
    for low, tail in enumerate(LEVELS[:MEDIAN]):
        high = len(LEVELS) - 1 - low
        below = -errors / distances[:, low]
        above = errors / distances[:, high]
        beyond = independent * tail
        # The extra error is that of conformal prediction: the next one may be the largest.
        shared = _quantile(below.maximum(above), (1 - 2 * tail) * (1 + 1 / independent))
        shared = _bounded(shared) ** (2 * beyond / (2 * beyond + 1))
        trust = beyond / (beyond + ONE_SIDE_WEIGHT)
        for place, scores in ((low, below), (high, above)):
            factors[place] = shared ** (1 - trust) * _bounded(_quantile(scores, 1 - tail)) ** trust
        if at_floor.float().mean() > tail:  # then the quantile belongs at the floor, where any larger stretch puts it
            factors[low] = factors[low].clamp(min=1)
    return factors


def _quantile(scores: Tensor, level: float) -> float:
    return float(scores.kthvalue(min(len(scores), max(1, math.ceil(level * len(scores))))).values)


def _bounded(factor: float) -> float:
    return min(max(factor, FACTOR_RANGE[0]), FACTOR_RANGE[1])


def _in_order(distances: Tensor) -> Tensor:
    """Signed distances from the median, widened where one would lie inside that of a level nearer to it."""
    below = distances[..., :MEDIAN].flip(-1).cummin(-1).values.flip(-1)
    return torch.cat([below, distances[..., MEDIAN:].cummax(-1).values], -1)


def _mean_toward(values: Tensor, weights: Tensor, prior: Tensor | float, dim: int) -> Tensor:
    """The weighted mean, with `prior` as one more value."""
    return ((values * weights).sum(dim) + prior) / (weights.sum(dim) + 1)
