"""The Maximum Effective Window: the lookback past which a longer one no longer helps.

Zhang et al., "Enhancing the Maximum Effective Window for Long-Term Time Series Forecasting", NeurIPS 2025. We choose it
on validation, break ties towards the shorter window, and say when the grid was too narrow to find it.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Literal

from lcx.config.catalog import About
from lcx.core.metrics import Direction
from lcx.report.grouping import ComparableRuns, Group
from lcx.report.settings import counts_in
from lcx.report.statistics import Difference
from lcx.report.verdicts import Contrast


@dataclass(frozen=True)
class WindowCurve:
    method: dict[str, str | None]
    groups: dict[int, Group]
    """The group at each window, from the shortest."""
    best: int
    contrasts: dict[int, Contrast]
    """Each other window against the best, on validation."""
    is_even: bool
    """Validation scored the same items at each window. A series that starts late has fewer at a longer one."""
    differences: dict[int, Difference] = field(default_factory=dict)
    """What `contrasts` gave, once they have been judged with the rest of the report's."""

    @property
    def ties(self) -> str:
        """The other windows that validation cannot tell from the best, in words, with whatever limits that."""
        found = self.differences
        if unjudged := [each.verdict for each in found.values() if not each.is_judged]:
            return unjudged[0]
        tied = [str(window) for window, each in found.items() if each.verdict in ("within noise", "same")]
        limits = dict.fromkeys(limit for each in found.values() for limit in each.limits)
        return ", ".join(tied or ["none"]) + (f" ({', '.join(limits)})" if limits else "")

    @property
    def edge(self) -> Literal["shortest", "longest"] | None:
        return "shortest" if self.best == min(self.groups) else "longest" if self.best == max(self.groups) else None


def window_curves(comparable: ComparableRuns, task: About, metric: str, direction: Direction) -> list[WindowCurve]:
    """A curve for each method that was tried at several windows. `metric` is a validation metric."""
    if task.window not in comparable.keys or direction.best is None:
        return []
    others = [key for key in comparable.keys if key != task.window]
    by_method: defaultdict[tuple, dict[int, Group]] = defaultdict(dict)
    for group in comparable.groups:
        if str(group.settings[task.window]).isdigit() and group.ranked_sample(metric, direction):  # not "auto"
            by_method[tuple(group.method[key] for key in others)][int(group.settings[task.window])] = group
    return [
        _curve(dict(zip(others, values, strict=True)), dict(sorted(groups.items())), task, metric, direction)
        for values, groups in by_method.items()
        if len(groups) > 1
    ]


def _curve(
    method: dict[str, str | None], groups: dict[int, Group], task: About, metric: str, direction: Direction
) -> WindowCurve:
    samples = {window: sample for window, group in groups.items() if (sample := group.ranked_sample(metric, direction))}
    higher = direction.higher_is_better
    best = (max if higher else min)(samples, key=lambda window: samples[window].estimate.mean)
    contrasts = {
        window: Contrast(group, groups[best], metric, direction) for window, group in groups.items() if window != best
    }
    counts = {tuple(map(group.runs[0].metrics.get, counts_in(task, "val"))) for group in groups.values()}
    return WindowCurve(method, groups, best, contrasts, len(counts) == 1)
