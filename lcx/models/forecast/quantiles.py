"""Arithmetic on forecasts at `LEVELS`, which lie along the last axis."""

from collections.abc import Sequence
from functools import cache
from statistics import NormalDist

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from lcx.core.transfer import upload
from lcx.models.forecast.base import LEVELS, MEDIAN

DECILES = tuple(round(0.1 * tenth, 1) for tenth in range(1, 10))
NORMAL = torch.tensor([NormalDist().inv_cdf(level) for level in LEVELS])
"""The quantiles of the standard normal distribution."""


def pinball(quantiles: Tensor, truth: Tensor, levels: Sequence[float] = LEVELS) -> Tensor:
    """Twice the pinball loss, averaged over the levels. At the median alone it is the absolute error."""
    errors = truth[..., None] - quantiles
    placed_levels = upload(torch.tensor(levels, dtype=quantiles.dtype), quantiles.device)
    return 2 * (errors * (placed_levels - (errors < 0).to(errors.dtype))).mean(-1)


def at_levels(quantiles: Tensor, levels: Sequence[float]) -> Tensor:
    """The quantiles at other levels. Between and beyond `LEVELS`, the distribution has the shape of a normal one."""
    below, share = _places(tuple(levels))
    return torch.lerp(quantiles[..., below], quantiles[..., below + 1], share.to(quantiles))


def around(median: Tensor, gaps: Tensor) -> Tensor:
    """Quantiles that cannot cross, from a network's `gaps` [..., levels - 1]. Gaps of 0 give a normal distribution."""
    normal_gaps = upload(NORMAL.diff(), gaps.device, gaps.dtype)
    distances = F.pad((F.softplus(gaps + 0.5) * normal_gaps * 0.7).cumsum(-1), (1, 0))
    return median[..., None] + distances - distances[..., MEDIAN, None]


def mean_of(quantiles: Tensor) -> Tensor:
    """The distribution's mean: each quantile stands for the levels that are nearest to its own."""
    edges = np.concatenate([[0], np.convolve(LEVELS, [0.5, 0.5], "valid"), [1]])
    return quantiles @ quantiles.new_tensor(np.diff(edges))


@cache
def _places(levels: tuple[float, ...]) -> tuple[np.ndarray, Tensor]:
    """For each level, the place in `LEVELS` below it, and how far it lies from there to the next."""
    own = np.array([NormalDist().inv_cdf(level) for level in LEVELS])
    wanted = np.array([NormalDist().inv_cdf(level) for level in levels])
    below = (own.searchsorted(wanted, side="right") - 1).clip(0, len(own) - 2)
    return below, torch.from_numpy((wanted - own[below]) / (own[below + 1] - own[below]))
