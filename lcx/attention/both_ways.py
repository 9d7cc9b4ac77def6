"""A causal-only mixer in a backbone that looks both ways."""

from dataclasses import replace

from torch import Tensor, nn

from lcx.core.mixer import Context


class BothWays(nn.Module):
    """The mean of two causal mixers, one of which reads the sequence from its end."""

    def __init__(self, onward: nn.Module, backward: nn.Module) -> None:
        super().__init__()
        self.onward = onward
        self.backward = backward

    def forward(self, x: Tensor, ctx: Context) -> Tensor:
        mirrored = replace(
            ctx,
            # Positions still rise, and keep their distances.
            positions=None if ctx.positions is None else ctx.positions.amax(1, keepdim=True) - ctx.positions.flip(1),
            mask=None if ctx.mask is None else ctx.mask.flip(1),
        )
        return (self.onward(x, ctx) + self.backward(x.flip(1), mirrored).flip(1)) / 2
