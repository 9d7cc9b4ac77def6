"""The items of each split. A batch only says where its frames are, and the task reads as many as it needs."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lcx.tasks.pde.splits import Stretch

Read = Callable[[int, int, int], Tensor]
"""From a trajectory, its first frame and a count, to that many scaled frames at the stride."""

READ_AHEAD = 8  # frames


class Moments:
    """The frames of some stretches that have `before` steps behind them and `after` ahead, numbered from 0."""

    def __init__(self, stretches: Sequence[Stretch], stride: int, before: int, after: int) -> None:
        self.stretches, self.stride, self.offset = stretches, stride, before * stride
        self.ends = np.cumsum([max(0, each.stop - each.start - (before + after) * stride) for each in stretches])

    def __len__(self) -> int:
        return int(self.ends[-1])

    def locate(self, number: int) -> tuple[Stretch, int]:
        index = int(self.ends.searchsorted(number, side="right"))
        stretch = self.stretches[index]
        return stretch, stretch.start + self.offset + number - (int(self.ends[index - 1]) if index else 0)

    def spread(self, count: int) -> list[tuple[int, int]]:
        """Up to `count` trajectories and frames: one from each equal part, at a place that no period lines up with."""
        count = min(count, len(self))
        borders = np.arange(count + 1) * len(self) // count
        numbers = borders[:-1] + (np.diff(borders) * (np.arange(count) * (5**0.5 - 1) / 2 % 1)).astype(int)
        return [(stretch.trajectory, frame) for stretch, frame in map(self.locate, numbers.tolist())]


class Clips:
    """A training batch."""

    def __init__(self, places: list[tuple[Stretch, int]], stride: int, read: Read) -> None:
        self.places, self.stride, self.read = places, stride, read

    def frames(self, before: int, after: int) -> Tensor:
        """[batch, before + 1 + after, channels, *grid]. A clip that would overrun its stretch is moved inside."""
        count, clips = before + 1 + after, []
        for stretch, present in self.places:
            latest = stretch.stop - 1 - (count - 1) * self.stride
            clips.append(
                self.read(stretch.trajectory, min(max(stretch.start, present - before * self.stride), latest), count)
            )
        return torch.stack(clips)


class TrainingItems:
    """Every frame that has a next one, whatever the model, so that all models see the same batches."""

    def __init__(self, stretches: Sequence[Stretch], stride: int, read: Read) -> None:
        self.moments, self.read = Moments(stretches, stride, 0, 1), read

    def __len__(self) -> int:
        return len(self.moments)

    def __getitem__(self, ids: Tensor) -> Clips:
        return Clips([*map(self.moments.locate, ids.tolist())], self.moments.stride, self.read)


class Starts:
    """Rollouts that run together. They always do, since chaos would magnify the round-off of another batch size."""

    def __init__(self, places: list[tuple[int, int]], stride: int, read: Read, *, is_long: bool) -> None:
        self.places, self.stride, self.read, self.is_long = places, stride, read, is_long

    def past(self, history: int) -> Tensor:
        return self._frames(1 - history, history)

    def future(self, steps: int) -> Iterator[Tensor]:
        for lead in range(1, steps + 1, READ_AHEAD):
            yield from self._frames(lead, min(READ_AHEAD, steps + 1 - lead)).unbind(1)

    def _frames(self, lead: int, count: int) -> Tensor:
        return torch.stack([self.read(index, frame + lead * self.stride, count) for index, frame in self.places])


@dataclass(frozen=True)
class EvaluationItems:
    bundles: list[Starts]
    training_pairs: Callable[[], Iterator[tuple[float, Tensor]]]
    """Pairs of consecutive training frames, from which the true climate is taken. Each comes with the share of its
    trajectory that lies before it."""

    def __len__(self) -> int:
        return len(self.bundles)

    def __getitem__(self, ids: Tensor) -> list[Starts]:
        return [self.bundles[index] for index in ids.tolist()]
