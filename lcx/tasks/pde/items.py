"""The items of each split. A batch only says where its frames are, and the task reads as many as it needs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lcx.tasks.pde.conditions import Conditions
from lcx.tasks.pde.splits import Segment

Read = Callable[[int, int, int], Tensor]
"""A function from a trajectory, its first frame and a count, to that many scaled frames at the stride."""

ReadConditions = Callable[[Sequence[tuple[int, int]], torch.device], Iterator[Conditions]]
"""A function from some trajectories, each with its present frame, to the conditions of each step from there on."""

READ_AHEAD = 8  # frames


class FrameIndex:
    """The frames of some segments that have `before` steps behind them and `after` ahead, numbered from 0."""

    def __init__(self, segments: Sequence[Segment], stride: int, before: int, after: int) -> None:
        self.segments = segments
        self.stride = stride
        self.offset = before * stride
        self.ends = np.cumsum([max(0, each.stop - each.start - (before + after) * stride) for each in segments])

    def __len__(self) -> int:
        return int(self.ends[-1])

    def locate(self, number: int) -> tuple[Segment, int]:
        index = int(self.ends.searchsorted(number, side="right"))
        segment = self.segments[index]
        return segment, segment.start + self.offset + number - (int(self.ends[index - 1]) if index else 0)

    def spread(self, count: int) -> list[tuple[int, int]]:
        """Up to `count` trajectories and frames: one from each equal part, at a place that no period lines up with."""
        count = min(count, len(self))
        borders = np.arange(count + 1) * len(self) // count
        numbers = borders[:-1] + (np.diff(borders) * (np.arange(count) * (5**0.5 - 1) / 2 % 1)).astype(int)
        return [(segment.trajectory, frame) for segment, frame in map(self.locate, numbers.tolist())]


class Clips:
    """A training batch."""

    def __init__(self, places: list[tuple[Segment, int]], stride: int, read: Read, given: ReadConditions) -> None:
        self.places = places
        self.stride = stride
        self.read = read
        self.given = given

    def frames(self, before: int, after: int) -> Tensor:
        """The clips, [batch, before + 1 + after, channels, *grid]. One that would overrun its segment moves inside."""
        count = before + 1 + after
        presents = self._presents(before, after)
        return torch.stack([self.read(index, frame - before * self.stride, count) for index, frame in presents])

    def conditions(self, before: int, after: int, device: torch.device) -> Iterator[Conditions]:
        """The conditions of each step of those clips, from the present frame on."""
        return self.given(self._presents(before, after), device)

    def _presents(self, before: int, after: int) -> list[tuple[int, int]]:
        presents = []
        for segment, frame in self.places:
            earliest = segment.start + before * self.stride
            latest = segment.stop - 1 - after * self.stride
            presents.append((segment.trajectory, min(max(earliest, frame), latest)))
        return presents


class TrainingItems:
    """Every frame that has a next one, whatever the model, so that all models see the same batches."""

    def __init__(self, segments: Sequence[Segment], stride: int, read: Read, given: ReadConditions) -> None:
        self.frame_index = FrameIndex(segments, stride, 0, 1)
        self.read = read
        self.given = given

    def __len__(self) -> int:
        return len(self.frame_index)

    def __getitem__(self, ids: Tensor) -> Clips:
        return Clips([*map(self.frame_index.locate, ids.tolist())], self.frame_index.stride, self.read, self.given)


class RolloutBatch:
    """Rollouts that run together. They always do, since chaos would magnify the round-off of another batch size."""

    def __init__(
        self, places: list[tuple[int, int]], stride: int, read: Read, given: ReadConditions, *, is_long: bool
    ) -> None:
        self.places = places
        self.stride = stride
        self.read = read
        self.given = given
        self.is_long = is_long

    def past(self, history: int) -> Tensor:
        return self._frames(1 - history, history)

    def conditions(self, device: torch.device) -> Iterator[Conditions]:
        """The conditions of each step, from the present frame on."""
        return self.given(self.places, device)

    def future(self, steps: int) -> Iterator[Tensor]:
        for lead in range(1, steps + 1, READ_AHEAD):
            yield from self._frames(lead, min(READ_AHEAD, steps + 1 - lead)).unbind(1)

    def _frames(self, lead: int, count: int) -> Tensor:
        return torch.stack([self.read(index, frame + lead * self.stride, count) for index, frame in self.places])


@dataclass(frozen=True)
class EvaluationItems:
    bundles: list[RolloutBatch]
    training_pairs: Callable[[], Iterator[tuple[float, Tensor, Tensor | None]]]
    """Pairs of consecutive training frames, from which the long-run statistics are taken. Each comes with the
    share of its trajectory that lies before it, and its mask, [1, channels, *grid]."""
    solver_seconds: Callable[[int], float] | None = None
    """The solver's time for one trajectory and one step of the model, when it runs so many trajectories together."""

    def __len__(self) -> int:
        return len(self.bundles)

    def __getitem__(self, ids: Tensor) -> list[RolloutBatch]:
        return [self.bundles[index] for index in ids.tolist()]
