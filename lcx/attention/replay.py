"""Decoding with a mixer that keeps no state of its own."""

from dataclasses import replace
from typing import NamedTuple

import torch
from torch import Tensor, nn

from lcx.core.mixer import Context


class PastInputs(NamedTuple):
    """All that a stateless mixer has been given so far."""

    x: Tensor
    positions: Tensor | None


def mix(mixer: nn.Module, x: Tensor, ctx: Context) -> Tensor:
    """Call the mixer. If it ignores the cache, keep its inputs there and show it all of them each time."""
    if ctx.cache is None:
        return mixer(x, ctx)
    if isinstance(past := ctx.recall(mixer), PastInputs):
        positions = None
        if past.positions is not None and ctx.positions is not None:
            positions = torch.cat([past.positions, ctx.positions], 1)
        ctx.keep(mixer, whole := PastInputs(torch.cat([past.x, x], 1), positions))
        return mixer(whole.x, replace(ctx, cache=None, positions=positions))[:, -x.shape[1] :]
    mixed = mixer(x, ctx)
    if not keeps_state(mixer, ctx):
        ctx.keep(mixer, PastInputs(x, ctx.positions))
    return mixed


def keeps_state(mixer: nn.Module, ctx: Context) -> bool:
    return any(ctx.recall(part) is not None for part in mixer.modules())
