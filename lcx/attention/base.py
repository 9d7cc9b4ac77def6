"""The base class of softmax mixers: projections, heads, positions and the cache of keys and values."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lcx.attention.positions import Positions, Scheme
from lcx.core.errors import UserError
from lcx.core.mixer import Context, Host
from lcx.core.options import Auto, Count, Positive, Share
from lcx.kernels.attention import attention, attention_output


class KVCache(NamedTuple):
    """The rotated keys and the values that later tokens can see, [batch, heads, tokens, head size]."""

    k: Tensor
    v: Tensor
    positions: Tensor


@dataclass(eq=False, repr=False, kw_only=True)
class SoftmaxMixer(nn.Module):
    """Multi-head softmax attention. A subclass overrides `rules` or `core`, and otherwise attends to every token.

    A subclass with options of its own declares them as fields, under `@dataclass(eq=False, repr=False, kw_only=True)`.
    The backbone gives the first six fields, which `MixerFactory` explains. docs/mixers.md has the others.
    """

    dim: int
    heads: int
    causal: bool
    length: int
    needs_positions: bool = False
    host: Host | None = None

    positions: Scheme | Auto = "auto"
    rope_base: Positive | None = None
    rope_fraction: Share | None = None
    qk_norm: bool = False
    kv_heads: Count | None = None

    def __post_init__(self) -> None:
        super().__init__()
        self.size = head_size(self.dim, self.heads)
        if self.kv_heads and self.host is not None:
            raise UserError("A pretrained model keeps its own heads. Leave out attention.kv_heads.")
        if self.heads % (kv_heads := self.kv_heads or self.heads):
            raise UserError(f"attention.kv_heads={kv_heads} must divide the model's {self.heads} heads.")
        self.head_counts = [self.heads, kv_heads, kv_heads]
        if self.host is None:
            self.qkv = nn.Linear(self.dim, sum(self.head_counts) * self.size)
            self.out = nn.Linear(self.dim, self.dim)
        by_default: Scheme = "rope" if self.needs_positions else "none"
        self.order = Positions(
            by_default if self.positions == "auto" else self.positions,
            heads=self.heads,
            size=self.size,
            length=self.length,
            base=self.rope_base,
            fraction=self.rope_fraction,
        )

    @property
    def takes_rotated(self) -> bool:
        """Whether a host may leave its rotation in the queries and keys."""
        cls = type(self)
        return self.positions == "auto" and (cls.core, cls.prepare) == (SoftmaxMixer.core, SoftmaxMixer.prepare)

    def rules(self) -> dict[str, Any]:
        """This mixer's own options to the attention primitive."""
        return {}

    def evict(self, cache: KVCache) -> KVCache:
        """The cache without the tokens that no later one can see."""
        return cache

    def forward(self, x: Tensor, ctx: Context) -> Tensor:
        return self.out(self.core(*self.project(x), ctx).transpose(1, 2).flatten(2))

    def project(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """From [batch, length, dim] to q, k and v, each [batch, heads, length, head size]."""
        heads = self.qkv(x).unflatten(-1, (-1, self.size))
        q, k, v = (part.transpose(1, 2) for part in heads.split(self.head_counts, 2))
        return self.normed(q), self.normed(k), v

    def normed(self, x: Tensor) -> Tensor:
        return F.rms_norm(x, [self.size], eps=1e-6) if self.qk_norm else x

    def core(self, q: Tensor, k: Tensor, v: Tensor, ctx: Context) -> Tensor:
        """Mix the values. All tensors are [batch, heads, length, head size], and q and k are not yet rotated.

        k and v may have fewer heads than q.
        """
        q, k, v, rules = self.prepare(q, k, v, ctx)
        if ctx.attend is attention:  # no log-sum-exp is needed, so torch's own kernels may serve too
            return attention_output(q, k, v, **rules)
        return ctx.attend(q, k, v, **rules)[0]

    def prepare(self, q: Tensor, k: Tensor, v: Tensor, ctx: Context) -> tuple[Tensor, Tensor, Tensor, dict[str, Any]]:
        """The arguments of the attention primitive, with positions applied and the cached keys in front."""
        past: KVCache | None = ctx.recall(self)
        positions = k_positions = token_positions(q, ctx, past)
        total_length = positions.amax(1, keepdim=True) + 1
        if length := ctx.length if ctx.cache is None else ctx.cache.length:
            total_length = torch.full_like(total_length, length)
        q, k = (ctx.rotate(q), ctx.rotate(k)) if ctx.rotate else self.order(q, k, positions, total_length, self.causal)
        if past is not None:
            k = torch.cat([past.k, k], 2)
            v = torch.cat([past.v, v], 2)
            k_positions = torch.cat([past.positions, positions], 1)
        if ctx.cache is not None:  # copies, since views would keep the queries alive as well
            kept = KVCache(k, v, k_positions)
            kept = kept if ctx.cache.keeps_all else self.evict(kept)
            ctx.keep(self, KVCache(*(part.clone() for part in kept)))
        rules = {"causal": self.causal, "key_mask": ctx.mask, "alibi": self.order.slopes(q.device), **self.rules()}
        if self.host is not None:
            windows = filter(None, (self.host.window, rules.get("window")))
            rules = {"scale": self.host.scale, **rules, "window": min(windows, default=None)}
        if ctx.positions is not None or ctx.mask is not None or past is not None:
            rules |= {"q_positions": positions, "k_positions": k_positions}
        return q, k, v, rules


def token_positions(q: Tensor, ctx: Context, past: KVCache | None = None) -> Tensor:
    """The positions of the tokens of `q`, [batch or 1, length]. They skip padding, and go on from the cache's."""
    if ctx.positions is not None:
        return ctx.positions
    if ctx.mask is not None:
        return ctx.mask.cumsum(1) - 1
    counted = torch.arange(q.shape[2], device=q.device)[None]
    return counted if past is None else counted + past.positions[:, -1:] + 1


def head_size(dim: int, heads: int) -> int:
    if dim % heads:
        raise UserError(f"model.heads={heads} does not divide model.dim={dim}. Choose a number of heads that does.")
    return dim // heads
