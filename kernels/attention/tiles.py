"""Which tiles of the attention map a kernel can skip, and which it need not mask.

Causality, windows, sinks and padding all come down to one thing: each key is seen by the queries whose positions lie
between a first and a last. The extremes of those numbers within a tile then bound what the tile holds.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from lcx.kernels.attention.rules import Rules, cuts_tiles

EMPTY, PARTIAL, FULL = 0, 1, 2
FARTHEST = 2**30  # positions and segment ids stay inside this, so that their differences fit 32 bits


class Sight(NamedTuple):
    """Each is int32, [batch or 1, tokens]."""

    q_positions: Tensor
    k_positions: Tensor
    first: Tensor
    last: Tensor
    q_segments: Tensor | None
    k_segments: Tensor | None


def sight(q: Tensor, k: Tensor, rules: Rules) -> Sight:
    queries, keys = q.shape[2], k.shape[2]
    q_positions, k_positions = as_int32(rules.q_positions), as_int32(rules.k_positions)
    if q_positions is None or k_positions is None:
        q_positions = torch.arange(keys - queries, keys, dtype=torch.int32, device=q.device)[None]
        k_positions = torch.arange(keys, dtype=torch.int32, device=q.device)[None]
    first, last = torch.full_like(k_positions, -FARTHEST), torch.full_like(k_positions, FARTHEST)
    if rules.window is not None:
        reach: Tensor | int = min(rules.window - 1, 2 * FARTHEST)
        if rules.sinks:
            reach = torch.where(k_positions < min(rules.sinks, FARTHEST), 2 * FARTHEST, reach)
        first, last = ((k_positions.long() + side * reach).clamp(-FARTHEST, FARTHEST).int() for side in (-1, 1))
    if rules.causal:
        first = k_positions
    if rules.key_mask is not None:
        first, last = first.where(rules.key_mask, FARTHEST), last.where(rules.key_mask, -FARTHEST)
    return Sight(q_positions, k_positions, first, last, as_int32(rules.q_segments), as_int32(rules.k_segments))


def as_int32(marks: Tensor | None) -> Tensor | None:
    if marks is None:
        return None
    require_near_zero(marks)
    return marks.int()


def require_near_zero(marks: Tensor) -> None:
    """Refuse positions or segment ids whose differences may not fit 32 bits."""
    is_inside = ((marks > -FARTHEST) & (marks < FARTHEST)).all()
    if not marks.is_cpu:  # to look at the answer would stall the stream
        torch._assert_async(is_inside, "Positions and segment ids must lie within 2**30 of zero.")
    elif not is_inside:
        raise ValueError(f"Positions and segment ids must lie within ±2**30; got {marks.min()} to {marks.max()}.")


def fitted(tile: int, block_size: int) -> int:
    """The largest tile up to `tile`, a power of two, that lies within one block. `tile` if there is none."""
    return tile if cuts_tiles(block_size) else math.gcd(tile, block_size)


def kinds(seen: Sight, rules: Rules, q_tile: int, k_tile: int, rows: range | None = None) -> Tensor:
    """EMPTY, PARTIAL or FULL for each tile in `rows`: int8, [batch or 1, heads or 1, query tiles, key tiles].

    PARTIAL is always safe, and is the answer when in doubt.
    """
    if rows is None:
        rows = range(math.ceil(seen.q_positions.shape[1] / q_tile))
    queries = slice(rows.start * q_tile, rows.stop * q_tile)
    some, every = _overlap(seen.q_positions[:, queries], seen.first, seen.last, q_tile, k_tile)
    if seen.q_segments is not None and seen.k_segments is not None:
        own = seen.k_segments >= 0
        bounds = seen.k_segments.where(own, -FARTHEST), seen.k_segments.where(own, FARTHEST)
        some_shared, every_shared = _overlap(seen.q_segments[:, queries], *bounds, q_tile, k_tile)
        some, every = some & some_shared, every & every_shared
    if rules.block_mask is not None and cuts_tiles(rules.block_size):
        return some.to(torch.int8)
    table = some.to(torch.int8) + every
    if rules.block_mask is None:
        return table
    tall, wide = rules.block_size // q_tile, rules.block_size // k_tile
    kept = rules.block_mask[:, :, rows.start // tall : math.ceil(rows.stop / tall)]
    if tall > 1 or wide > 1:
        kept = kept.repeat_interleave(tall, 2)[:, :, rows.start % tall :][:, :, : len(rows)]
        kept = kept.repeat_interleave(wide, 3)[..., : table.shape[3]]
    return table * kept


def _overlap(marks: Tensor, first: Tensor, last: Tensor, q_tile: int, k_tile: int) -> tuple[Tensor, Tensor]:
    """Whether some of a tile's queries may lie between its keys' bounds, and whether all surely do."""
    lowest, highest = (extreme[:, None, :, None] for extreme in _extremes(marks, q_tile))
    earliest_start, latest_start = (extreme[:, None, None, :] for extreme in _extremes(first, k_tile))
    earliest_end, latest_end = (extreme[:, None, None, :] for extreme in _extremes(last, k_tile))
    return (highest >= earliest_start) & (lowest <= latest_end), (lowest >= latest_start) & (highest <= earliest_end)


def _extremes(marks: Tensor, tile: int) -> tuple[Tensor, Tensor]:
    if spare := -marks.shape[1] % tile:
        marks = torch.cat([marks, marks[:, -1:].expand(-1, spare)], dim=1)
    return marks.unflatten(1, (-1, tile)).aminmax(dim=2)
