"""Means over seeds, and differences between them with their verdicts. docs/explanations/verdicts.md has the method."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Literal, Self

import numpy as np

from lcx.records.blocks import Blocks
from lcx.report.noise import Noise, margin

LEVEL = 0.95
NEGLIGIBLE = 1e-3  # of the larger score. Anything more shows in four significant digits.

Verdict = Literal["better", "worse", "higher", "lower", "within noise", "same", "too few seeds", "noise unknown"]


@dataclass(frozen=True)
class Estimate:
    mean: float
    margin: float | None
    """Half the interval's width. One seed gives none."""

    @classmethod
    def of(cls, values: Collection[float]) -> Self:
        if len(values) < 2:
            return cls(fmean(values), None)
        return cls(fmean(values), margin([Noise.of_seeds(values)], 1 - LEVEL))


@dataclass(frozen=True)
class Sample:
    by_seed: Mapping[str, float]
    is_exact: bool = False
    """The seed does not reach the method, so one run says all."""
    blocks: Mapping[str, Blocks] = field(default_factory=dict)
    """By seed, for the runs that have scores by block."""

    @property
    def estimate(self) -> Estimate:
        return Estimate.of(self.by_seed.values())

    def only(self, seeds: Collection[str]) -> Self:
        return replace(self, by_seed={seed: self.by_seed[seed] for seed in seeds})


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """A sample less its baseline, with what is known of the noise in that."""

    mean: float
    seed_noise: list[Noise]
    data_noise: list[Noise]
    negligible: float
    higher_is_better: bool | None
    """If None, a verdict says which is higher, and not which is better."""
    is_paired: bool
    shared_only: int | None
    """How many seeds it rests on, where pairing left some out. It then differs from the gap between the means."""
    has_one_seed: bool
    """A side that the seed reaches was run only once."""
    is_cost: bool
    """The metric is no score on data, so seeds are all that it needs."""
    caveat: str

    def margin(self, risk: float) -> float | None:
        if not self.data_noise and (self.has_one_seed or not self.seed_noise):
            return None
        return margin([*self.seed_noise, *self.data_noise], risk)

    def stands_out(self, risk: float) -> bool:
        return (half_width := self.margin(risk)) is not None and abs(self.mean) > half_width


@dataclass(frozen=True)
class Difference:
    """Evidence, as it was judged among a report's `comparisons`, each with this `risk` of a false claim."""

    evidence: Evidence
    risk: float
    comparisons: int

    @property
    def estimate(self) -> Estimate:
        return Estimate(self.evidence.mean, self.evidence.margin(self.risk))

    @property
    def is_paired(self) -> bool:
        return self.evidence.is_paired

    @property
    def shared_only(self) -> int | None:
        return self.evidence.shared_only

    @property
    def is_judged(self) -> bool:
        return self.verdict not in ("too few seeds", "noise unknown")

    @property
    def verdict(self) -> Verdict:
        evidence = self.evidence
        half_width = evidence.margin(self.risk)
        if half_width is None and evidence.has_one_seed:
            return "too few seeds"
        if max(abs(evidence.mean), half_width or 0) <= evidence.negligible:
            return "same"
        if half_width is None:
            return "noise unknown"
        if abs(evidence.mean) <= half_width:
            return "within noise"
        if evidence.higher_is_better is None:
            return "higher" if evidence.mean > 0 else "lower"
        return "better" if (evidence.mean > 0) == evidence.higher_is_better else "worse"

    @property
    def words(self) -> str:
        """The verdict, with whatever limits it."""
        return ", ".join([self.verdict, *self.limits]) if self.is_judged else self.verdict

    @property
    def limits(self) -> list[str]:
        evidence = self.evidence
        limits = [
            "" if evidence.is_paired else "unpaired",
            f"on {evidence.shared_only} shared seeds" if evidence.shared_only else "",
            "for this seed only" if evidence.has_one_seed else "",
            evidence.caveat if evidence.data_noise or evidence.is_cost else "on these items only",
        ]
        return [limit for limit in limits if limit]


def weigh(sample: Sample, baseline: Sample, *, higher_is_better: bool | None, is_cost: bool = False) -> Evidence:
    """Compare two samples, pairing their seeds if they share two or more, and their blocks if those are the same."""
    shared = sorted(sample.by_seed.keys() & baseline.by_seed.keys())
    seeded = [side.by_seed.values() for side in (sample, baseline) if not side.is_exact]
    shared_only = None
    if len(shared) > 1 and len(seeded) == 2:
        shared_only = None if sample.by_seed.keys() == baseline.by_seed.keys() else len(shared)
        sample = sample.only(shared)
        baseline = baseline.only(shared)
        seed_noise = [Noise.of_seeds([sample.by_seed[seed] - baseline.by_seed[seed] for seed in shared])]
    else:
        seed_noise = [Noise.of_seeds(values) for values in seeded if len(values) > 1]
    data_noise = _data_noise(sample, baseline)
    means = [fmean(side.by_seed.values()) for side in (sample, baseline)]
    return Evidence(
        mean=means[0] - means[1],
        seed_noise=seed_noise,
        data_noise=data_noise,
        negligible=NEGLIGIBLE * max(map(abs, means)),
        higher_is_better=higher_is_better,
        is_paired=len(seed_noise) < 2 and len(data_noise) < 2,
        shared_only=shared_only,
        has_one_seed=any(len(values) < 2 for values in seeded),
        is_cost=is_cost,
        caveat=max(each.caveat for side in (sample, baseline) for each in side.blocks.values()) if data_noise else "",
    )


def judge(evidence: Sequence[Evidence]) -> list[Difference]:
    """Verdicts among which the chance of any false claim is 1 - `LEVEL` at most, by Holm's method (1979).

    The risk is divided among the comparisons. Those that stand out at their share pass it on to the others.
    """
    undecided = [each for each in evidence if each.margin(1 - LEVEL) is not None]
    comparisons = len(undecided)
    while True:
        risk = (1 - LEVEL) / max(1, len(undecided))
        remaining = [each for each in undecided if not each.stands_out(risk)]
        if len(remaining) == len(undecided):
            return [Difference(each, risk, comparisons) for each in evidence]
        undecided = remaining


def _data_noise(sample: Sample, baseline: Sample) -> list[Noise]:
    """One noise if the sides' blocks pair, and else each side's own. None unless every run has blocks."""
    if any(side.by_seed.keys() - side.blocks.keys() for side in (sample, baseline)):
        return []
    own, other = ([side.blocks[seed] for seed in side.by_seed] for side in (sample, baseline))
    are_the_same = {each.identity for each in own} == {each.identity for each in other}
    if not are_the_same or len({len(each.scores) for each in own + other}) > 1:
        return [Noise.of_blocks(_mean_of(side)) for side in (own, other)]
    gaps = _mean_of(own).scores - _mean_of(other).scores
    noise = Noise.of_blocks(replace(own[0], scores=gaps, freedom=min(each.freedom for each in own + other)))
    if _has_ties(gaps):
        # A few answers that are right or wrong can agree by chance, and would pass for certainty. So their variance is
        # taken about zero, as in McNemar's test.
        noise = replace(noise, variance=noise.variance + gaps.mean() ** 2 / len(gaps))
    return [noise]


def _mean_of(runs: list[Blocks]) -> Blocks:
    """The mean over the runs that have as many blocks as the first."""
    first = runs[0]
    return replace(first, scores=np.mean([each.scores for each in runs if len(each.scores) == len(first.scores)], 0))


def _has_ties(values: np.ndarray) -> bool:
    return bool(np.diff(np.sort(values)).min() <= 1e-8 * np.abs(values).max())
