"""The contract between a backbone and the token mixer in its slot."""

from dataclasses import dataclass, field
from typing import Protocol

from torch import Tensor, nn

from lcx.kernels.attention import attention


class Attend(Protocol):
    """The attention primitive: the output and the log-sum-exp, as `lcx.kernels.attention.attention` returns them."""

    def __call__(
        self, q: Tensor, k: Tensor, v: Tensor, *, causal: bool, key_mask: Tensor | None = None
    ) -> tuple[Tensor, Tensor]: ...


@dataclass(frozen=True, kw_only=True)
class Context:
    """What one forward pass tells its mixers, beside the tokens."""

    positions: Tensor | None = None
    """Each token's place in the whole sequence, [batch, length]. None means 0, 1, 2 and so on."""

    mask: Tensor | None = None
    """False at padding, [batch, length]. None means that there is no padding."""

    losses: dict[str, Tensor] = field(default_factory=dict)
    """Auxiliary losses, already weighted. The task adds them to its own."""

    attend: Attend = attention
    """Softmax mixers call this, so that whoever replaces it changes where their keys come from."""

    def add_loss(self, name: str, loss: Tensor) -> None:
        self.losses[name] = self.losses[name] + loss if name in self.losses else loss


class MixerFactory(Protocol):
    """Builds the chosen mixer for one layer: a module with `forward(x [B, L, D], ctx) -> [B, L, D]`.

    The mixer owns its projections and its position scheme. The backbone owns norms, residuals and the MLP.
    """

    def __call__(self, *, dim: int, heads: int, causal: bool, layer: int) -> nn.Module: ...
