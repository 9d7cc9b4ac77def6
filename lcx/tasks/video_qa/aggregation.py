"""Which frames reach the answering call. It knows frames only by their numbers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

Method = Literal["dynamic_segment", "single_step", "hierarchical", "uniform"]
Select = Callable[[list[int]], dict[int, float]]
"""One selection call: those of these frames that matter, each with a score. A selector that ranks none gives all 1."""


def spread(frames: Sequence[int], count: int) -> list[int]:
    """The middle frames of `count` equal parts, or all if there are no more."""
    count = min(count, len(frames))
    return [frames[(2 * part + 1) * len(frames) // (2 * count)] for part in range(count)]


def segments(frames: int, count: int) -> list[range]:
    count = min(count, frames)
    return [range(*ends) for ends in pairwise(frames * part // count for part in range(count + 1))]


@dataclass(frozen=True, kw_only=True)
class Aggregation:
    """Temporal Chain of Thought (Arnab et al., arXiv 2507.02001), where these are k, u, l, s and v.

    Ours, where the paper is silent: a selection is thinned whenever it would not leave the uniform frames their room,
    an empty context falls back on uniform frames, and no hierarchical round shows more than a window.
    """

    method: Method
    window: int
    uniform: int
    segments: int
    segment_frames: int
    neighbours: int
    rounds: int

    def select(self, frames: int, select: Select) -> dict[int, float]:
        if self.method == "uniform":
            return {}
        if self.method == "dynamic_segment":
            calls = (select(spread(part, self.segment_frames)) for part in segments(frames, self.segments))
            return {frame: score for call in calls for frame, score in call.items()}
        selected = select(spread(range(frames), self.window))
        return self._zoom_in(selected, frames, select) if self.method == "hierarchical" else selected

    def context(self, frames: int, selected: dict[int, float]) -> list[int]:
        if self.method == "uniform" or not (selected or self.uniform):
            return spread(range(frames), self.window)
        return sorted({*_thinned(selected, self.window - self.uniform), *spread(range(frames), self.uniform)})

    def _zoom_in(self, selected: dict[int, float], frames: int, select: Select) -> dict[int, float]:
        for _ in range(self.rounds - 1):
            near = {frame + step for frame in selected for step in range(-self.neighbours, self.neighbours + 1)}
            new = sorted(frame for frame in near - selected.keys() if 0 <= frame < frames)
            if not (added := spread(new, self.window - len(selected))):
                break
            before = selected
            selected = select(sorted([*selected, *added]))
            if selected.keys() == before.keys():
                break
        return selected


def _thinned(selected: dict[int, float], count: int) -> list[int]:
    """The best, and among equals an even sample."""
    kept: list[int] = []
    for level in sorted(set(selected.values()), reverse=True):
        kept += spread(sorted(frame for frame, score in selected.items() if score == level), count - len(kept))
    return kept
