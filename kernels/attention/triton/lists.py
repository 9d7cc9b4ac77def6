"""Lists of the tiles to visit, for the rules that come as tensors: positions, padding, segments and block masks.

This is `tiles.sight` and `tiles.kinds` in two launches, which is cheap enough to do in every call. Nothing is kept
between calls, so no list can outlive its positions. Each row of tiles gets one list:
[count of full, count of partial, full tiles..., unused..., partial tiles].
"""

from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from lcx.kernels import gpu
from lcx.kernels.attention import tiles
from lcx.kernels.attention.rules import Rules, cuts_tiles
from lcx.kernels.attention.triton.logits import FARTHEST, LARGEST_TILE, whole_tiles

GROUP = tl.constexpr(16)  # the smallest tile. Extremes are taken over groups of this many tokens, to suit any tiling
COLUMNS = tl.constexpr(128)  # tiles that are classified at a time

# The marks whose extremes are kept. A key is seen by the queries between its first and last position and segment.
Q_POSITION, Q_SEGMENT, FIRST, LAST, FIRST_SEGMENT, LAST_SEGMENT, MARKS = map(tl.constexpr, range(7))


class Lists(NamedTuple):
    data: Any  # [batch, heads, rows of tiles, 2 + columns of tiles]
    heads: int  # 1 where all heads have the same lists


class Marks(NamedTuple):
    """The first six are as in `tiles.Sight`, but [batch, tokens], with spare tokens that fill the last tile."""

    q_positions: Any
    k_positions: Any
    first: Any
    last: Any
    q_segments: Any
    k_segments: Any
    extremes: Any  # [batch, MARKS, 2, groups]: each mark's lowest and highest value in each group of tokens


