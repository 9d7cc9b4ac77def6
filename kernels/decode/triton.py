"""Decoding in Triton, where the time goes to reading the cache.

A program takes one split of one head's keys, and all the queries that share them, so that each key is read once. Tiles
are [keys, queries]: Hopper's matrix instructions want 64 rows, which the keys have and the queries do not.
"""

from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from lcx.kernels import gpu
from lcx.kernels.attention.rules import Rules
from lcx.kernels.attention.tiles import as_int32
from lcx.kernels.attention.triton.forward import LOWEST, finish_softmax
from lcx.kernels.attention.triton.logits import by_distance
from lcx.kernels.decode.selection import Selection
from lcx.kernels.gpu import INF, LOG2_E, dot

PROGRAMS = 1056  # eight for each of an H100's multiprocessors, so that the last few to finish cost little
FEWEST_KEYS_IN_A_SPLIT = 256
MOST_SPLITS = 128
ROWS = 16


class Pool(NamedTuple):
    k: Any
    v: Any
    k_stride: int
    v_stride: int
    size: int
    positions: Any


class Queries(NamedTuple):
    data: Any  # [batch, key heads, rows, d], where the rows are a group's heads times the tokens
    key_heads: int
    rows: int
    tokens: int
    positions: Any
    slopes: Any


