"""Where one layer's keys and values lie: a run of slots for each head, on the device or on the host."""

from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor

from lcx.kernels.decode import decode

Rules = dict[str, Any]
"""A layer's options to the attention primitive, less the positions."""

GROWTH = 1.25


@dataclass(frozen=True)
class PackedKV:
    """One layer's keys and values for one sequence. Heads may hold different numbers of tokens, with no padding.

    Appending writes behind the runs and gives a new store, so the old one is a snapshot that costs nothing.
    """

    k: Tensor
    v: Tensor
    """[slots, head size]. The keys are rotated already."""
    positions: Tensor
    starts: Tensor
    lengths: Tensor
    room: int
    """The free slots behind each head's run."""

    @classmethod
    def packed(cls, k: Tensor, v: Tensor, positions: Tensor, lengths: Tensor, room: int, *, pinned: bool) -> Self:
        """A store of these rows, which are those of one head after another."""
        starts = (lengths + room).cumsum(0) - lengths - room
        slots = _runs(starts, lengths)

        def pool(rows: Tensor) -> Tensor:
            shape = len(rows) + room * len(lengths), *rows.shape[1:]
            return rows.new_zeros(shape, pin_memory=pinned).index_copy_(0, slots, rows)

        return cls(pool(k), pool(v), pool(positions.int()), starts, lengths, room)

    @classmethod
    def empty(cls, like: Tensor, room: int) -> Self:
        """A store with no tokens, for keys `like` these, [heads, tokens, head size]."""
        counts = torch.zeros(len(like), dtype=torch.int64, device=like.device)
        return cls.packed(like[0, :0], like[0, :0], counts[:0], counts, room, pinned=False)

    @property
    def heads(self) -> int:
        return len(self.starts)

    @property
    def tensors(self) -> list[Tensor]:
        return [self.k, self.v, self.positions, self.starts, self.lengths]

    def even(self) -> tuple[Tensor, Tensor, Tensor]:
        """Views of the keys, values and positions as [heads, tokens, ...], where all heads hold equally many."""
        count = len(self.k) // self.heads - self.room
        k, v, positions = (pool.unflatten(0, (self.heads, -1))[:, :count] for pool in self.tensors[:3])
        return k, v, positions

    def keeping(self, kept: Tensor | None, room: int, *, on_host: bool = False) -> Self:
        """A copy with only the tokens that are marked in `kept`, [heads, tokens], or with all."""
        slots = _runs(self.starts, self.lengths)
        lengths = self.lengths
        if kept is not None:
            slots = slots[kept.flatten()]
            lengths = kept.sum(1)
        parts = self.k[slots], self.v[slots], self.positions[slots], lengths
        k, v, positions, lengths = (each.cpu() if on_host else each for each in parts)
        pinned = (on_host and self.k.is_cuda) or self.k.is_pinned()
        return self.packed(k, v, positions, lengths, room, pinned=pinned)

    def appended(self, k: Tensor, v: Tensor, first: int) -> Self:
        """The store with [heads, tokens, head size] more, which stand from position `first` on."""
        count = k.shape[1]
        if count > self.room:
            return self.keeping(None, count + int((GROWTH - 1) * len(self.k) / self.heads)).appended(k, v, first)
        steps = torch.arange(count, device=self.k.device)
        slots = (self.starts + self.lengths)[:, None] + steps
        self.k[slots] = k.to(self.k)
        self.v[slots] = v.to(self.v)
        self.positions[slots] = (first + steps).int()
        return replace(self, lengths=self.lengths + count, room=self.room - count)

    def without(self, places: Tensor) -> Self:
        """The store less one token of each head, whose place its last token takes. This spoils earlier snapshots."""
        for pool in self.tensors[:3]:
            pool[self.starts + places] = pool[self.starts + self.lengths - 1]
        return replace(self, lengths=self.lengths - 1, room=self.room + 1)

    def slots_of(self, places: Tensor) -> Tensor:
        """The slots of these places in the runs, [query heads, n], in which -1 stands for none."""
        starts = self.starts.repeat_interleave(len(places) // self.heads)
        return torch.where(places >= 0, starts[:, None] + places, -1)

    def attend(self, q: Tensor, first: int, rules: Rules, places: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The output and log-sum-exp of [heads, queries, head size], over all that is held or over those places."""
        whole: Rules = {"starts": self.starts[None], "lengths": self.lengths[None]}
        read = whole if places is None else {"slots": self.slots_of(places)[None]}
        own = first + torch.arange(q.shape[1], device=q.device)
        out, lse = decode(q[None], self.k, self.v, q_positions=own, k_positions=self.positions, **read, **rules)
        return out[0], lse[0]


def _runs(starts: Tensor, lengths: Tensor) -> Tensor:
    shifts = (starts - lengths.cumsum(0) + lengths).repeat_interleave(lengths)
    return shifts + torch.arange(len(shifts), device=shifts.device)
