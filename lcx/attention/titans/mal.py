"""Titans' memory as a layer."""

from dataclasses import dataclass

from torch import Tensor

from lcx.attention.titans.base import WithAttention
from lcx.core.mixer import Context
from lcx.core.options import Positive


@dataclass(eq=False, repr=False, kw_only=True)
class MemoryAsLayer(WithAttention):
    """MAL: the memory, and then sliding-window attention on its output (Behrouz et al., arXiv 2501.00663).

    The paper gives the two no skip connection in its equations. Here they have one each, as two layers would. We also
    multiply attention's output by `gain`. Without that, it outgrows the memory's a hundredfold in the first steps at a
    high learning rate, and recall is never learned.
    """

    gain: Positive = 0.1

    def mix(self, x: Tensor, ctx: Context) -> Tensor:
        tokens = self.with_persistent(x, ctx)
        remembered = self.memory(tokens, ctx)
        return (remembered + self.gain * self.attention(tokens + remembered, ctx))[:, -x.shape[1] :]
