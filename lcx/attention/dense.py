"""Full attention."""

from torch import Tensor

from lcx.attention.base import SoftmaxMixer
from lcx.core.mixer import Context


class Dense(SoftmaxMixer):
    """Every token sees every other, or every earlier one (Vaswani et al., 2017, arXiv 1706.03762)."""

    def core(self, q: Tensor, k: Tensor, v: Tensor, ctx: Context) -> Tensor:
        out, _ = ctx.attend(q, k, v, causal=self.causal, key_mask=ctx.mask)
        return out
