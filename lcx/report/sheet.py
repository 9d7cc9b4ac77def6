"""A comparison as one table of unrounded numbers, with a row for each group, for a spreadsheet or a script."""

from typing import Any

import pandas as pd

from lcx.report.comparison import Comparison, RankedGroup, Ranking, Section
from lcx.report.grouping import Group
from lcx.report.settings import describe

COSTS = ("cost/train_seconds", "cost/peak_memory_bytes", "cost/peak_device_bytes", "cost/parameters")
"""Those that every sheet has, whatever its tasks name."""


def sheet(comparison: Comparison) -> pd.DataFrame:
    entries = list(comparison.entries())
    parts = [pd.DataFrame([columns(*each) for each in entries]) for columns in (_settings, _numbers, _further)]
    return pd.concat(parts, axis="columns")


def _settings(section: Section, ranking: Ranking, entry: RankedGroup) -> dict[str, str | None]:
    comparable = ranking.comparable
    method = {key: entry.group.settings.get(key) for key in [*entry.group.method, *comparable.groups[0].method]}
    return {"task": section.task, "data": comparable.data, **comparable.conditions, **method}


def _numbers(section: Section, ranking: Ranking, entry: RankedGroup) -> dict[str, Any]:
    group = entry.group
    metric = section.measures.first
    score = group.estimate(metric.name)
    gap = entry.difference
    distance = group.ranked_sample(metric.name, metric.direction) if metric.direction.best == "nearest" else None
    others = {"validation": section.measures.validation.name, **{name: name for name in COSTS}}
    is_mew = any(curve.groups[curve.best].runs == group.runs for curve in ranking.windows)
    return {
        "metric": metric.name,
        "better": metric.direction.best,
        "count": len(group.runs),
        "unfinished": len(group.unfinished),
        "mean": score and score.mean,
        "margin": score and score.margin,
        "distance": distance and distance.estimate.mean,
        "distance_margin": distance and distance.estimate.margin,
        "baseline": entry.baseline and describe(entry.baseline.method),
        "difference": gap and gap.estimate.mean,
        "difference_margin": gap and gap.estimate.margin,
        "paired": gap and gap.is_paired,
        "shared_seeds_only": gap and gap.shared_only,
        "verdict": "baseline" if entry.is_baseline else gap and gap.verdict,
        "is_mew": is_mew if ranking.windows else None,
        **{column: _mean(group, name) for column, name in others.items()},
        "runs": "; ".join(run.name for run in group.runs),
        "notes": "; ".join(run.note for run in group.runs if run.note),
    }


def _further(section: Section, ranking: Ranking, entry: RankedGroup) -> dict[str, Any]:
    """The verdict with its limits, the other metrics and the task's own costs. They come last, to move no others."""
    group = entry.group
    names = [*(metric.name for metric in section.measures.shown[1:]), *(cost.metric for cost in ranking.costs)]
    means = {name: _mean(group, name) for name in names if name not in COSTS}
    words = {"verdict_in_words": entry.difference.words if entry.difference else None}
    return words | means | ({"best_of": len(group.candidates)} if section.group_by else {})


def _mean(group: Group, metric: str) -> float | None:
    return estimate.mean if (estimate := group.estimate(metric)) else None
