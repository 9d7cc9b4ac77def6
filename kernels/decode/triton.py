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
from lcx.kernels.attention.triton.forward import LOWEST, finish_softmax
from lcx.kernels.attention.triton.logits import transformed
from lcx.kernels.decode.selection import Selection
from lcx.kernels.gpu import INF, LOG2_E, dot

PROGRAMS = 1056  # eight for each of an H100's multiprocessors, so that the last few to finish cost little
FEWEST_KEYS_IN_A_SPLIT = 256
MOST_SPLITS = tl.constexpr(128)
SPLITS_AT_A_TIME = tl.constexpr(32)
ROWS = 16


class Pool(NamedTuple):
    k: Any
    v: Any
    k_stride: int
    v_stride: int


def decode(
    q: Tensor, k: Tensor, v: Tensor, selection: Selection, rules: Rules, splits: int | None
) -> tuple[Tensor, Tensor]:
    (batch, heads, tokens, d), width = q.shape, gpu.padded(q.shape[3])
    rows, jobs = heads // selection.key_heads * tokens, batch * selection.key_heads
    listed = None if selection.slots is None else selection.slots.shape[2]
    if splits is None:
        typical = len(k) // jobs if listed is None else listed  # the true lengths are on the device
        splits = max(1, min(triton.cdiv(PROGRAMS, jobs * triton.cdiv(rows, ROWS)), typical // FEWEST_KEYS_IN_A_SPLIT))
    splits = min(splits, MOST_SPLITS.value)
    k, v = (x if x.stride(1) == 1 else x.contiguous() for x in (k, v))
    q_positions = None if rules.q_positions is None else rules.q_positions.expand(batch, -1)
    pool = Pool(k, v, k.stride(0), v.stride(0))
    partial_out = q.new_empty(jobs * rows, splits, d, dtype=torch.float32)
    partial_lse = q.new_empty(jobs * rows, splits, dtype=torch.float32)
    row_bytes = width * (2 if q.itemsize == 2 else 8)
    gpu.launch(
        attend_to_split, jobs * triton.cdiv(rows, ROWS) * splits, q.device,
        tokens, len(k), listed, splits, *map(_dense, (*selection, q_positions, rules.k_positions)),
        q.contiguous(), pool, selection.key_heads, heads // selection.key_heads, partial_out, partial_lse,
        rules.scale_for(q), rules.window, rules.sinks or None, rules.tau, rules.slopes(q),
        None if rules.softcap is None else float(rules.softcap),
        CAUSAL=rules.causal, D=d, WIDTH=width, ROWS=ROWS, KEYS=64 if row_bytes <= 512 else 16,
        num_warps=4, num_stages=3 if row_bytes <= 256 else 2 if gpu.is_roomy(q.device) else 1,
    )  # fmt: skip
    out, lse = q.new_empty(q.shape), q.new_empty(q.shape[:3], dtype=torch.float32)
    gpu.launch(merge_splits, jobs * rows, q.device, partial_out, partial_lse, splits, out, lse, D=d, WIDTH=width)
    return out, lse


def _dense(tensor: Tensor | None) -> Tensor | None:
    return None if tensor is None else tensor.contiguous()


@triton.jit(do_not_specialize=range(9))  # lengths, and tables that may begin anywhere
def attend_to_split(
    tokens: int, pool_size: int, listed: tl.tensor, splits: int, starts: tl.tensor, lengths: tl.tensor,
    slots: tl.tensor, q_positions: tl.tensor, k_positions: tl.tensor,
    queries: tl.tensor, pool: Pool, key_heads: int, group: int, out: tl.tensor, lse: tl.tensor,
    scale: float, window: tl.tensor, sinks: tl.tensor, tau: tl.tensor, slopes: tl.tensor, softcap: tl.tensor,
    CAUSAL: tl.constexpr, D: tl.constexpr, WIDTH: tl.constexpr, ROWS: tl.constexpr, KEYS: tl.constexpr,
) -> None:  # fmt: skip
    """`queries` is [batch, key heads, rows, d], where the rows are a group's heads times the tokens."""
    rows = group * tokens
    row_tiles = (rows + ROWS - 1) // ROWS
    split, row_tile = tl.program_id(0) % splits, tl.program_id(0) // splits % row_tiles
    job = (tl.program_id(0) // splits // row_tiles).to(tl.int64)
    row, column = row_tile * ROWS + tl.arange(0, ROWS), tl.arange(0, WIDTH)
    is_row, at = row < rows, job * rows + row
    is_cell = is_row[None, :] & (column < D)[:, None]
    q = tl.load(queries + at[None, :] * D + column[:, None], is_cell, other=0)

    length = listed if slots is not None else tl.load(lengths + job).to(tl.int32)
    start = 0 if slots is not None else tl.load(starts + job).to(tl.int64)
    if q_positions is None:
        q_position = length - tokens + row % tokens
    else:
        q_position = tl.load(q_positions + job // key_heads * tokens + row % tokens).to(tl.int64)
    head = (job % key_heads * rows + row) // tokens
    slope = None if slopes is None else tl.load(slopes + head, is_row, other=0)[None, :]

    largest, mass = tl.full([ROWS], LOWEST, tl.float32), tl.full([ROWS], 0, tl.float32)
    mixed = tl.full([WIDTH, ROWS], 0, tl.float32)
    span = (length + splits * KEYS - 1) // (splits * KEYS) * KEYS
    for first in range(split * span, tl.minimum((split + 1) * span, length), KEYS):
        place = first + tl.arange(0, KEYS)
        if slots is None:
            slot = start + place
        else:
            slot = tl.load(slots + job * listed + place, place < length, other=-1).to(tl.int64)
        is_key = (place < length) & (slot >= 0) & (slot < pool_size)
        is_read = is_key[:, None] & (column < D)[None, :]
        keys = tl.load(pool.k + slot[:, None] * pool.k_stride + column[None, :], is_read, other=0)
        values = tl.load(pool.v + slot[:, None] * pool.v_stride + column[None, :], is_read, other=0)
        k_position = place if k_positions is None else tl.load(k_positions + slot, is_key, other=0)
        offset = q_position[None, :] - k_position[:, None]
        seen = is_key[:, None]
        if CAUSAL:
            seen = seen & (offset >= 0)
        if window is not None:
            near = tl.abs(offset) < window
            seen = seen & (near if sinks is None else near | (k_position < sinks)[:, None])
        logits = tl.where(seen, transformed(dot(keys, q), scale, softcap, offset, tau, slope)[0], -INF)
        before, largest = largest, tl.maximum(largest, tl.max(logits, 0))
        weights, fade = tl.exp2(logits - largest[None, :]), tl.exp2(before - largest)
        mass = mass * fade + tl.sum(weights, 0)
        mixed = dot(values.T, weights.to(values.dtype), mixed * fade[None, :])
    portion, level = finish_softmax(largest, mass)
    tl.store(out + (at[None, :] * splits + split) * D + column[:, None], mixed * portion[None, :], is_cell)
    tl.store(lse + at * splits + split, level, is_row)


@triton.jit(do_not_specialize=["splits"])
def merge_splits(
    partial_out: tl.tensor, partial_lse: tl.tensor, splits: int, out: tl.tensor, lse: tl.tensor,
    D: tl.constexpr, WIDTH: tl.constexpr,
) -> None:  # fmt: skip
    row = tl.program_id(0).to(tl.int64)
    column = tl.arange(0, WIDTH)
    every = tl.arange(0, MOST_SPLITS)
    levels = tl.load(partial_lse + row * splits + every, every < splits, other=-INF) * LOG2_E
    largest = tl.maximum(tl.max(levels, 0), LOWEST)
    portion, level = finish_softmax(largest, tl.sum(tl.exp2(levels - largest), 0))
    mixed = tl.full([SPLITS_AT_A_TIME, WIDTH], 0, tl.float32)
    for first in range(0, splits, SPLITS_AT_A_TIME):
        split = first + tl.arange(0, SPLITS_AT_A_TIME)[:, None]
        weights = tl.exp2(tl.load(partial_lse + row * splits + split, split < splits, other=-INF) * LOG2_E - largest)
        is_cell = (split < splits) & (column < D)[None, :]
        mixed += weights * tl.load(partial_out + (row * splits + split) * D + column[None, :], is_cell, other=0)
    tl.store(out + row * D + column, tl.sum(mixed, 0) * portion, column < D)
    tl.store(lse + row, level)
