"""A softmax mixer's keys and values, in a cache that grows in place while it decodes."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

MOST_TOKENS_IN_A_STEP = 64
"""A call with more is a prefill, after which the cache holds its tokens and no free slots."""


@dataclass
class Usage:
    """How far a pool has been written. The forks of a cache share it, and so learn of each other's tokens."""

    filled: int


class Pool(NamedTuple):
    """Slots for the cached tokens and for some to come. A slot is written once, so views of it stay valid.

    On a GPU, a step's time goes to launching kernels. So all that a step needs is made here, for it to take views of.
    """

    kv: Tensor
    """[2, batch, heads, slots, head size]."""
    is_key: Tensor
    """True and False along the first axis of `kv`, by which one kernel writes both a key and a value."""
    positions: Tensor
    """[batch, heads, slots]."""
    upcoming: Tensor
    """The counted positions of the slots that were free at first, [those slots, batch]."""
    starts: Tensor
    lengths: Tensor
    """Each head's run of slots, as `decode` takes it. `lengths[n]`, [batch, heads], leaves n slots free."""
    usage: Usage

    @property
    def free(self) -> int:
        return self.kv.shape[3] - self.usage.filled


class KVCache(NamedTuple):
    """The rotated keys and the values of earlier tokens, [batch, heads, tokens, head size], with their positions.

    Adding tokens gives a new cache, and leaves this one as it is. Of several caches that view the same `pool`, only the
    one that reaches its last written slot may write on. The others have no room, and must move to a pool of their own.
    """

    k: Tensor
    v: Tensor
    positions: Tensor
    """[batch or 1, tokens]."""
    is_counted: bool = False
    """Whether the tokens have come with no positions of their own, and so were counted."""
    pool: Pool | None = None

    @property
    def tokens(self) -> int:
        return self.k.shape[2]

    def has_room(self, count: int) -> bool:
        """Whether `count` tokens can be added in place."""
        if self.pool is None or (self.k.is_inference() and not torch.is_inference_mode_enabled()):
            return False
        return self.pool.usage.filled == self.tokens and count <= self.pool.free

    def next_positions(self, count: int) -> Tensor:
        """The positions that follow the last token's, [batch or 1, count]."""
        if self.pool is not None and self.is_counted and self.has_room(count):
            first = self.pool.upcoming.shape[0] - self.pool.free
            return self.pool.upcoming[first : first + count].T
        return self.positions[:, -1:] + torch.arange(1, count + 1, device=self.k.device)

    def with_room(self, count: int, planned: int) -> "KVCache":
        """A copy in a new pool, with room for steps of `count` tokens, but not for more than the `planned` length."""
        batch, heads, tokens, size = self.k.shape
        slots = tokens + max(8 * count, tokens // 8)
        if tokens + count <= planned:
            slots = min(slots, planned)
        device = self.k.device
        upcoming = self.next_positions(slots - tokens).expand(batch, -1)
        pool = Pool(
            kv=self.v.new_empty(2, batch, heads, slots, size),  # under autocast, normed keys are wider than is needed
            is_key=torch.arange(2, device=device).view(2, 1, 1, 1, 1) == 0,
            positions=self.v.new_empty(batch, heads, slots, dtype=torch.int32),
            upcoming=upcoming.T.clone(memory_format=torch.contiguous_format),
            starts=torch.arange(0, batch * heads * slots, slots, device=device).view(batch, heads),
            lengths=torch.arange(slots, tokens, -1, device=device)[:, None, None].repeat(1, batch, heads),
            usage=Usage(tokens),
        )
        pool.kv[0, :, :, :tokens] = self.k
        pool.kv[1, :, :, :tokens] = self.v
        pool.positions[:, :, :tokens] = self.positions[:, None]
        pool.positions[:, :, tokens:] = upcoming[:, None]
        return _filled_part(pool, self.is_counted)

    def appended(self, k: Tensor, v: Tensor, positions: Tensor, *, is_counted: bool) -> "KVCache":
        """The cache with these tokens written into its room."""
        pool = self.pool
        assert pool is not None
        assert self.has_room(k.shape[2])
        new = slice(self.tokens, self.tokens + k.shape[2])
        pool.usage.filled = new.stop
        torch.where(pool.is_key, k.to(pool.kv.dtype), v.to(pool.kv.dtype), out=pool.kv[:, :, :, new])
        is_counted &= self.is_counted
        if not is_counted:
            pool.positions[:, :, new] = positions[:, None]
        return _filled_part(pool, is_counted)

    def joined(self, k: Tensor, v: Tensor, positions: Tensor, *, is_counted: bool) -> "KVCache":
        """A copy with these tokens behind its own. It has no room, and gradients flow through it."""
        rows = max(len(self.positions), len(positions))
        positions = torch.cat([self.positions.expand(rows, -1), positions.expand(rows, -1)], 1)
        return KVCache(torch.cat([self.k, k], 2), torch.cat([self.v, v], 2), positions, self.is_counted and is_counted)

    def compact(self) -> "KVCache":
        """A copy in storage of its own, since a view of a layer's projections would keep the queries alive too."""
        return KVCache(self.k.clone(), self.v.clone(), self.positions.clone(), self.is_counted)

    def within(self, window: int, sinks: int) -> "KVCache":
        """The cache with only its first `sinks` tokens and its last `window`."""
        if self.tokens <= sinks + window:
            return self
        k, v = (torch.cat([part[:, :, :sinks], part[:, :, -window:]], 2) for part in (self.k, self.v))
        positions = torch.cat([self.positions[:, :sinks], self.positions[:, -window:]], 1)
        return KVCache(k, v, positions, self.is_counted)


def _filled_part(pool: Pool, is_counted: bool) -> KVCache:
    k, v = pool.kv[:, :, :, : pool.usage.filled]
    return KVCache(k, v, pool.positions[:, 0, : pool.usage.filled], is_counted, pool)
