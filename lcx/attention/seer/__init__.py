"""SeerAttention: a small gate predicts which blocks of the attention map matter, and the rest are skipped."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import torch
from torch import Tensor

from lcx.attention.base import SoftmaxMixer, token_positions
from lcx.attention.padding import with_padding_last
from lcx.attention.seer import blocks
from lcx.attention.seer.gate import Gate, distillation_loss
from lcx.core.errors import UserError
from lcx.core.mixer import Context, Measures
from lcx.core.options import Auto, Count, ForFit, OpenFraction, Probability
from lcx.kernels.attention import block_maxima


@dataclass(eq=False, repr=False, kw_only=True)
class Seer(SoftmaxMixer):
    """Block-sparse attention (Gao et al., "SeerAttention", NeurIPS 2025, arXiv 2410.13276), with dense decoding.

    The gate learns to imitate the layer's own max-pooled attention. With `distill`, as in the paper, it alone trains,
    and the layer stays dense meanwhile. Otherwise the whole model trains through the sparse mask, which the paper does
    not try.

    The paper pools a block's queries, so the keys that a token sees depend on later tokens. In a causal model that
    would leak into the loss, so there the block's first query chooses for it. `lookahead` says where the paper's form
    is used instead: by default in a prefill, the first call with a cache, of which only the last output is read.

    Unlike the authors' code, it always keeps the diagonal, so that no query is left blind, and it does not spare the
    last two rows of blocks. `select` can put a baseline in the gate's place.
    """

    layer: int
    block: Count | Auto = "auto"
    sparsity: Probability = 0.5
    threshold: OpenFraction | None = None
    select: Literal["gate", "oracle", "local", "random"] = "gate"
    lookahead: Literal["never", "prefill", "always"] = "prefill"
    distill: ForFit[bool | Auto] = "auto"
    measure_mass: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.threshold is not None and self.select in ("local", "random"):
            raise UserError(f"attention.select={self.select} has no scores for a threshold. Set attention.sparsity.")
        # A power of two up to 64, which gives a training sequence at least 16 blocks.
        fitting = min(64, 2 ** max(0, self.length.bit_length() - 5))
        self.block_size = fitting if self.block == "auto" else self.block
        distills = self.host is not None if self.distill == "auto" else self.distill
        self.gate = Gate(self.heads, self.size, self.block_size, trains_alone=distills)

    def forward(self, x: Tensor, ctx: Context) -> Tensor:
        return with_padding_last(super().forward, x, ctx)

    def core(self, q: Tensor, k: Tensor, v: Tensor, ctx: Context) -> Tensor:
        if ctx.recall(self) is not None:
            return super().core(q, k, v, ctx)
        is_real = torch.ones_like(q[:1, 0, :, 0], dtype=torch.bool) if ctx.mask is None else ctx.mask
        allowed = blocks.allowed(is_real, self.block_size, self.causal)
        k_by_query_head = k.detach().repeat_interleave(self.heads // k.shape[1], 1)
        gate = partial(self.gate, q.detach(), k_by_query_head, token_positions(q, ctx), is_real, allowed)
        looks_ahead = self._looks_ahead(is_prefill=ctx.cache is not None)
        q, k, v, rules = self.prepare(q, k, v, ctx)

        measures_mass = self.measure_mass and ctx.measures is not None
        if self.gate.training or self.select == "oracle" or measures_mass:
            with torch.no_grad():
                dense, dense_lse = ctx.attend(q, k, v, **rules)
        if self.gate.training:
            # The whole block's map is a label, as the next token is: no output depends on it.
            target = self._pooled_map(q, k, dense_lse, is_real, rules)
            forms = sorted({self._looks_ahead(is_prefill=False), self._looks_ahead(is_prefill=True)})
            losses = [distillation_loss(gate(looks_ahead=form), target) for form in forms]
            ctx.add_loss("seer", torch.stack(losses).mean())
            if self.gate.trains_alone:
                return dense

        if self.select == "oracle":
            is_first = torch.arange(q.shape[2], device=q.device) % self.block_size == 0
            scores = self._pooled_map(q, k, dense_lse, is_real if looks_ahead else is_real & is_first, rules)
        else:
            with torch.no_grad():
                scores = gate(looks_ahead=looks_ahead).exp()
        kept = self._block_mask(scores, allowed, looks_ahead)
        out, lse = ctx.attend(q, k, v, block_mask=kept, block_size=self.block_size, **rules)
        if ctx.measures is not None:
            _report(ctx.measures, kept, allowed, (lse - dense_lse).exp() if measures_mass else None, is_real)
        return out

    def _looks_ahead(self, *, is_prefill: bool) -> bool:
        return not self.causal or self.lookahead == "always" or (self.lookahead == "prefill" and is_prefill)

    def _pooled_map(self, q: Tensor, k: Tensor, lse: Tensor, counted: Tensor, rules: dict[str, Any]) -> Tensor:
        """The largest probability that a `counted` query gives each block, scaled so that a row adds up to 1."""
        lse = lse.masked_fill(~counted[:, None], -torch.inf)
        maxima = block_maxima(q, k, lse, block_size=self.block_size, **rules)
        return maxima / maxima.sum(-1, keepdim=True).clamp(min=1e-30)

    def _block_mask(self, scores: Tensor, allowed: Tensor, looks_ahead: bool) -> Tensor:
        if self.threshold is not None:
            return blocks.above_threshold(scores, allowed, self.threshold)
        if self.select == "local":
            scores = blocks.by_distance(scores)
        elif self.select == "random":
            scores = (blocks.at_random if looks_ahead else blocks.causal_at_random)(scores, self.layer)
        if looks_ahead:
            counts = blocks.even_counts(allowed, self.sparsity, self.causal)
        else:  # where a sequence ends is part of its future too
            counts = blocks.causal_counts(allowed, self.sparsity, math.ceil(self.length / self.block_size))
        return blocks.top_k(scores, allowed, counts)


def _report(measures: Measures, kept: Tensor, allowed: Tensor, mass: Tensor | None, is_real: Tensor) -> None:
    measures.add("sparsity", allowed & ~kept, allowed.expand_as(kept))
    if mass is not None:
        counted = is_real[:, None].expand_as(mass)
        measures.add("attention_mass", mass.where(counted, 0), counted)
