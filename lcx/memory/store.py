"""Where one layer's keys and values lie: a run of slots for each head, on the device or on the host."""

from dataclasses import dataclass, replace
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional as F

from lcx.kernels.decode import decode

Rules = dict[str, Any]
"""A layer's options to the attention primitive, less the positions."""

GROWTH = 1.25


@dataclass(frozen=True)
class PackedKV:
    """One layer's keys and values for one sequence. Heads may hold different numbers of tokens, with no padding."""

    k: Tensor
    v: Tensor
    """[slots, head size]. The keys are rotated already."""
    positions: Tensor
    starts: Tensor
    lengths: Tensor
    room: int = 0
    """The free slots behind each head's run. A store with none is never written to, so sequences can share it."""

    @classmethod
    def packed(cls, k: Tensor, v: Tensor, positions: Tensor, lengths: Tensor) -> Self:
        """A store of these rows, which are those of one head after another."""
        return cls(k, v, positions, lengths.cumsum(0) - lengths, lengths)

    @classmethod
    def of(cls, k: Tensor, v: Tensor, positions: Tensor, room: int = 0) -> Self:
        """A copy of keys and values, [heads, tokens, head size], that stand at these positions, [heads, tokens]."""
        heads, count, _ = k.shape
        k, v = (F.pad(each, (0, 0, 0, room)).flatten(0, 1) for each in (k, v))
        starts = torch.arange(heads, device=k.device) * (count + room)
        return cls(k, v, F.pad(positions.int(), (0, room)).flatten(), starts, torch.full_like(starts, count), room)

    @classmethod
    def empty(cls, like: Tensor, room: int) -> Self:
        """A store with no tokens, for keys `like` these, [heads, tokens, head size]."""
        return cls.of(like[:, :0], like[:, :0], like[:, :0, 0], room)

    @property
    def heads(self) -> int:
        return len(self.starts)

    @property
    def tensors(self) -> list[Tensor]:
        return [self.k, self.v, self.positions, self.starts, self.lengths]

    def bytes_for(self, tokens: int) -> int:
        """The size of a store like this one, with so many tokens in each head."""
        slot = 2 * self.k.shape[1] * self.k.itemsize + self.positions.itemsize
        return self.heads * tokens * slot + self.starts.nbytes + self.lengths.nbytes

    def unpacked(self) -> "PackedKV":
        """The store in a form that the kernels read, which it is in already."""
        return self

    def even(self) -> tuple[Tensor, Tensor, Tensor]:
        """Views of the keys, values and positions as [heads, tokens, ...], where all heads hold equally many."""
        slots = len(self.k) // self.heads
        k, v, positions = (pool.unflatten(0, (self.heads, slots))[:, : slots - self.room] for pool in self.tensors[:3])
        return k, v, positions

    def keeping(self, kept: Tensor) -> Self:
        """A copy of an even store with only the tokens that are marked in `kept`, [heads, tokens]."""
        slots = F.pad(kept, (0, self.room)).flatten().nonzero()[:, 0]
        return self.packed(self.k[slots], self.v[slots], self.positions[slots], kept.sum(1))

    def joined(self, later: Self) -> Self:
        """A copy in which each head has the tokens of `later` behind its own."""
        slots = joined_slots(self.starts, self.lengths, later.starts + len(self.k), later.lengths)
        k, v, positions = (torch.cat(pair)[slots] for pair in zip(self.tensors[:3], later.tensors[:3], strict=True))
        return self.packed(k, v, positions, self.lengths + later.lengths)

    def on_host(self) -> Self:
        """The store in the host's memory, which is pinned if it comes from a GPU."""
        k, v, positions, starts, lengths = (each.cpu().pin_memory() if each.is_cuda else each for each in self.tensors)
        return replace(self, k=k, v=v, positions=positions, starts=starts, lengths=lengths)

    def appended(self, k: Tensor, v: Tensor, first: int) -> Self:
        """An even store with [heads, tokens, head size] more, from position `first` on. This writes into its room."""
        count = k.shape[1]
        if count > self.room:
            return self.of(*self.even(), count + int((GROWTH - 1) * len(self.k) / self.heads)).appended(k, v, first)
        longer = replace(self, lengths=self.lengths + count, room=self.room - count)
        keys, values, positions = longer.even()
        keys[:, -count:] = k
        values[:, -count:] = v
        positions[:, -count:] = torch.arange(first, first + count, device=positions.device)
        return longer

    def without(self, places: Tensor) -> Self:
        """The store less one token of each head, whose place its last token takes. This writes into the store."""
        for pool in self.tensors[:3]:
            pool[self.starts + places] = pool[self.starts + self.lengths - 1]
        return replace(self, lengths=self.lengths - 1, room=self.room + 1)

    def slots_of(self, places: Tensor) -> Tensor:
        """The slots of these places in the runs, [query heads, n], in which -1 stands for none."""
        starts = self.starts.repeat_interleave(len(places) // self.heads)
        return torch.where(places >= 0, starts[:, None] + places, -1)

    def attend(self, q: Tensor, positions: Tensor, rules: Rules, places: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The output and log-sum-exp of queries at these `positions`, over all that is held or over those `places`.

        Args:
            q: [heads, queries, head size].
            positions: [queries].
            rules: The layer's.
            places: [query heads, n], with -1 for none.
        """
        if places is None:
            read: Rules = {"starts": self.starts[None], "lengths": self.lengths[None]}
        else:
            read = {"slots": self.slots_of(places)[None]}
        out, lse = decode(q[None], self.k, self.v, q_positions=positions, k_positions=self.positions, **read, **rules)
        return out[0], lse[0]


def without_sink_logits(rules: Rules) -> Rules:
    """The rules for a further part of the keys. A learned sink must count in just one of the parts that are merged."""
    return {name: rule for name, rule in rules.items() if name != "sink_logits"}


def joined_slots(starts: Tensor, lengths: Tensor, later_starts: Tensor, later_lengths: Tensor) -> Tensor:
    """The slots of two runs for each head, head after head."""
    return runs(torch.stack([starts, later_starts], 1).flatten(), torch.stack([lengths, later_lengths], 1).flatten())


def runs(starts: Tensor, lengths: Tensor) -> Tensor:
    """The slots of these runs, one run after another."""
    shifts = (starts - lengths.cumsum(0) + lengths).repeat_interleave(lengths)
    return shifts + torch.arange(len(shifts), device=shifts.device)
