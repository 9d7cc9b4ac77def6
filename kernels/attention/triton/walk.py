"""The tiles that a program visits: first those that need no mask, and then those that do.

Causality, a window and sinks give ranges of tiles that follow from the lengths. Rules that come as tensors give lists.
Either way a hidden tile costs nothing.
"""

from typing import Any, NamedTuple

import triton
import triton.language as tl

from lcx.kernels.attention.triton.lists import Lists
from lcx.kernels.attention.triton.logits import FARTHEST, Problem


class Walk(NamedTuple):
    """One loop of one program. `tile_at` turns each step from `begin` to `end` into a tile."""

    begin: Any
    end: Any
    entries: Any  # with lists, the offset of this program's. Without, a step is its tile, except in a masked loop:
    sinks_end: Any  # there the steps before this one are the tiles from 0, which hold the sinks,
    gap_begin: Any  # and the steps from this one on skip the `gap` tiles that need no mask
    gap: Any


@triton.jit
def place(rows: int, heads: int, ROWS: tl.constexpr, LAST_FIRST: tl.constexpr) -> tuple[tl.tensor, ...]:
    """This program's batch row, head and tile. Causal programs with the most to do should start first."""
    count = (rows + ROWS - 1) // ROWS
    head, tile = (tl.program_id(0) // count).to(tl.int64), tl.program_id(0) % count
    return head // heads, head % heads, count - 1 - tile if LAST_FIRST else tile


@triton.jit
def over_keys(
    problem: Problem, lists: Lists, b: tl.tensor, h: tl.tensor, tile: tl.tensor, MASKED: tl.constexpr,
    QUERIES: tl.constexpr, KEYS: tl.constexpr,
) -> Walk:  # fmt: skip
    """The tiles of keys that a tile of queries visits."""
    if lists is not None:
        walk = _listed(lists, b, h, tile, tl.cdiv(problem.queries, QUERIES), tl.cdiv(problem.keys, KEYS), MASKED)
    else:
        behind = FARTHEST if problem.window is None else problem.window - 1
        ahead = behind if problem.causal is None else 0
        position = tile * QUERIES + (problem.keys - problem.queries)
        begin, full_begin, full_end, end = _band(position, behind, ahead, problem.keys, QUERIES, KEYS)
        sink_tiles = 0
        if problem.sinks is not None:
            sink_tiles = tl.cdiv(tl.minimum(problem.sinks, problem.keys), KEYS)
            if problem.causal is None:
                end = tl.maximum(end, sink_tiles)
        walk = _ranged(tl.minimum(sink_tiles, begin), begin, full_begin, full_end, end, MASKED)
    return walk


@triton.jit
def over_queries(
    problem: Problem, lists: Lists, b: tl.tensor, h: tl.tensor, tile: tl.tensor, MASKED: tl.constexpr,
    QUERIES: tl.constexpr, KEYS: tl.constexpr,
) -> Walk:  # fmt: skip
    """The tiles of queries that a tile of keys visits."""
    count = tl.cdiv(problem.queries, QUERIES)
    if lists is not None:
        walk = _listed(lists, b, h, tile, tl.cdiv(problem.keys, KEYS), count, MASKED)
    else:
        ahead = FARTHEST if problem.window is None else problem.window - 1
        behind = ahead if problem.causal is None else 0
        query = tile * KEYS - (problem.keys - problem.queries)  # the one that stands at the tile's first key
        begin, full_begin, full_end, end = _band(query, behind, ahead, problem.queries, KEYS, QUERIES)
        full_end = tl.where((tile + 1) * KEYS > problem.keys, full_begin, full_end)  # spare keys must be masked
        if problem.sinks is not None:
            has_sinks = tile * KEYS < problem.sinks
            end = tl.where(has_sinks, count, end)
            if problem.causal is None:
                begin = tl.where(has_sinks, 0, begin)
        walk = _ranged(0, begin, full_begin, full_end, end, MASKED)
    return walk


@triton.jit
def tile_at(lists: Lists, walk: Walk, step: tl.tensor, MASKED: tl.constexpr) -> tl.tensor:
    tile = step
    if lists is not None:
        tile = tl.load(lists.data + walk.entries + step)
    elif MASKED:
        tile = tl.where(step < walk.gap_begin, step, step + walk.gap)
        tile = tl.where(step < walk.sinks_end, step - walk.begin, tile)
    return tile


@triton.jit
def _band(
    first: tl.tensor, behind: tl.tensor, ahead: tl.tensor, length: tl.tensor, HELD: tl.constexpr, STREAMED: tl.constexpr
) -> tuple[tl.tensor, ...]:
    """For HELD tokens from `first`, the range of tiles that any of them reaches, around the range that all do."""
    last = first + HELD - 1
    begin = _clamp(first - behind, length) // STREAMED
    end = tl.cdiv(_clamp(last + ahead + 1, length), STREAMED)
    full_begin = tl.minimum(tl.cdiv(_clamp(last - behind, length), STREAMED), end)
    full_end = tl.maximum(_clamp(first + ahead + 1, length) // STREAMED, full_begin)
    return begin, full_begin, full_end, end


@triton.jit
def _clamp(index: tl.tensor, length: tl.tensor) -> tl.tensor:
    return tl.minimum(tl.maximum(index, 0), length)


@triton.jit
def _ranged(
    sink_tiles: tl.tensor, begin: tl.tensor, full_begin: tl.tensor, full_end: tl.tensor, end: tl.tensor,
    MASKED: tl.constexpr,
) -> Walk:  # fmt: skip
    gap = full_end - full_begin
    return Walk(
        begin - sink_tiles if MASKED else full_begin, end - gap if MASKED else full_end, 0, begin, full_begin, gap
    )


@triton.jit
def _listed(
    lists: Lists, b: tl.tensor, h: tl.tensor, tile: tl.tensor, rows: tl.tensor, columns: tl.tensor, MASKED: tl.constexpr
) -> Walk:
    entries = ((b * lists.heads + h % lists.heads) * rows + tile) * (2 + columns) + 2
    count = tl.load(lists.data + entries + MASKED - 2)
    return Walk(columns - count if MASKED else 0, columns if MASKED else count, entries, 0, 0, 0)
