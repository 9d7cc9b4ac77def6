"""Titans' memory as a layer."""

from torch import Tensor

from lcx.attention.titans.base import WithAttention
from lcx.core.mixer import Context


class MemoryAsLayer(WithAttention):
    """MAL: the memory, and then sliding-window attention on its output (Behrouz et al., arXiv 2501.00663).

    The paper gives the two no skip connection in its equations. Here they have one each, as two layers would.
    """

    def mix(self, x: Tensor, ctx: Context) -> Tensor:
        tokens = self.with_persistent(x, ctx)
        remembered = self.memory(tokens, ctx)
        return (remembered + self.attention(tokens + remembered, ctx))[:, -x.shape[1] :]
