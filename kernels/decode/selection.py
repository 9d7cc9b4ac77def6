"""Which slots of the pool each head reads."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lcx.kernels.inputs import require


class Selection(NamedTuple):
    """Runs of slots, or lists of them. Whichever is not in use is None."""

    starts: Any
    lengths: Any
    slots: Any

    @property
    def key_heads(self) -> int:
        return (self.starts if self.slots is None else self.slots).shape[1]

    def check(self, q: Tensor) -> None:
        if self.slots is None and self.starts is not None:
            require("starts", self.starts, "integer", [len(q), "key heads"], q.device)
            require("lengths", self.lengths, "integer", self.starts.shape, q.device)
        elif self.slots is not None and self.starts is None and self.lengths is None:
            require("slots", self.slots, "integer", [len(q), "key heads", "n"], q.device)
        else:
            raise ValueError("decode takes either starts and lengths, or slots.")

    def check_within(self, pool: Tensor) -> None:
        if not pool.is_cpu:
            return
        if self.slots is None:  # in NumPy, whose small calls are the quicker
            starts, lengths = (each.numpy().astype(np.int64) for each in (self.starts, self.lengths))
            outside = (starts < 0) | (lengths < 0) | (starts + lengths > len(pool))
        else:
            slots = self.slots.numpy()
            outside = ((slots < -1) | (slots >= len(pool))).any(2)
        if outside.any():
            row, head = np.argwhere(outside)[0]
            raise ValueError(f"Key head {head} of batch row {row} reads outside the pool's {len(pool)} slots.")

    def compacted(self) -> tuple[Tensor, "Selection"]:
        """The slots that are read, and the same selection from a pool of just those."""
        if self.slots is not None:
            places = torch.arange(self.slots.numel()).view(self.slots.shape)
            return self.slots.clamp(min=0).flatten(), Selection(None, None, places.where(self.slots >= 0, -1))
        lengths = self.lengths.flatten().long()
        starts = lengths.cumsum(0) - lengths
        shifts = (self.starts.flatten() - starts).repeat_interleave(lengths)
        return torch.arange(len(shifts)) + shifts, Selection(starts.view(self.starts.shape), self.lengths, None)

    def listed(self, b: int, head: int) -> Tensor:
        if self.slots is not None:
            return self.slots[b, head]
        return self.starts[b, head] + torch.arange(int(self.lengths[b, head]), device=self.starts.device)
