"""A context's keys and values, which many sequences share, with the tokens that one of them has added."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor

from lcx.kernels.attention import merge
from lcx.kernels.decode.shared import decode_shared
from lcx.memory.quantised_store import QuantisedKV
from lcx.memory.store import PackedKV, Rules, without_sink_logits
from lcx.memory.transfer import upload


@dataclass(frozen=True)
class SharedKV:
    """One layer's keys and values. Nothing in it is ever written to, so any number of sequences can go on from it."""

    context: PackedKV | QuantisedKV
    later: Tensor | None = None
    """The keys and values of the tokens that follow the context, [2, heads, tokens, head size]."""
    first: int = 0
    """The position of the first of those."""

    @property
    def tensors(self) -> list[Tensor]:
        return self.context.tensors + ([] if self.later is None else [self.later])

    @property
    def added(self) -> int:
        """How many tokens follow the context."""
        return 0 if self.later is None else self.later.shape[2]

    def appended(self, k: Tensor, v: Tensor, first: int) -> "SharedKV":
        """The store with [heads, tokens, head size] more, which stand from position `first` on."""
        return self.extended(torch.stack([k, v]), first)

    def extended(self, new: Tensor, first: int) -> "SharedKV":
        """`appended`, for keys and values as [2, heads, tokens, head size]."""
        if self.later is None:
            return SharedKV(self.context, new.clone(), first)  # a view would keep the whole batch's tokens alive
        return SharedKV(self.context, torch.cat([self.later, new], 2), self.first)

    def even(self) -> tuple[Tensor, Tensor, Tensor]:
        """All keys, values and positions as [heads, tokens, ...], where the heads hold equally many. This copies."""
        context = self.context.unpacked().even()
        if self.later is None:
            return context
        k, v, positions = (torch.cat(pair, 1) for pair in zip(context, self._later_even(self.later), strict=True))
        return k, v, positions

    def gather(self, heads: Tensor, places: Tensor) -> Tensor:
        """The key and the value at each pair of a head and a place in an even store: [2, pairs, head size]."""
        k, v, _ = self.context.unpacked().even()
        inside = places.clamp(max=k.shape[1] - 1)
        rows = torch.stack([k[heads, inside], v[heads, inside]])
        if self.later is not None:
            beyond = (places > inside).nonzero()[:, 0]
            rows[:, beyond] = self.later[:, heads[beyond], places[beyond] - k.shape[1]]
        return rows

    def attend(self, q: Tensor, first: int, rules: Rules, places: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The output and log-sum-exp of the last tokens that were appended, which stand from position `first` on.

        Args:
            q: [heads, queries, head size].
            first: The position of the first query.
            rules: The layer's.
            places: What each query head reads of an even store, [query heads, n], with -1 for none. By default all.
        """
        if places is None:
            out, lse = attend_together([self], q[None], rules)
            return out[0], lse[0]
        assert self.later is not None
        context = self.context.unpacked()
        count = len(context.k) // context.heads
        positions = query_positions((first,), q.shape[1], q.device)[0]
        far = context.attend(q, positions, rules, places.where(places < count, -1))
        near = PackedKV.of(*self._later_even(self.later))
        return merge([far, near.attend(q, positions, without_sink_logits(rules), (places - count).clamp(min=-1))])

    def _later_even(self, later: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        positions = torch.arange(self.first, self.first + self.added, dtype=torch.int32, device=later.device)
        return later[0], later[1], positions.expand(later.shape[1], -1)


def attend_together(stores: Sequence[SharedKV], q: Tensor, rules: Rules) -> tuple[Tensor, Tensor]:
    """`SharedKV.attend` for sequences that share one context, which is read once for them all.

    Args:
        stores: One for each sequence, with the queries' own keys appended.
        q: [sequences, heads, queries, head size].
        rules: The layer's.
    """
    context = stores[0].context.unpacked()
    return decode_shared(
        q, context.k, context.v, [store.later for store in stores if store.later is not None], starts=context.starts,
        lengths=context.lengths, k_positions=context.positions, first=stores[0].first, **rules,
    )  # fmt: skip


@lru_cache(16)  # since every layer asks for the same in a pass
def query_positions(firsts: tuple[int, ...], count: int, device: torch.device) -> Tensor:
    """The positions of `count` tokens from each of `firsts` on, [sequences, count]."""
    return upload([torch.tensor(firsts)[:, None] + torch.arange(count)], device)[0]