def mark(q: Tensor, k: Tensor, rules: Rules) -> Marks:
    """What the rules say of each token."""
    batch, _, queries, _ = q.shape
    keys = k.shape[2]
    given = rules.q_positions, rules.k_positions, rules.q_segments, rules.k_segments
    for tensor in given:
        if tensor is not None and tensor.is_cpu:  # the interpreter skips a kernel's assertions
            tiles.require_near_zero(tensor)

    def for_each(tokens: int, is_needed: bool = True) -> Tensor | None:
        return q.new_empty(batch, whole_tiles(tokens), dtype=torch.int32) if is_needed else None

    longest = whole_tiles(max(queries, keys))
    marks = Marks(
        q_positions=for_each(queries, rules.q_positions is not None),
        k_positions=for_each(keys, rules.k_positions is not None),
        first=for_each(keys),
        last=for_each(keys),
        q_segments=for_each(queries, rules.q_segments is not None),
        k_segments=for_each(keys, rules.k_segments is not None),
        extremes=q.new_empty(batch, MARKS.value, 2, longest // GROUP.value, dtype=torch.int32),
    )
    gpu.launch(
        mark_tokens, batch * longest // LARGEST_TILE.value, q.device, marks, queries, keys,
        *(part for tensor in (*given, rules.key_mask) for part in _with_row_stride(tensor)),
        rules.window, rules.sinks, CAUSAL=rules.causal,
    )  # fmt: skip
    return marks


def list_tiles(q: Tensor, k: Tensor, rules: Rules, marks: Marks, q_tile: int, k_tile: int, by_keys: bool) -> Lists:
    """A list for each tile of queries, or with `by_keys` for each tile of keys."""
    batch, _, queries, _ = q.shape
    keys = k.shape[2]
    is_fine = rules.block_mask is not None and cuts_tiles(rules.block_size)
    blocks = None if rules.block_mask is None or is_fine else rules.block_mask.expand(batch, -1, -1, -1)
    heads = 1 if blocks is None else blocks.shape[1]
    counts = triton.cdiv(queries, q_tile), triton.cdiv(keys, k_tile)
    rows, columns = reversed(counts) if by_keys else counts
    lists = Lists(q.new_empty(batch, heads, rows, 2 + columns, dtype=torch.int32), heads)
    gpu.launch(
        fill_lists, batch * heads * rows, q.device, lists, marks.extremes, marks.extremes.shape[3], rows, columns,
        blocks, *((0, 0, 0, 0) if blocks is None else blocks.stride()), rules.block_size,
        SEGMENTS=rules.q_segments is not None, FINE=is_fine, BY_KEYS=by_keys, QUERIES=q_tile, KEYS=k_tile,
    )  # fmt: skip
    return lists


def _with_row_stride(tensor: Tensor | None) -> tuple[Tensor | None, int]:
    if tensor is None:
        return None, 0
    if tensor.stride(1) != 1:
        tensor = tensor.contiguous()
    return tensor, tensor.stride(0) if len(tensor) > 1 else 0


@triton.jit(do_not_specialize=range(1, 15), debug=True)  # `debug` keeps the assertion
def mark_tokens(
    marks: Marks, queries: int, keys: int, q_positions: tl.tensor, q_positions_row: int, k_positions: tl.tensor,
    k_positions_row: int, q_segments: tl.tensor, q_segments_row: int, k_segments: tl.tensor, k_segments_row: int,
    key_mask: tl.tensor, key_mask_row: int, window: tl.tensor, sinks: int, CAUSAL: tl.constexpr,
) -> None:  # fmt: skip
    """A spare query is a copy of the last query, and a spare key is seen by no query."""
    count = tl.cdiv(tl.maximum(queries, keys), LARGEST_TILE)
    b = (tl.program_id(0) // count).to(tl.int64)
    start = (tl.program_id(0) % count).to(tl.int64) * LARGEST_TILE
    group = start // GROUP + tl.arange(0, LARGEST_TILE // GROUP)
    token = group[:, None] * GROUP + tl.arange(0, GROUP)[None, :]
    groups = count * (LARGEST_TILE // GROUP)
    extremes = marks.extremes + b * MARKS * 2 * groups + group

    if start < queries:
        query = tl.minimum(token, queries - 1)
        q_at = b * tl.cdiv(queries, LARGEST_TILE) * LARGEST_TILE + token
        q_position = query + (keys - queries)
        if q_positions is not None:
            q_position = _copy_checked(q_positions + b * q_positions_row + query, marks.q_positions + q_at)
        _store_extremes(extremes, groups, Q_POSITION, q_position)
        if q_segments is not None:
            q_segment = _copy_checked(q_segments + b * q_segments_row + query, marks.q_segments + q_at)
            _store_extremes(extremes, groups, Q_SEGMENT, q_segment)

    if start < keys:
        key = tl.minimum(token, keys - 1)
        k_at = b * tl.cdiv(keys, LARGEST_TILE) * LARGEST_TILE + token
        k_position = key
        if k_positions is not None:
            k_position = _copy_checked(k_positions + b * k_positions_row + key, marks.k_positions + k_at)
        reach = tl.full(token.shape, 2 * FARTHEST, tl.int64)
        if window is not None:
            reach = tl.where((sinks > 0) & (k_position < sinks), reach, tl.minimum(reach, window - 1))
        is_key = token < keys
        if key_mask is not None:
            is_key = is_key & tl.load(key_mask + b * key_mask_row + key)
        first = tl.where(is_key, k_position if CAUSAL else tl.maximum(k_position - reach, -FARTHEST), FARTHEST)
        last = tl.where(is_key, tl.minimum(k_position + reach, FARTHEST), -FARTHEST)
        tl.store(marks.first + k_at, first)
        tl.store(marks.last + k_at, last)
        _store_extremes(extremes, groups, FIRST, first)
        _store_extremes(extremes, groups, LAST, last)
        if k_segments is not None:
            k_segment = _copy_checked(k_segments + b * k_segments_row + key, marks.k_segments + k_at)
            _store_extremes(extremes, groups, FIRST_SEGMENT, tl.where(k_segment < 0, -FARTHEST, k_segment))
            _store_extremes(extremes, groups, LAST_SEGMENT, tl.where(k_segment < 0, FARTHEST, k_segment))


@triton.jit(do_not_specialize=range(2, 11))
def fill_lists(
    lists: Lists, extremes: tl.tensor, groups: int, rows: int, columns: int, blocks: tl.tensor, blocks_batch: int,
    blocks_head: int, blocks_row: int, blocks_column: int, block_size: int,
    SEGMENTS: tl.constexpr, FINE: tl.constexpr, BY_KEYS: tl.constexpr, QUERIES: tl.constexpr, KEYS: tl.constexpr,
) -> None:  # fmt: skip
    """With FINE, a block mask ends inside tiles, so that none of them is full."""
    program = tl.program_id(0).to(tl.int64)
    b = program // rows // lists.heads
    h = program // rows % lists.heads
    row = program % rows + tl.arange(0, 1)
    extremes += b * MARKS * 2 * groups
    entries = lists.data + program * (2 + columns) + 2
    fulls = 0
    partials = 0
    for start in range(0, columns, COLUMNS):
        column = start + tl.arange(0, COLUMNS)
        inside = tl.minimum(column, columns - 1).to(tl.int64)
        q_tile = inside if BY_KEYS else row
        k_tile = row if BY_KEYS else inside
        some, every = _overlap(extremes, groups, q_tile, k_tile, Q_POSITION, FIRST, LAST, QUERIES, KEYS)
        if SEGMENTS:
            shared = _overlap(extremes, groups, q_tile, k_tile, Q_SEGMENT, FIRST_SEGMENT, LAST_SEGMENT, QUERIES, KEYS)
            some = some & shared[0]
            every = every & shared[1]
        if blocks is not None:
            block = q_tile * QUERIES // block_size * blocks_row + k_tile * KEYS // block_size * blocks_column
            some = some & tl.load(blocks + b * blocks_batch + h * blocks_head + block)
        some = some & (column < columns)
        full = (some & every).to(tl.int32) * (0 if FINE else 1)
        partial = some.to(tl.int32) - full
        tl.store(entries + fulls + tl.cumsum(full, 0) - 1, column, full == 1)
        tl.store(entries + columns - partials - tl.cumsum(partial, 0), column, partial == 1)
        fulls += tl.sum(full)
        partials += tl.sum(partial)
    tl.store(entries - 2, fulls)
    tl.store(entries - 1, partials)


@triton.jit
def _copy_checked(source: tl.tensor, target: tl.tensor) -> tl.tensor:
    marks = tl.load(source).to(tl.int64)
    tl.device_assert((marks > -FARTHEST) & (marks < FARTHEST), "Positions and segment ids must lie within 2**30 of 0.")
    tl.store(target, marks)
    return marks


@triton.jit
def _store_extremes(extremes: tl.tensor, groups: tl.tensor, MARK: tl.constexpr, marks: tl.tensor) -> None:
    tl.store(extremes + 2 * MARK * groups, tl.min(marks.to(tl.int32), 1))
    tl.store(extremes + (2 * MARK + 1) * groups, tl.max(marks.to(tl.int32), 1))


@triton.jit
def _load_extremes(
    extremes: tl.tensor, groups: tl.tensor, MARK: tl.constexpr, tile: tl.tensor, TOKENS: tl.constexpr
) -> tuple[tl.tensor, ...]:
    lows = extremes + 2 * MARK * groups + tile[:, None] * (TOKENS // GROUP) + tl.arange(0, TOKENS // GROUP)[None, :]
    return tl.min(tl.load(lows), 1), tl.max(tl.load(lows + groups), 1)


@triton.jit
def _overlap(
    extremes: tl.tensor, groups: tl.tensor, q_tile: tl.tensor, k_tile: tl.tensor, MARK: tl.constexpr,
    START: tl.constexpr, END: tl.constexpr, QUERIES: tl.constexpr, KEYS: tl.constexpr,
) -> tuple[tl.tensor, ...]:  # fmt: skip
    """Whether some of a tile's queries may lie between its keys' bounds, and whether all surely do."""
    lowest, highest = _load_extremes(extremes, groups, MARK, q_tile, QUERIES)
    earliest_start, latest_start = _load_extremes(extremes, groups, START, k_tile, KEYS)
    earliest_end, latest_end = _load_extremes(extremes, groups, END, k_tile, KEYS)
    return (highest >= earliest_start) & (lowest <= latest_end), (lowest >= latest_start) & (highest <= earliest_end)
