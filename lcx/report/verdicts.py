"""The verdicts of a report, which are judged together, and the words on what they cover."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from lcx.core.metrics import Direction
from lcx.records.blocks import Blocks
from lcx.report.grouping import Group
from lcx.report.noise import margin
from lcx.report.record import Record
from lcx.report.statistics import LEVEL, NEGLIGIBLE, Difference, Evidence, Sample, judge, weigh

FEW_SEEDS = 5


@dataclass(frozen=True)
class Contrast:
    """A group to compare with its baseline on one metric."""

    group: Group
    baseline: Group
    metric: str
    direction: Direction


def differences(contrasts: Sequence[Contrast]) -> list[Difference | None]:
    """The difference for each contrast, or None where a side lacks the metric or both sides are one group.

    Pass all of a report's contrasts in one call, since the intervals are corrected for their number.
    """
    evidence = {contrast: found for contrast in dict.fromkeys(contrasts) if (found := _evidence(contrast))}
    judged = dict(zip(evidence, judge(list(evidence.values())), strict=True))
    return [judged.get(contrast) for contrast in contrasts]


def explanation(found: Sequence[Difference], *, has_seed_margins: bool) -> list[str]:
    """The lines under a report's tables, on what its intervals cover. `has_seed_margins` is whether a score has a ±."""
    judged = [each for each in found if each.estimate.margin is not None]
    with_data = [each for each in judged if each.evidence.data_noise]
    lacks_items = any(not (each.evidence.data_noise or each.evidence.is_cost) for each in found)
    sentences = [f"A score's ± is half of a {LEVEL:.0%} interval over seeds."] if has_seed_margins else []
    if with_data:
        seeds = " and from the seeds" if any(each.evidence.seed_noise for each in with_data) else ""
        sentences.append(f"A difference's ± allows for noise from the test data{seeds}.")
    if (count := max((each.comparisons for each in judged), default=0)) > 1:
        sentences.append(
            f"The intervals allow for {count:,} comparisons, so that the chance of any false claim is about "
            f"{1 - LEVEL:.0%} at most."
        )
    if any(each.verdict == "same" for each in found):
        sentences.append(f'"Same" is within {NEGLIGIBLE:.1%} of the score.')
    if any(each.evidence.has_one_seed for each in with_data):
        sentences += [
            'A verdict "for this seed only" is about the weights that were trained. Another seed may reverse it.',
            "To judge the method, add seed=0,1,2 to the grid.",
        ]
    if any(map(_lacks_only_seeds, judged)):
        sentences.append(f"Some differences are within noise for want of seeds: try {FEW_SEEDS} or more.")
    if lacks_items:
        sentences += [
            "Some differences leave out the noise from the test data, since their runs have too few scores by item.",
            "`lcx evaluate` adds such scores to a run of an earlier version.",
        ]
    return sentences


def _lacks_only_seeds(difference: Difference) -> bool:
    evidence = difference.evidence
    has_few = any(noise.freedom + 1 < FEW_SEEDS for noise in evidence.seed_noise)
    with_many = [replace(noise, freedom=math.inf) for noise in evidence.seed_noise]
    would_stand_out = abs(evidence.mean) > margin([*with_many, *evidence.data_noise], difference.risk)
    return difference.verdict == "within noise" and has_few and would_stand_out


def _evidence(contrast: Contrast) -> Evidence | None:
    if contrast.group is contrast.baseline:
        return None
    sample = _sample(contrast.group, contrast)
    baseline = _sample(contrast.baseline, contrast)
    if sample is None or baseline is None:
        return None
    is_cost = contrast.metric.startswith("cost/")
    evidence = weigh(sample, baseline, higher_is_better=contrast.direction.higher_is_better, is_cost=is_cost)
    # A distance from a target is shown to the digits of the metric itself.
    size = max(abs(run.metrics[contrast.metric]) for run in contrast.baseline.runs)
    return evidence if contrast.direction.target is None else replace(evidence, negligible=NEGLIGIBLE * size)


def _sample(group: Group, contrast: Contrast) -> Sample | None:
    if (sample := group.ranked_sample(contrast.metric, contrast.direction)) is None:
        return None
    return replace(sample, blocks={run.seed: found for run in group.runs if (found := _blocks(run, contrast))})


def _blocks(run: Record, contrast: Contrast) -> Blocks | None:
    """A run's blocks, in the terms that rank it: for a metric with a target, as distances on its own side of that."""
    value = run.metrics[contrast.metric]
    blocks = None if contrast.metric.startswith("cost/") else run.blocks.get(contrast.metric)
    if blocks is None or not blocks.make_up(value):
        return None
    ranked = contrast.direction.ranked_value(value, run.settings) or 0
    ranked_above = contrast.direction.ranked_value(value + 1e-9 * (1 + abs(value)), run.settings) or 0
    sign = 1 if ranked_above > ranked else -1
    return replace(blocks, scores=ranked + sign * (blocks.scores - value), identity=run.data_hash + blocks.identity)
