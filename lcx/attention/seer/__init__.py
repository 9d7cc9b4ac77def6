"""SeerAttention: a small gate predicts which blocks of the attention map matter, and the rest are skipped."""

from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor

from lcx.attention.base import SoftmaxMixer, token_positions
from lcx.attention.padding import with_padding_last
from lcx.attention.seer import blocks
from lcx.attention.seer.gate import Gate, distillation_loss
from lcx.core.errors import UserError
from lcx.core.mixer import Context, Measures
from lcx.core.options import Auto, Count, OpenFraction, Probability
from lcx.kernels.attention import block_maxima


@dataclass(eq=False, repr=False, kw_only=True)
class Seer(SoftmaxMixer):
    """From Gao et al., "SeerAttention", NeurIPS 2025, arXiv 2410.13276. Decoding after the first call is dense.

    The gate learns to imitate the layer's own max-pooled attention. With `distill`, as in the paper, it alone trains,
    and the layer stays dense meanwhile. Otherwise the whole model trains through the sparse mask, which the paper does
    not try. A block's queries are pooled, so which keys a token sees depends on the later tokens of its block.

    Unlike the authors' code, it always keeps the diagonal, so that no query is left blind, and it does not spare the
    last two rows of blocks. `select` can put a baseline in the gate's place.
    """

    layer: int
    block: Count | Auto = "auto"
    sparsity: Probability = 0.5
    threshold: OpenFraction | None = None
    select: Literal["gate", "oracle", "local", "random"] = "gate"
    distill: bool | Auto = "auto"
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
        log_scores = self.gate(q.detach(), k_by_query_head, token_positions(q, ctx), is_real, allowed)
        q, k, v, rules = self.prepare(q, k, v, ctx)

        measures_mass = self.measure_mass and ctx.measures is not None
        needs_target = self.gate.training or self.select == "oracle"
        if needs_target or measures_mass:
            with torch.no_grad():
                dense, dense_lse = ctx.attend(q, k, v, **rules)
        if needs_target:
            target = self._target(q, k, dense_lse.masked_fill(~is_real[:, None], -torch.inf), rules)
        if self.gate.training:
            ctx.add_loss("seer", distillation_loss(log_scores, target))
            if self.gate.trains_alone:
                return dense

        kept = self._choose(target if self.select == "oracle" else log_scores.detach().exp(), allowed)
        out, lse = ctx.attend(q, k, v, block_mask=kept, block_size=self.block_size, **rules)
        if ctx.measures is not None:
            _report(ctx.measures, kept, allowed, (lse - dense_lse).exp() if measures_mass else None, is_real)
        return out

    def _target(self, q: Tensor, k: Tensor, lse: Tensor, rules: dict[str, Any]) -> Tensor:
        maxima = block_maxima(q, k, lse, block_size=self.block_size, **rules)
        return maxima / maxima.sum(-1, keepdim=True).clamp(min=1e-30)

    def _choose(self, scores: Tensor, allowed: Tensor) -> Tensor:
        if self.select in ("local", "random"):
            ranks = blocks.by_distance(scores) if self.select == "local" else blocks.at_random(scores, self.layer)
            return blocks.best(ranks, allowed, self.sparsity, self.causal)
        if self.threshold is None:
            return blocks.best(scores, allowed, self.sparsity, self.causal)
        return blocks.above(scores, allowed, self.threshold)


def _report(measures: Measures, kept: Tensor, allowed: Tensor, mass: Tensor | None, is_real: Tensor) -> None:
    measures.add("sparsity", allowed & ~kept, allowed.expand_as(kept))
    if mass is not None:
        counted = is_real[:, None].expand_as(mass)
        measures.add("attention_mass", mass.where(counted, 0), counted)
