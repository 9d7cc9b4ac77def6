"""A comparison as one table of unrounded numbers, with a row for each group, for a spreadsheet or a script."""

from typing import Any

import pandas as pd

from lcx.report.comparison import Comparison, RankedGroup, Ranking, Section
from lcx.report.settings import describe

COSTS = ("cost/train_seconds", "cost/peak_memory_bytes", "cost/peak_device_bytes", "cost/parameters")


def sheet(comparison: Comparison) -> pd.DataFrame:
    entries = [
        (section, ranking, entry)
        for section in comparison.sections
        for ranking in section.rankings
        for entry in ranking.ranked
    ]
    settings = [
        {"task": section.task, "data": ranking.comparable.data, **ranking.comparable.conditions, **entry.group.method}
        for section, ranking, entry in entries
    ]
    return pd.concat([pd.DataFrame(settings), pd.DataFrame([_numbers(*each) for each in entries])], axis="columns")


def _numbers(section: Section, ranking: Ranking, entry: RankedGroup) -> dict[str, Any]:
    group = entry.group
    score = entry.score
    gap = entry.difference
    distance = entry.ranked_by if section.measure.direction.best == "nearest" else None
    others = {"validation": section.measure.validation, **{name: name for name in COSTS}}
    return {
        "metric": section.measure.metric,
        "better": section.measure.direction.best,
        "count": len(group.runs),
        "unfinished": len(group.unfinished),
        "mean": score and score.mean,
        "margin": score and score.margin,
        "distance": distance and distance.mean,
        "distance_margin": distance and distance.margin,
        "baseline": entry.baseline and describe(entry.baseline.method),
        "difference": gap and gap.estimate.mean,
        "difference_margin": gap and gap.estimate.margin,
        "paired": gap and gap.is_paired,
        "shared_seeds_only": gap and gap.shared_only,
        "verdict": "baseline" if entry.is_baseline else gap and gap.verdict,
        "is_mew": any(curve.groups[curve.best] is group for curve in ranking.windows) if ranking.windows else None,
        **{column: (estimate := group.estimate(name)) and estimate.mean for column, name in others.items()},
        "runs": "; ".join(run.name for run in group.runs),
        "notes": "; ".join(run.note for run in group.runs if run.note),
    }
