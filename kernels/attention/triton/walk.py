"""The tiles that a program visits: first those that need no mask, and then those that do.

Plain attention, causal or not, has two ranges that follow from the lengths. Anything else gets a list for each row of
tiles, so that a hidden tile costs nothing: [count of full, count of partial, full tiles..., unused..., partial tiles].
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from lcx.kernels import gpu
from lcx.kernels.attention import tiles
from lcx.kernels.attention.triton.logits import Problem
from lcx.kernels.gpu import Strided


def list_tiles(kinds: Tensor, batch: int, heads: int) -> Strided:
    """The lists for each row of `kinds`, a table from `tiles.kinds` or its transpose."""
    lists = kinds.new_empty(*kinds.shape[:3], 2 + kinds.shape[3], dtype=torch.int32)
    rows = kinds.shape[:3].numel()
    gpu.launch(compact, rows, kinds.device, kinds.contiguous(), lists, kinds.shape[3], tiles.FULL, tiles.PARTIAL, 512)
    return Strided(lists, *lists.expand(batch, heads, -1, -1).stride()[:3])


@triton.jit
def compact(
    kinds: tl.tensor, lists: tl.tensor, columns: int, FULL: tl.constexpr, PARTIAL: tl.constexpr, STEP: tl.constexpr
) -> None:
    row = tl.program_id(0).to(tl.int64)
    entries = lists + row * (2 + columns) + 2
    fulls, partials = 0, 0
    for first in range(0, columns, STEP):
        column = first + tl.arange(0, STEP)
        kind = tl.load(kinds + row * columns + column, column < columns, other=0)
        full, partial = (kind == FULL).to(tl.int32), (kind == PARTIAL).to(tl.int32)
        tl.store(entries + fulls + tl.cumsum(full, 0) - 1, column, kind == FULL)
        tl.store(entries + columns - partials - tl.cumsum(partial, 0), column, kind == PARTIAL)
        fulls += tl.sum(full)
        partials += tl.sum(partial)
    tl.store(entries - 2, fulls)
    tl.store(entries - 1, partials)


@triton.jit
def place(rows: int, heads: int, ROWS: tl.constexpr, LAST_FIRST: tl.constexpr) -> tuple[tl.tensor, ...]:
    """This program's batch row, head and tile. Causal programs with the most to do should start first."""
    count = (rows + ROWS - 1) // ROWS
    head, tile = (tl.program_id(0) // count).to(tl.int64), tl.program_id(0) % count
    return head // heads, head % heads, count - 1 - tile if LAST_FIRST else tile


@triton.jit
def steps_over_keys(
    problem: Problem, lists: Strided, b: tl.tensor, h: tl.tensor, tile: tl.tensor, MASKED: tl.constexpr,
    QUERIES: tl.constexpr, KEYS: tl.constexpr,
) -> tuple[tl.tensor, ...]:  # fmt: skip
    """The range of steps for a tile of queries, which `tile_at` turns into tiles of keys."""
    if lists is not None:
        begin, end = _listed_steps(lists, b, h, tile, (problem.keys + KEYS - 1) // KEYS, MASKED)
    else:
        seen_by_all, seen_by_any = problem.keys, problem.keys
        if problem.reach is not None:
            seen_by_all = tl.minimum(tl.maximum(tile * QUERIES + 1 + problem.reach, 0), problem.keys)
            seen_by_any = tl.minimum(tl.maximum((tile + 1) * QUERIES + problem.reach, 0), problem.keys)
        begin = seen_by_all // KEYS if MASKED else 0
        end = (seen_by_any + KEYS - 1) // KEYS if MASKED else seen_by_all // KEYS
    return begin, end


@triton.jit
def steps_over_queries(
    problem: Problem, lists: Strided, b: tl.tensor, h: tl.tensor, tile: tl.tensor, MASKED: tl.constexpr,
    QUERIES: tl.constexpr, KEYS: tl.constexpr,
) -> tuple[tl.tensor, ...]:  # fmt: skip
    """The same for a tile of keys. Spare keys are not masked, so what is computed for them must not be kept."""
    count = (problem.queries + QUERIES - 1) // QUERIES
    if lists is not None:
        begin, end = _listed_steps(lists, b, h, tile, count, MASKED)
    else:
        sees_any, sees_all = 0, 0
        if problem.reach is not None:
            sees_any = tl.maximum(tile * KEYS - problem.reach, 0) // QUERIES
            sees_all = tl.minimum(
                (tl.maximum((tile + 1) * KEYS - 1 - problem.reach, 0) + QUERIES - 1) // QUERIES, count
            )
        begin = sees_any if MASKED else sees_all
        end = sees_all if MASKED else count
    return begin, end


@triton.jit
def tile_at(lists: Strided, b: tl.tensor, h: tl.tensor, tile: tl.tensor, step: tl.tensor) -> tl.tensor:
    if lists is not None:
        step = tl.load(lists.data + b * lists.batch + h * lists.head + tile.to(tl.int64) * lists.row + 2 + step)
    return step


@triton.jit
def _listed_steps(
    lists: Strided, b: tl.tensor, h: tl.tensor, tile: tl.tensor, columns: tl.tensor, MASKED: tl.constexpr
) -> tuple[tl.tensor, ...]:
    count = tile_at(lists, b, h, tile, MASKED - 2)
    return columns - count if MASKED else 0, columns if MASKED else count
