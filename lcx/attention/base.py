"""What softmax mixers share: the projections and the split into heads."""

from abc import ABC, abstractmethod

from torch import Tensor, nn

from lcx.core.errors import UserError
from lcx.core.mixer import Context


class SoftmaxMixer(nn.Module, ABC):
    """A subclass supplies `core`, which works on queries, keys and values alone."""

    def __init__(self, *, dim: int, heads: int, causal: bool) -> None:
        super().__init__()
        if dim % heads:
            raise UserError(f"model.heads={heads} does not divide model.dim={dim}. Choose a number of heads that does.")
        self.heads, self.causal = heads, causal
        self.qkv = nn.Linear(dim, 3 * dim)
        self.out = nn.Linear(dim, dim)

    @abstractmethod
    def core(self, q: Tensor, k: Tensor, v: Tensor, ctx: Context) -> Tensor:
        """Mix the values. All tensors are [batch, heads, length, head size]."""

    def forward(self, x: Tensor, ctx: Context) -> Tensor:
        q, k, v = (part.transpose(1, 2) for part in self.qkv(x).unflatten(-1, (3, self.heads, -1)).unbind(2))
        return self.out(self.core(q, k, v, ctx).transpose(1, 2).flatten(2))
