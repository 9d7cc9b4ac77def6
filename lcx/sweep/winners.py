"""Which trials did best."""

from collections.abc import Mapping, Sequence
from itertools import groupby

from lcx.sweep.folder import TrialRecord


def losses(values: Mapping[str, float], objective: Mapping[str, str]) -> tuple[float, ...]:
    """The objectives, turned so that lower is better."""
    return tuple(values[metric] * (1 if goal == "minimize" else -1) for metric, goal in objective.items())


def undominated(points: Sequence[tuple[float, ...]]) -> list[int]:
    """The indices of the Pareto front, from the best on the first loss. Of equal points, the earliest."""
    front: list[int] = []
    for index in sorted(range(len(points)), key=lambda index: points[index]):
        if not any(all(a <= b for a, b in zip(points[kept], points[index], strict=True)) for kept in front):
            front.append(index)
    return front


def pareto_front(trials: Sequence[TrialRecord], objective: Mapping[str, str]) -> list[TrialRecord]:
    """The complete trials that no other beats on every objective. With one objective, that is the best alone."""
    complete = [trial for trial in trials if trial.state == "COMPLETE"]
    return [complete[index] for index in undominated([losses(trial.values, objective) for trial in complete])]


def best_of_each_contestant(trials: Sequence[TrialRecord], objective: Mapping[str, str]) -> list[TrialRecord]:
    groups = [list(own) for _, own in groupby(trials, lambda trial: trial.contestant)]  # they come study by study
    return [best for own in groups for best in pareto_front(own, objective)[:1]]
