"""Which way a metric is better, and which costs matter. Reports read this, so it imports no torch."""

from collections.abc import Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal

Directions = Mapping[str, str | float | None]
"""The direction of each metric, by a pattern for its name without the split, such as `accuracy*`.

A direction is `"lower"`, `"higher"`, a number that the metric should be near, the config key that holds such a number,
or `None` for a metric that only describes the run. The first pattern that matches counts. By default lower is better,
except for the usual names of scores, such as `accuracy` and `f1`.
"""

USUAL_COSTS = ("train_seconds", "peak_memory_bytes", "parameters", "bytes_sent")
"""The costs that a report shows for a task that names none."""
POLICY_COSTS = (
    "device_bytes",
    "decode_tokens_per_second",
    "host_bytes",
    "prefill_tokens_per_second",
    "compress_seconds",
)
"""Those that it shows for a memory policy."""

# The mixers and the runner report these, whatever the task.
_IN_ANY_TASK: Directions = {
    "left_out": None,
    "attention_mass": "higher",
    "sparsity": "higher",
    "*_per_second": "higher",
}
_USUAL_SCORES = ("acc", "accuracy", "f1", "auc", "auroc", "precision", "recall", "r2", "iou", "dice", "psnr", "ssim")
_BY_NAME: Directions = {pattern: "higher" for name in _USUAL_SCORES for pattern in (name, f"*_{name}")}


@dataclass(frozen=True)
class Direction:
    """The direction of one metric."""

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
        """Whether a higher `ranked_value` is better, or None if the metric is not ranked."""
        return None if self.best is None else self.best == "higher"

    def ranked_value(self, value: float, settings: Mapping[str, str]) -> float | None:
        """One run's value or, with a target, its distance from that. None if its `settings` hold no such number."""
        if self.target is None:
            return value
        try:
            return abs(value - float(settings[self.target] if isinstance(self.target, str) else self.target))
        except (KeyError, ValueError):
            return None


def direction_of(directions: Directions, metric: str) -> Direction:
    """What `directions` say of a metric with its full name, such as `test/coverage`."""
    name = metric.partition("/")[2]
    candidates = [*directions.items(), *_IN_ANY_TASK.items(), *_BY_NAME.items()]
    declared = next((direction for pattern, direction in candidates if fnmatchcase(name, pattern)), "lower")
    match declared:
        case "lower" | "higher" | None:
            return Direction(declared)
    return Direction("nearest", declared)
