"""Titans' memory as context."""

import itertools
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lcx.attention.cache import KVCache
from lcx.attention.convolution import CausalConvolution
from lcx.attention.dense import Dense
from lcx.attention.titans.base import Titans, default_chunk
from lcx.attention.titans.gate import MutualGate
from lcx.attention.window import window_size
from lcx.core.errors import UserError
from lcx.core.mixer import Cache, Context
from lcx.core.options import Auto, Count, Positive
from lcx.kernels.titans import retrieve


class Segment(NamedTuple):
    """The segment under way."""

    weights: list[Tensor]  # the memory's, at its start
    tokens: int
    attended: KVCache


@dataclass(eq=False, repr=False, kw_only=True)
class MemoryAsContext(Titans):
    """MAC (Behrouz et al., arXiv 2501.00663), in segments of `window` tokens, one after another.

    A segment's tokens query the memory. Attention runs over the persistent tokens, what was retrieved and the segment.
    Its output is written to the memory, and gated by what is then read back. We add a skip connection around the
    attention, so that the memory is written with tokens that it can tell apart from the first step on. For the
    same reason we multiply attention's output by `gain`: early in a fit it grows large, and alike for all tokens.

    Read literally, the paper leaks the future twice. Here a token sees only what it and earlier tokens retrieved, and
    the last read uses the memory as of that token and not as of the segment's end.
    """

    window: Count | Auto = "auto"
    gain: Positive = 0.1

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
        ends_here = ctx.cache is None
        ctx = replace(ctx, cache=ctx.cache or Cache(x.shape[1]))  # the memory carries over between segments in it
        begun: Segment | None = ctx.recall(self)
        borders = list(range(self.segment - (begun.tokens if begun else 0), x.shape[1], self.segment))
        nears = []
        reads = []
        for tokens, q in zip(_cut(x, borders), _cut(queries, borders), strict=True):
            weights = begun.weights if begun else self.memory.state(x, ctx).weights
            count = tokens.shape[1] + (begun.tokens if begun else 0)
            goes_on = count < self.segment and not ends_here
            cache = None
            if begun or goes_on:
                cache = Cache(self.persistent + 2 * self.segment, {self.attention: begun.attended} if begun else {})
            retrieved = self.memory.merge_heads(retrieve(weights, q))
            nears.append(tokens + self.gain * self._attend(retrieved, tokens, replace(ctx, cache=cache)))
            reads.append(self.memory.write_and_read(nears[-1], ctx))
            begun = Segment(weights, count, cache.states[self.attention]) if cache and goes_on else None
        ctx.keep(self, begun)
        near = torch.cat(nears, 1)
        return self.join(near, self.memory.output(torch.cat(reads, 1), near))

    def _attend(self, retrieved: Tensor, tokens: Tensor, ctx: Context) -> Tensor:
        """Attend within a segment. Each retrieved vector stands just before its token, so causality hides the rest."""
        shown = torch.stack([retrieved, tokens.to(retrieved.dtype)], 2).flatten(1, 2)
        if ctx.recall(self.attention) is None:
            shown = torch.cat([self.persistent_tokens.expand(len(shown), -1, -1), shown], 1)
        mixed = self.attention.core(*self.attention.project(shown), ctx)
        return self.attention.out(mixed[:, :, 1 - 2 * tokens.shape[1] :: 2].transpose(1, 2).flatten(2))


def _cut(x: Tensor, borders: list[int]) -> tuple[Tensor, ...]:
    """Cut `x` at `borders`. Unlike the pieces of `split`, slices would each get a gradient of full length."""
    return x.split([stop - start for start, stop in itertools.pairwise([0, *borders, x.shape[1]])], 1)
