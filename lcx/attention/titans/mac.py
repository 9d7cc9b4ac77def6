"""Titans' memory as context."""

import itertools
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lcx.attention.convolution import CausalConvolution
from lcx.attention.dense import Dense
from lcx.attention.titans import rule
from lcx.attention.titans.base import Titans, default_chunk
from lcx.attention.titans.gate import MutualGate
from lcx.attention.window import window_size
from lcx.core.errors import UserError
from lcx.core.mixer import Cache, Context
from lcx.core.options import Auto, Count


@dataclass(eq=False, repr=False, kw_only=True)
class MemoryAsContext(Titans):
    """MAC (Behrouz et al., arXiv 2501.00663), in segments of `window` tokens, one after another.

    A segment's tokens query the memory. Attention runs over the persistent tokens, what was retrieved and the segment.
    Its output is written to the memory, and gated by what is then read back. We add a skip connection around the
    attention, so that the memory is written with tokens that it can tell apart from the first step on.

    Read literally, the paper leaks the future twice. Here a token sees only what it and earlier tokens retrieved, and
    the last read uses the memory as of that token and not as of the segment's end.
    """

    window: Count | Auto = "auto"

    def __post_init__(self) -> None:
        self.segment = window_size(self.window, self.length)
        if self.chunk == "auto":
            self.chunk = min(default_chunk(self.length), self.segment)
        if self.window == "auto":
            self.segment = max(1, self.segment // self.chunk) * self.chunk
        if self.segment % self.chunk:
            raise UserError(
                f"titans_mac needs attention.window={self.window} to be a multiple of attention.chunk={self.chunk}."
            )
        super().__post_init__()
        self.query = nn.Linear(self.dim, self.dim, bias=False)
        self.query_conv = CausalConvolution(self.dim, self.conv)
        self.attention = Dense(dim=self.dim, heads=self.heads, causal=True, length=self.length, positions="p_rope")
        self.join = MutualGate(self.dim)

    def mix(self, x: Tensor, ctx: Context) -> Tensor:
        queries = F.normalize(self.memory.split_heads(F.silu(self.query_conv(self.query(x), ctx))), dim=-1)
        ctx = replace(ctx, cache=ctx.cache or Cache(x.shape[1]))  # the memory carries over between segments in it
        # In the segment under way: the memory's weights at its start, and [batch, tokens, (retrieved, own), dim].
        weights, pairs = ctx.recall(self) or (None, None)
        room = self.segment - (0 if pairs is None else pairs.shape[1])
        borders = list(range(room, x.shape[1], self.segment))
        outputs = []
        for tokens, q in zip(_cut(x, borders, 1), _cut(queries, borders, 2), strict=True):
            weights = weights or self.memory.state(x, ctx).weights
            retrieved = self.memory.merge_heads(rule.retrieve(weights, q))
            new = torch.stack([retrieved, tokens.to(retrieved.dtype)], 2)
            pairs = new if pairs is None else torch.cat([pairs, new], 1)
            near = tokens + self._attend(pairs, ctx)[:, -tokens.shape[1] :]
            outputs.append(self.join(near, self.memory(near, ctx)))
            if pairs.shape[1] == self.segment:
                weights = pairs = None
        ctx.keep(self, (weights, pairs))
        return torch.cat(outputs, 1)

    def _attend(self, pairs: Tensor, ctx: Context) -> Tensor:
        """Attend within a segment. Each retrieved vector stands just before its token, so causality hides the rest."""
        shown = torch.cat([self.persistent_tokens.expand(len(pairs), -1, -1), pairs.flatten(1, 2)], 1)
        return self.attention(shown, replace(ctx, cache=None))[:, self.persistent + 1 :: 2]


def _cut(x: Tensor, borders: list[int], axis: int) -> tuple[Tensor, ...]:
    """Cut `x` at `borders`. Unlike the pieces of `split`, slices would each get a gradient of full length."""
    return x.split([stop - start for start, stop in itertools.pairwise([0, *borders, x.shape[axis]])], axis)
