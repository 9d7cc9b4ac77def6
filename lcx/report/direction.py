"""Which values of a metric are better: lower ones, higher ones, those nearest to a target, or none."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from typing import Literal

from lcx.config.catalog import About

# The mixers and the runner report these, whatever the task.
_HIGHER_IN_ANY_TASK = ("attention_mass", "sparsity", "*_per_second")
_UNRANKED_IN_ANY_TASK = ("left_out",)  # items that the weights had seen


@dataclass(frozen=True)
class Direction:
    best: Literal["lower", "higher", "nearest"] | None
    """None for a metric that only describes a run, such as a count."""
    target: float | str | None = None
    """For `nearest`: a number, or the config key that holds it."""

    def __str__(self) -> str:
        if self.best == "nearest":
            return f"nearer to {self.target} is better"
        return f"{self.best} is better" if self.best else "neither higher nor lower is better"

    @property
    def higher_is_better(self) -> bool | None:
        """Of the value that ranks, which is the distance for a metric with a target."""
        return None if self.best is None else self.best == "higher"

    def ranked_value(self, value: float, settings: Mapping[str, str]) -> float | None:
        """One run's value or, with a target, its distance from that. None if its `settings` hold no such number."""
        if self.target is None:
            return value
        try:
            return abs(value - float(settings[self.target] if isinstance(self.target, str) else self.target))
        except (KeyError, ValueError):
            return None


def direction_of(task: About, metric: str) -> Direction:
    """What `task` declares of a metric such as `test/coverage`. One that it does not name is a loss or a cost.

    `higher_is_better` counts last, since runs of format 1 listed some metrics there that have another direction.
    """
    name = metric.partition("/")[2]
    for pattern, target in task.nearest_to.items():
        if fnmatchcase(name, pattern):
            return Direction("nearest", target)
    if _matches(name, [*task.unranked, *_UNRANKED_IN_ANY_TASK]):
        return Direction(None)
    return Direction("higher" if _matches(name, [*task.higher_is_better, *_HIGHER_IN_ANY_TASK]) else "lower")


def with_directions(task: About, others: Iterable[About]) -> About:
    """`task`, with the directions that the `others` declare too."""
    for other in others:
        task = replace(
            task,
            higher_is_better=sorted({*task.higher_is_better, *other.higher_is_better}),
            nearest_to=other.nearest_to | task.nearest_to,
            unranked=sorted({*task.unranked, *other.unranked}),
        )
    return task


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
