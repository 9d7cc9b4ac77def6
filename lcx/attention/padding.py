"""Moving padding to the end, for mixers that cut a sequence into blocks, whose borders it would shift."""

from collections.abc import Callable
from dataclasses import replace

from torch import Tensor

from lcx.core.mixer import Context


def with_padding_last(mix: Callable[[Tensor, Context], Tensor], x: Tensor, ctx: Context) -> Tensor:
    """Run `mix` on rows whose real tokens have been moved to the front, and move the results back."""
    if ctx.mask is None:
        return mix(x, ctx)
    order = ctx.mask.byte().argsort(dim=1, descending=True, stable=True)
    positions = None if ctx.positions is None else ctx.positions.expand_as(order).gather(1, order)
    moved = replace(ctx, mask=ctx.mask.gather(1, order), positions=positions)
    return mix(x.take_along_dim(order[..., None], 1), moved).take_along_dim(order.argsort(1)[..., None], 1)
