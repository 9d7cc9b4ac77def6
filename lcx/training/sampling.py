"""Which items make each batch. It follows from the seed and the step alone, so a resumed run needs no loader state."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lcx.core.data import Split
from lcx.core.seeds import derive_seed


@dataclass(frozen=True, kw_only=True)
class Epochs:
    """The epochs of a fit. Each is a fresh shuffle, cut to `limit` batches (an int) or to that share (a float)."""

    items: int
    batch_size: int
    accumulate: int
    limit: int | float | None
    seed: int

    @property
    def batches(self) -> int:
        whole = math.ceil(self.items / self.batch_size)
        if isinstance(self.limit, float):
            return max(1, int(whole * self.limit))
        return min(whole, self.limit or whole)

    @property
    def steps(self) -> int:
        """Optimiser steps in an epoch."""
        return math.ceil(self.batches / self.accumulate)

    def remaining(self, step: int, last_step: int) -> Sequence[Tensor]:
        """The ids of the batches from `step` to the end of its epoch, or to `last_step` if that comes first."""
        epoch, done = divmod(step, self.steps)
        random = np.random.default_rng(derive_seed(self.seed, "epoch", epoch))
        ids = random.choice(self.items, min(self.items, self.batches * self.batch_size), replace=False)
        batches = torch.from_numpy(ids).split(self.batch_size)
        return batches[done * self.accumulate : (done + last_step - step) * self.accumulate]


class Loader:
    """The batches of a split, as Lightning wants them."""

    def __init__(self, split: Split, batches: Sequence[Tensor | None]) -> None:
        """None stands for a turn at which this rank has no batch."""
        self.split = split
        self.batches = batches

    @classmethod
    def in_order(cls, split: Split, batch_size: int) -> "Loader":
        """Every item once. The last batch may be short; none is dropped or padded."""
        return cls(split, torch.arange(len(split)).split(batch_size))

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[Any]:
        return (None if ids is None else self.split[ids] for ids in self.batches)
