"""How far a mean may be off by chance, judged from seeds or from blocks of items."""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from statistics import variance
from typing import Self

import numpy as np
from scipy.special import stdtrit

from lcx.records.blocks import Blocks

MAX_COSINES = 16  # more would narrow an interval by little, and miss slow changes
PERSISTENCE_FACTOR = 0.12  # leaves the variance of an AR(1) series' mean about 5% too low


@dataclass(frozen=True)
class Noise:
    """The estimated variance of a mean, with the estimate's degrees of freedom."""

    variance: float
    freedom: float

    @classmethod
    def of_seeds(cls, values: Collection[float]) -> Self:
        return cls(variance(values) / len(values), len(values) - 1)

    @classmethod
    def of_blocks(cls, blocks: Blocks) -> Self:
        scores = blocks.scores
        if blocks.span is None:
            return cls(float(scores.var(ddof=1)) / len(scores), blocks.freedom)
        count = max(1, int(min(blocks.freedom, MAX_COSINES, _cosines_allowed(scores, blocks.span))))
        return cls(_variance_from_cosines(scores, blocks.span, count), count)


def margin(noises: Iterable[Noise], risk: float) -> float:
    """Half the width of an interval that misses with a chance of `risk` at most, under a sum of `noises`.

    Each noise has its own Student's quantile (Banerjee, 1961). Welch's single quantile misses far more often than it
    should when one of the estimates comes from two or three seeds.
    """
    return math.sqrt(sum(stdtrit(noise.freedom, 1 - risk / 2) ** 2 * noise.variance for noise in noises))


def _variance_from_cosines(scores: np.ndarray, span: float, count: int) -> float:
    """The variance of a series' mean, from its `count` slowest cosines (Lazarus, Lewis, Stock and Watson, 2018).

    We scale each cosine up by what an overlap of `span` blocks takes from it.
    """
    size = len(scores)
    places = np.arange(size)
    cosines = np.cos(np.pi * np.outer(np.arange(1, count + 1), places + 0.5) / size)
    overlap = np.maximum(0, 1 - np.abs(places[:, None] - places) / span)
    expected = ((cosines @ overlap) * cosines).sum(1) / overlap.mean()
    return float(np.mean(np.square(cosines @ scores) / expected))


def _cosines_allowed(scores: np.ndarray, span: float) -> float:
    """Fewer, the more alike those blocks are that do not overlap."""
    lag = math.ceil(span)
    centred = scores - scores.mean()
    product = centred[lag:] @ centred[:-lag]
    if product <= 0:
        return math.inf
    correlation = product / (centred @ centred)
    return max(2, PERSISTENCE_FACTOR * len(scores) / lag * (1 - correlation) / math.sqrt(correlation))
