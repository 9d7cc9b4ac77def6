"""Titans' memory with no attention."""

from torch import Tensor

from lcx.attention.titans.base import Titans
from lcx.core.mixer import Context


class MemoryAlone(Titans):
    """LMM, the long-term memory module (Behrouz et al., arXiv 2501.00663)."""

    def mix(self, x: Tensor, ctx: Context) -> Tensor:
        return self.memory(self.with_persistent(x, ctx), ctx)[:, -x.shape[1] :]