def decode(
    q: Tensor, k: Tensor, v: Tensor, selection: Selection, rules: Rules, splits: int | None
) -> tuple[Tensor, Tensor]:
    (batch, heads, tokens, d), width = q.shape, gpu.padded(q.shape[3])
    rows, jobs = heads // selection.key_heads * tokens, batch * selection.key_heads
    listed = None if selection.slots is None else selection.slots.shape[2]
    if splits is None:
        typical = len(k) // jobs if listed is None else listed  # the true lengths are on the device
        splits = max(1, min(triton.cdiv(PROGRAMS, jobs * triton.cdiv(rows, ROWS)), typical // FEWEST_KEYS_IN_A_SPLIT))
    splits = min(splits, MOST_SPLITS)
    k, v = (x if x.stride(1) == 1 else x.contiguous() for x in (k, v))
    q_positions = None if rules.q_positions is None else rules.q_positions.expand(batch, -1)
    pool = Pool(k, v, k.stride(0), v.stride(0), len(k), _dense(as_int32(rules.k_positions)))
    queries = Queries(q.contiguous(), selection.key_heads, rows, tokens, _dense(as_int32(q_positions)), rules.slopes(q))
    partial_out = q.new_empty(jobs * rows, splits, d, dtype=torch.float32)
    partial_lse = q.new_empty(jobs * rows, splits, dtype=torch.float32)
    row_bytes = width * (2 if q.itemsize == 2 else 8)
    gpu.launch(
        attend_to_split, jobs * triton.cdiv(rows, ROWS) * splits, q.device,
        queries, pool, *map(_dense, selection), listed, splits, partial_out, partial_lse,
        rules.scale_for(q), rules.window, rules.sinks or None, rules.tau,
        CAUSAL=rules.causal, D=d, WIDTH=width, ROWS=ROWS, KEYS=64 if row_bytes <= 512 else 16,
        num_warps=4, num_stages=3 if row_bytes <= 256 else 2 if gpu.is_roomy(q.device) else 1,
    )  # fmt: skip
    out, lse = q.new_empty(q.shape), q.new_empty(q.shape[:3], dtype=torch.float32)
    gpu.launch(
        merge_splits, jobs * rows, q.device, partial_out, partial_lse, splits, out, lse,
        D=d, WIDTH=width, SPLITS=gpu.padded(splits), num_warps=4 if splits <= 32 else 8,
    )  # fmt: skip
    return out, lse


def _dense(tensor: Tensor | None) -> Tensor | None:
    return None if tensor is None else tensor.contiguous()


@triton.jit
def attend_to_split(
    queries: Queries, pool: Pool, starts: tl.tensor, lengths: tl.tensor, slots: tl.tensor, listed: tl.tensor,
    splits: int, out: tl.tensor, lse: tl.tensor, scale: float, window: tl.tensor, sinks: tl.tensor, tau: tl.tensor,
    CAUSAL: tl.constexpr, D: tl.constexpr, WIDTH: tl.constexpr, ROWS: tl.constexpr, KEYS: tl.constexpr,
) -> None:  # fmt: skip
    row_tiles = (queries.rows + ROWS - 1) // ROWS
    split, row_tile = tl.program_id(0) % splits, tl.program_id(0) // splits % row_tiles
    job = (tl.program_id(0) // splits // row_tiles).to(tl.int64)
    row, column = row_tile * ROWS + tl.arange(0, ROWS), tl.arange(0, WIDTH)
    is_row, at = row < queries.rows, job * queries.rows + row
    is_cell = is_row[None, :] & (column < D)[:, None]
    q = tl.load(queries.data + at[None, :] * D + column[:, None], is_cell, other=0)

    length = listed if slots is not None else tl.load(lengths + job).to(tl.int32)
    start = 0 if slots is not None else tl.load(starts + job).to(tl.int64)
    if queries.positions is None:
        q_position = length - queries.tokens + row % queries.tokens
    else:
        q_position = tl.load(queries.positions + job // queries.key_heads * queries.tokens + row % queries.tokens)
    head = (job % queries.key_heads * queries.rows + row) // queries.tokens
    slope = None if queries.slopes is None else tl.load(queries.slopes + head, is_row, other=0)[None, :]

    largest, mass = tl.full([ROWS], LOWEST, tl.float32), tl.full([ROWS], 0, tl.float32)
    mixed = tl.full([WIDTH, ROWS], 0, tl.float32)
    span = (length + splits * KEYS - 1) // (splits * KEYS) * KEYS
    for first in range(split * span, tl.minimum((split + 1) * span, length), KEYS):
        place = first + tl.arange(0, KEYS)
        if slots is None:
            slot = start + place
        else:
            slot = tl.load(slots + job * listed + place, place < length, other=-1).to(tl.int64)
        is_key = (place < length) & (slot >= 0) & (slot < pool.size)
        is_read = is_key[:, None] & (column < D)[None, :]
        keys = tl.load(pool.k + slot[:, None] * pool.k_stride + column[None, :], is_read, other=0)
        values = tl.load(pool.v + slot[:, None] * pool.v_stride + column[None, :], is_read, other=0)
        k_position = place if pool.positions is None else tl.load(pool.positions + slot, is_key, other=0)
        offset = q_position[None, :] - k_position[:, None]
        seen = is_key[:, None]
        if CAUSAL:
            seen = seen & (offset >= 0)
        if window is not None:
            near = tl.abs(offset) < window
            seen = seen & (near if sinks is None else near | (k_position < sinks)[:, None])
        logits = tl.where(seen, by_distance(dot(keys, q) * (scale * LOG2_E), offset, tau, slope)[0], -INF)
        before, largest = largest, tl.maximum(largest, tl.max(logits, 0))
        weights, fade = tl.exp2(logits - largest[None, :]), tl.exp2(before - largest)
        mass = mass * fade + tl.sum(weights, 0)
        mixed = dot(values.T, weights.to(values.dtype), mixed * fade[None, :])
    portion, level = finish_softmax(largest, mass)
    tl.store(out + (at[None, :] * splits + split) * D + column[:, None], mixed * portion[None, :], is_cell)
    tl.store(lse + at * splits + split, level, is_row)


@triton.jit
def merge_splits(
    partial_out: tl.tensor, partial_lse: tl.tensor, splits: int, out: tl.tensor, lse: tl.tensor,
    D: tl.constexpr, WIDTH: tl.constexpr, SPLITS: tl.constexpr,
) -> None:  # fmt: skip
    row, split, column = tl.program_id(0).to(tl.int64), tl.arange(0, SPLITS), tl.arange(0, WIDTH)
    levels = tl.load(partial_lse + row * splits + split, split < splits, other=-INF) * LOG2_E
    is_cell = (split < splits)[:, None] & (column < D)[None, :]
    parts = tl.load(partial_out + (row * splits + split[:, None]) * D + column[None, :], is_cell, other=0)
    largest = tl.maximum(tl.max(levels, 0), LOWEST)
    weights = tl.exp2(levels - largest)
    portion, level = finish_softmax(largest, tl.sum(weights, 0))
    tl.store(out + row * D + column, tl.sum(parts * weights[:, None], 0) * portion, column < D)
    tl.store(lse + row, level)
