"""Which tokens of a sequence each rank holds."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import Tensor

from lcx.core.mixer import Context
from lcx.core.sequence import Part
from lcx.kernels.inputs import one_dtype
from lcx.parallel.links import Link


@dataclass(frozen=True)
class Layout:
    """The positions that each rank holds of a sequence of `length` tokens."""

    length: int
    positions: Tensor
    """[ranks, tokens]. Those from `length` on are padding, which makes the shares equal."""

    @classmethod
    def of(cls, length: int, ranks: int, *, zigzag: bool, device: torch.device | None = None) -> "Layout":
        """A zigzag gives each rank an early piece and a late one, so that under a causal mask all have equal work."""
        count = ranks * (1 + zigzag)
        pieces = torch.arange(-(-length // count) * count, device=device).view(count, -1)
        return cls(length, torch.cat([pieces[:ranks], pieces[ranks:].flip(0)], 1) if zigzag else pieces)

    def rules(self, queries: slice, keys: slice) -> dict[str, Any]:
        """Options to the attention primitive, for the queries of some ranks and the keys of others."""
        k_positions = self.positions[keys].flatten()
        return {
            "q_positions": self.positions[queries].flatten(),
            "k_positions": k_positions,
            "key_mask": k_positions < self.length if self.positions.numel() > self.length else None,
        }


SpreadAttention = Callable[[Tensor, Tensor, Tensor, Layout, dict[str, Any]], tuple[Tensor, Tensor]]
"""A function from one rank's q, k and v, the layout and the mixer's rules, to its queries' output and log-sum-exp."""


class Shard(Part):
    """One rank's tokens of a split sequence."""

    def __init__(self, layout: Layout, link: Link, attend: SpreadAttention) -> None:
        self.layout = layout
        self.link = link
        self.attend = attend
        self.own = layout.positions[link.rank]

    def take(self, x: Tensor, fill: float = 0) -> Tensor:
        places = self.own - (self.layout.length - x.shape[1])
        is_outside = ((places < 0) | (places >= x.shape[1])).view(-1, *[1] * (x.ndim - 2))
        return x[:, places.clamp(0, x.shape[1] - 1)].masked_fill(is_outside, fill)

    def context(self, ctx: Context) -> Context:
        positions = self.own.clamp(max=self.layout.length - 1)[None]  # a table of positions has none for padding
        return replace(ctx, positions=positions, length=self.layout.length, attend=partial(_attend, self))

    @torch.compiler.disable
    def join(self, x: Tensor) -> Tensor:
        return _Join.apply(x, self.link)[:, self.layout.positions.flatten().argsort()[: self.layout.length]]


@torch.compiler.disable
def _attend(shard: Shard, q: Tensor, k: Tensor, v: Tensor, **rules: Any) -> tuple[Tensor, Tensor]:
    if given := [name for name in ("key_mask", "q_segments", "block_mask") if rules.get(name) is not None]:
        raise ValueError(f"{given[0]} covers only one rank's tokens, so it cannot be used on a split sequence.")
    q, k, v = one_dtype("q, k and v", q, k, v)
    return shard.attend(q, k, v, shard.layout, rules)


class _Join(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, link: Link) -> Tensor:
        ctx.link = link
        return link.gather(x, 1)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        """Each rank has the whole gradient already. The ranks' shares of it should add, but will be averaged."""
        return gradient.chunk(ctx.link.size, 1)[ctx.link.rank] * ctx.link.size, None
