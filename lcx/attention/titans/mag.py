"""Titans' memory as a gate."""

from torch import Tensor

from lcx.attention.titans.base import WithAttention
from lcx.attention.titans.gate import MutualGate
from lcx.core.mixer import Context


class MemoryAsGate(WithAttention):
    """MAG: sliding-window attention and the memory read the same input (Behrouz et al., arXiv 2501.00663)."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.join = MutualGate(self.dim)

    def mix(self, x: Tensor, ctx: Context) -> Tensor:
        tokens = self.with_persistent(x, ctx)
        return self.join(self.attention(tokens, ctx), self.memory(tokens, ctx))[:, -x.shape[1] :]
