"""The rules of one call, in the form that the Numba kernels take."""

import functools
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from lcx.kernels.attention import tiles
from lcx.kernels.attention.rules import Rules, cuts_tiles
from lcx.kernels.simd import LANES

TILE = 64
TILES_IN_A_STRIP = 2**22
SHORT = 1024  # up to this length, making a plan is a noticeable part of a call


class Plan(NamedTuple):
    """The rules for a strip of queries, as arrays that Numba can type. An empty array or a 0 turns an option off."""

    top: int  # the strip's first row of tiles
    kinds: Any  # [batch, heads, the strip's rows, key tiles]
    tile: int
    scale: float
    q_positions: Any  # as in `tiles.Sight`, down to k_segments, with LANES spare tokens
    k_positions: Any
    first: Any
    last: Any
    q_segments: Any
    k_segments: Any
    slopes: Any  # [heads, tile]
    tau: float
    softcap: float
    fine_mask: Any  # a block mask whose blocks end inside tiles
    block_size: int


def plans(q: Tensor, k: Tensor, rules: Rules) -> Iterable[Plan]:
    """A plan for each strip of queries. Strips keep even the table of tiles from growing as the square of length."""
    if k.shape[2] <= SHORT and not any(isinstance(rule, Tensor) for rule in rules):
        return _remembered(q.shape, k.shape, q.dtype, rules)
    return _strips(q, k, rules)


@functools.lru_cache(maxsize=16)
def _remembered(q_shape: torch.Size, k_shape: torch.Size, dtype: torch.dtype, rules: Rules) -> list[Plan]:
    stand_in = torch.empty((), dtype=dtype, device="cpu")
    return list(_strips(stand_in.expand(q_shape), stand_in.expand(k_shape), rules))


def _strips(q: Tensor, k: Tensor, rules: Rules) -> Iterator[Plan]:
    batch, heads, queries, _ = q.shape
    tile = TILE if rules.block_mask is None else tiles.fitted(TILE, rules.block_size)
    seen, slopes = tiles.sight(q, k, rules), rules.slopes(q)
    fine_mask = rules.block_mask
    if fine_mask is None or not cuts_tiles(rules.block_size):
        fine_mask = q.new_empty(1, 1, 0, 0, dtype=torch.bool)

    def for_each_row(marks: Tensor | None) -> Tensor:
        if marks is None:
            return q.new_empty(batch, 0, dtype=torch.int32)
        return F.pad(marks, (0, LANES)).contiguous().expand(batch, -1)

    marks = {name: for_each_row(tensor) for name, tensor in seen._asdict().items()}
    rows = range(math.ceil(queries / tile))
    height = max(1, TILES_IN_A_STRIP // math.ceil(k.shape[2] / tile))
    for top in rows[::height]:
        yield Plan(
            top=top,
            kinds=tiles.kinds(seen, rules, tile, tile, rows[top : top + height]).expand(batch, heads, -1, -1),
            tile=tile,
            scale=rules.scale_for(q),
            slopes=q.new_empty(0, tile) if slopes is None else slopes[:, None].repeat(1, tile),
            tau=float(rules.tau or 0),
            softcap=float(rules.softcap or 0),
            fine_mask=fine_mask.expand(batch, heads, -1, -1),
            block_size=rules.block_size,
            **marks,
        )
