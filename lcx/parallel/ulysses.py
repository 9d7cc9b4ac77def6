"""Ulysses: sequence parallelism by two all-to-all exchanges around attention."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from lcx.attention.base import SoftmaxMixer
from lcx.core.errors import UserError
from lcx.kernels.attention import attention_output
from lcx.parallel.base import Links, SequenceParallelism
from lcx.parallel.layout import Layout, SpreadAttention
from lcx.parallel.links import Link

HEADS, TOKENS = -3, -2  # the axes, in q, k, v and a stack of them


@dataclass(frozen=True, kw_only=True)
class Ulysses(SequenceParallelism):
    """Jacobs et al., "DeepSpeed Ulysses", 2023, arXiv 2309.14509: ranks trade their tokens for whole heads, and back.

    Key heads that the ranks do not divide are repeated until they do. The log-sum-exp is not sent back.
    """

    zigzags = False

    def require_suits(self, model: nn.Module) -> None:
        super().require_suits(model)
        for mixer in model.modules():
            if isinstance(mixer, SoftmaxMixer) and mixer.heads % self.sequence_ranks:
                raise UserError(
                    f"parallel=ulysses gives each rank whole heads, and {self.sequence_ranks} ranks do not divide the "
                    f"model's {mixer.heads}. Choose numbers that do, or parallel=ring, which takes any."
                )

    def attention(self, links: Links) -> SpreadAttention:
        return partial(_attend, links(self.sequence_ranks))


def _attend(link: Link, q: Tensor, k: Tensor, v: Tensor, layout: Layout, rules: dict[str, Any]) -> tuple[Tensor, Any]:
    kv = torch.stack([k, v]).repeat_interleave(link.size // math.gcd(link.size, k.shape[HEADS]), HEADS)
    q, (k, v) = (_Transpose.apply(each, link, HEADS, TOKENS) for each in (q, kv))
    rules = rules | layout.rules(slice(None), slice(None))
    for by_head in ("alibi", "sink_logits"):
        if rules.get(by_head) is not None:
            rules[by_head] = rules[by_head].chunk(link.size)[link.rank]
    return _Transpose.apply(attention_output(q, k, v, **rules), link, TOKENS, HEADS), None


class _Transpose(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, link: Link, cut: int, join: int) -> Tensor:
        ctx.undo = partial(link.transpose, cut=join, join=cut)
        return link.transpose(x, cut, join)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return ctx.undo(gradient), None, None, None
