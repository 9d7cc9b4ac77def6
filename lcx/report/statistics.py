"""Means over seeds, and differences between them, with Student's 95% intervals."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, variance
from typing import Literal, Self

from scipy.special import stdtrit

LEVEL = 0.95
ROUND_OFF = 1e-6  # a relative difference that the order of float32 sums could make

Verdict = Literal["better", "worse", "higher", "lower", "within noise", "same", "too few seeds"]


@dataclass(frozen=True)
class Estimate:
    mean: float
    margin: float | None
    """Half the interval's width. One seed gives none."""

    @classmethod
    def of(cls, values: Collection[float]) -> Self:
        if len(values) < 2:
            return cls(fmean(values), None)
        return cls(fmean(values), _margin(variance(values) / len(values), len(values) - 1))


@dataclass(frozen=True)
class Sample:
    by_seed: Mapping[str, float]
    is_exact: bool = False
    """The seed does not reach the method, so one run says all."""

    @property
    def estimate(self) -> Estimate:
        return Estimate.of(self.by_seed.values())


@dataclass(frozen=True)
class Difference:
    estimate: Estimate
    verdict: Verdict
    is_paired: bool
    shared_only: int | None
    """How many seeds it rests on, where pairing left some out. It then differs from the gap between the means."""


def difference(sample: Sample, baseline: Sample, *, higher_is_better: bool | None) -> Difference:
    """A sample less its baseline: paired by seed where two or more seeds are shared, and otherwise by Welch's method.

    Where `higher_is_better` is None, the verdict says which is higher, and not which is better.
    """
    shared = sorted(sample.by_seed.keys() & baseline.by_seed.keys())
    shared_only = None
    if len(shared) > 1 and not (sample.is_exact or baseline.is_exact):
        estimate = Estimate.of([sample.by_seed[seed] - baseline.by_seed[seed] for seed in shared])
        is_paired = True
        shared_only = None if sample.by_seed.keys() == baseline.by_seed.keys() else len(shared)
    else:
        noisy = [side.by_seed.values() for side in (sample, baseline) if not side.is_exact]
        estimate = Estimate(sample.estimate.mean - baseline.estimate.mean, _welch_margin(noisy))
        is_paired = len(noisy) < 2  # a constant pairs with every seed
    negligible = ROUND_OFF * abs(baseline.estimate.mean)
    return Difference(estimate, _verdict(estimate, negligible, higher_is_better), is_paired, shared_only)


def _verdict(estimate: Estimate, negligible: float, higher_is_better: bool | None) -> Verdict:
    if estimate.margin is None:
        return "too few seeds"
    if max(abs(estimate.mean), estimate.margin) <= negligible:
        return "same"
    if abs(estimate.mean) <= estimate.margin:
        return "within noise"
    if higher_is_better is None:
        return "higher" if estimate.mean > 0 else "lower"
    return "better" if (estimate.mean > 0) == higher_is_better else "worse"


def _welch_margin(sides: Sequence[Collection[float]]) -> float | None:
    if any(len(values) < 2 for values in sides):
        return None
    parts = [(variance(values) / len(values), len(values) - 1) for values in sides]
    if not (total := sum(part for part, _ in parts)):
        return 0.0
    return _margin(total, 1 / sum((part / total) ** 2 / freedom for part, freedom in parts))


def _margin(variance_of_mean: float, freedom: float) -> float:
    return float(stdtrit(freedom, (1 + LEVEL) / 2)) * math.sqrt(variance_of_mean)
