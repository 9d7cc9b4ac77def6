"""The base class of softmax mixers: projections, heads, positions and the cache of keys and values."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lcx.attention.cache import MOST_TOKENS_IN_A_STEP, KVCache
from lcx.attention.positions import Positions, Scheme
from lcx.attention.step import attend_to_cache
from lcx.core.errors import UserError
from lcx.core.mixer import Cache, Context, Host
from lcx.core.options import Auto, Count, Positive, Share
from lcx.kernels.attention import attention, attention_output


@dataclass(eq=False, repr=False, kw_only=True)
class SoftmaxMixer(nn.Module):
    """Multi-head softmax attention. A subclass overrides `rules` or `core`, and otherwise attends to every token.

    A subclass with options of its own declares them as fields, under `@dataclass(eq=False, repr=False, kw_only=True)`.
    The model passes the first six fields, which `MixerFactory` explains. docs/reference/mixers.md has the others.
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
        """Whether a pretrained model may pass queries and keys to which its rotary embedding is already applied."""
        cls = type(self)
        return self.positions == "auto" and (cls.core, cls.prepare) == (SoftmaxMixer.core, SoftmaxMixer.prepare)

    def rules(self) -> dict[str, Any]:
        """The keyword arguments that this mixer adds to `lcx.kernels.attention.attention`, such as a window."""
        return {}

    def evict(self, cache: KVCache) -> KVCache:
        """Return the KV cache without the tokens that no later token can see. Decoding calls this only occasionally."""
        return cache

    def forward(self, x: Tensor, ctx: Context) -> Tensor:
        return self.out(self.core(*self.project(x), ctx).transpose(1, 2).flatten(2))

    def project(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Project x, [batch, length, dim], to queries, keys and values, each [batch, heads, length, head size]."""
        heads = self.qkv(x).unflatten(-1, (-1, self.size))
        q, k, v = (part.transpose(1, 2) for part in heads.split(self.head_counts, 2))
        return self.normed(q), self.normed(k), v

    def normed(self, x: Tensor) -> Tensor:
        return F.rms_norm(x, [self.size], eps=1e-6) if self.qk_norm else x

    def core(self, q: Tensor, k: Tensor, v: Tensor, ctx: Context) -> Tensor:
        """Compute attention. All tensors are [batch, heads, length, head size].

        No position encoding has been applied to q and k yet. k and v may have fewer heads than q.
        """
        q, k, v, rules = self.prepare(q, k, v, ctx)
        if ctx.attend is not attention:
            return ctx.attend(q, k, v, **rules)[0]
        kept = ctx.recall(self)
        if isinstance(kept, KVCache) and kept.pool and kept.k is k and kept.v is v:
            return attend_to_cache(q, kept, rules)
        return attention_output(q, k, v, **rules)  # no log-sum-exp is needed, so torch's own kernels may serve too

    def prepare(self, q: Tensor, k: Tensor, v: Tensor, ctx: Context) -> tuple[Tensor, Tensor, Tensor, dict[str, Any]]:
        """Return q, k, v and the options for `attention`, with positions encoded and the cached tokens in front."""
        count = q.shape[2]
        past: KVCache | None = ctx.recall(self)
        # Autograd must find the keys that it has saved unchanged, so nothing is written in place for it.
        in_place = count <= MOST_TOKENS_IN_A_STEP and not torch.is_grad_enabled()
        if in_place and ctx.cache and past and not past.has_room(count):
            past = self._still_visible(past, ctx.cache).with_room(count, ctx.cache.length)
        positions = token_positions(q, ctx, past)
        length = ctx.length if ctx.cache is None else ctx.cache.length
        q, k = (ctx.rotate(q), ctx.rotate(k)) if ctx.rotate else self.order(q, k, positions, length, self.causal)
        is_counted = ctx.positions is None
        if in_place and past:
            seen = past.appended(k, v, positions, is_counted=is_counted)
            ctx.keep(self, seen)
        else:
            seen = past.joined(k, v, positions, is_counted=is_counted) if past else KVCache(k, v, positions, is_counted)
            if ctx.cache is not None:
                ctx.keep(self, (seen if ctx.cache.keeps_all else self.evict(seen)).compact())
        rules = {"causal": self.causal, "key_mask": ctx.mask, "alibi": self.order.slopes(q.device), **self.rules()}
        if self.host is not None:
            windows = filter(None, (self.host.window, rules.get("window")))
            rules = {"scale": self.host.scale, **rules, "window": min(windows, default=None)}
            if self.host.softcap is not None:
                rules.setdefault("softcap", self.host.softcap)
            if ctx.sink_logits is not None:
                rules.setdefault("sink_logits", ctx.sink_logits)
        if ctx.positions is not None or ctx.mask is not None or past is not None:
            rules |= {"q_positions": positions, "k_positions": seen.positions}
        return q, seen.k, seen.v, rules

    def _still_visible(self, past: KVCache, cache: Cache) -> KVCache:
        """What decoding has to read: the kernel would go through the keys outside a host's window too."""
        if cache.keeps_all:
            return past
        past = self.evict(past)
        if self.host is not None and self.host.window:
            return past.within(self.host.window, self.rules().get("sinks", 0))
        return past


def token_positions(q: Tensor, ctx: Context, past: KVCache | None = None) -> Tensor:
    """The positions of the tokens of `q`, [batch or 1, length]. They skip padding, and go on from the cache's."""
    if ctx.positions is not None:
        return ctx.positions
    if ctx.mask is not None:
        return ctx.mask.cumsum(1) - 1
    return torch.arange(q.shape[2], device=q.device)[None] if past is None else past.next_positions(q.shape[2])


def head_size(dim: int, heads: int) -> int:
    if dim % heads:
        raise UserError(f"model.heads={heads} does not divide model.dim={dim}. Choose a number of heads that does.")
    return dim // heads
