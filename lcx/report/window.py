"""The Maximum Effective Window: the lookback past which a longer one no longer helps.

Zhang et al., "Enhancing the Maximum Effective Window for Long-Term Time Series Forecasting", NeurIPS 2025. We choose it
on validation, break ties towards the shorter window, and say when the grid was too narrow to find it.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal

from lcx.report.grouping import Group, League
from lcx.report.statistics import Sample, difference


@dataclass(frozen=True)
class WindowCurve:
    method: dict[str, str | None]
    groups: dict[int, Group]
    """By window, from the shortest."""
    best: int
    ties: list[int]
    """The other windows that validation cannot tell from the best."""

    @property
    def edge(self) -> Literal["shortest", "longest"] | None:
        return "shortest" if self.best == min(self.groups) else "longest" if self.best == max(self.groups) else None


def window_curves(league: League, key: str | None, metric: str, *, higher_is_better: bool) -> list[WindowCurve]:
    """One for each method that was tried at several windows. `metric` is a validation metric."""
    if key not in league.keys:
        return []
    others = [other for other in league.keys if other != key]
    by_method: defaultdict[tuple, dict[int, tuple[Group, Sample]]] = defaultdict(dict)
    for group in league.groups:
        if sample := group.sample(metric):
            by_method[tuple(group.method[other] for other in others)][int(group.settings[key])] = group, sample
    return [
        _curve(dict(zip(others, values, strict=True)), dict(sorted(points.items())), higher_is_better)
        for values, points in by_method.items()
        if len(points) > 1
    ]


def _curve(method: dict[str, str | None], points: dict[int, tuple[Group, Sample]], higher: bool) -> WindowCurve:
    samples = {window: sample for window, (_, sample) in points.items()}
    best = (max if higher else min)(samples, key=lambda window: samples[window].estimate.mean)
    ties = [
        window
        for window, sample in samples.items()
        if window != best
        and difference(sample, samples[best], higher_is_better=higher).verdict in ("within noise", "same")
    ]
    return WindowCurve(method, {window: group for window, (group, _) in points.items()}, best, ties)
