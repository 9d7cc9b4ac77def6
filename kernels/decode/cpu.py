"""Decoding in Numba. A job is one split of one head's keys, which all the queries that share them read at once."""

import math

import numpy as np
import torch
from torch import Tensor

from lcx.kernels.attention.cpu import tile
from lcx.kernels.attention.rules import Rules
from lcx.kernels.attention.tiles import FARTHEST
from lcx.kernels.cpu import Array, dense_rows, helper, kernel, launch
from lcx.kernels.decode import few_queries
from lcx.kernels.decode.selection import Selection
from lcx.kernels.inputs import accumulator
from lcx.kernels.products import copy_rows, multiply, scratch, transpose

TILE = 64
FEW_ROWS = 8  # up to so many queries of a key head would leave most lanes of a vector idle
# Short splits keep the threads level where heads differ in length. Each has an output of its own, hence the cap.
KEYS_IN_A_SPLIT, MOST_SPLITS = 256, 16


def decode(
    q: Tensor, k: Tensor, v: Tensor, selection: Selection, rules: Rules, splits: int | None
) -> tuple[Tensor, Tensor]:
    """This prepares in NumPy, since as many small calls of torch would take as long as reading 4,000 keys."""
    dtype = accumulator(q)
    k_positions = rules.k_positions
    if k.dtype == torch.float16:  # widen what is read, and not the whole pool
        read, selection = selection.compacted()
        k = k[read]
        v = v[read]
        k_positions = None if k_positions is None else k_positions[read]
    starts, lengths, slots = _runs_and_lists(selection)
    batch, _, queries, d = q.shape
    rows = q.to(dtype).numpy(force=True).reshape(*starts.shape, -1, d)
    keys, values = as_pool(k), as_pool(v)
    q_positions = np.atleast_2d(_positions(rules.q_positions))
    q_positions = q_positions.repeat(batch // len(q_positions), 0)
    slopes = rules.slopes(q)

    longest = max(1, int(lengths.max()))
    splits = min(splits or min(math.ceil(longest / KEYS_IN_A_SPLIT), MOST_SPLITS), longest)
    outs = np.empty((splits, *rows.shape), rows.dtype)
    lses = np.empty(outs.shape[:4], rows.dtype)
    launch(
        attend_to_splits, rows, keys, values, starts, lengths, slots, q_positions, _positions(k_positions),
        np.empty(0, rows.dtype) if slopes is None else slopes,
        queries, rules.causal, rules.scale_for(q), rules.window or 0, rules.sinks, float(rules.tau or 0),
        float(rules.softcap or 0), outs, lses,
    )  # fmt: skip
    out, lse = (outs, lses) if splits == 1 else merge_splits(outs.reshape(splits, -1, d), lses.reshape(splits, -1))
    return torch.from_numpy(out.reshape(q.shape)).to(q.dtype), torch.from_numpy(lse.reshape(q.shape[:3]))


def as_pool(pool: Tensor) -> Array:
    """Keys or values as the kernel reads them."""
    if pool.dtype == torch.bfloat16:
        return dense_rows(pool, pool.dtype).view(torch.uint16).numpy(force=True)
    return dense_rows(pool, accumulator(pool)).numpy(force=True)


def _runs_and_lists(selection: Selection) -> tuple[Array, Array, Array]:
    """Starts, lengths and slots, all as arrays. Where the heads read runs, their lists of slots are empty."""
    starts, lengths, slots = (None if each is None else each.numpy().astype(np.int64, copy=False) for each in selection)
    if slots is not None:
        return np.zeros(slots.shape[:2], np.int64), np.full(slots.shape[:2], slots.shape[2]), slots
    assert starts is not None
    assert lengths is not None
    return starts, lengths, np.empty((*starts.shape, 0), np.int64)


def _positions(given: Tensor | None) -> Array:
    """As int32, and empty where none are given."""
    if given is None:
        return np.empty(0, np.int32)
    positions = given.numpy()
    if positions.size and not -FARTHEST < positions.min() <= positions.max() < FARTHEST:
        raise ValueError(f"Positions must lie within ±2**30; got {positions.min()} to {positions.max()}.")
    return positions.astype(np.int32, copy=False)


@kernel
def attend_to_splits(
    worker: int, workers: int, q: Array, k: Array, v: Array, starts: Array, lengths: Array, slots: Array,
    q_positions: Array, k_positions: Array, slopes: Array,
    queries: int, causal: bool, scale: float, window: int, sinks: int, tau: float, softcap: float,
    out: Array, lse: Array,
) -> None:  # fmt: skip
    splits, batch, key_heads, rows, d = out.shape
    lanes, mixed, softmax = scratch(d, TILE, q), scratch(d, TILE, q), scratch(2, TILE, q)
    few = rows <= FEW_ROWS
    few_q = scratch(FEW_ROWS, d, q)
    few_mixed = scratch(FEW_ROWS, d, q)
    keys, values, logits, gains = (
        scratch(TILE, d, q),
        scratch(TILE, d, q),
        scratch(TILE, TILE, q),
        scratch(TILE, TILE, q),
    )
    lane_positions, key_positions, lane_slopes = np.zeros(TILE, np.int32), np.zeros(TILE, np.int32), softmax[2]
    for job in range(worker, batch * key_heads * splits, workers):  # by turns, since heads differ in length
        (b, head), split = divmod(job // splits, key_heads), job % splits
        length = lengths[b, head]
        begin, end = length * split // splits, length * (split + 1) // splits
        for top in range(0, rows, TILE):
            live = min(TILE, rows - top)
            for i in range(live):
                member, query = divmod(top + i, queries)
                lane_positions[i] = q_positions[b, query] if len(k_positions) else length - queries + query
                lane_slopes[i] = slopes[head * (rows // queries) + member] if len(slopes) else 0
            tile.take_queries(q[b, head], top, live, scale, lanes)
            tile.start_softmax(softmax, mixed, d, live)
            if few:
                transpose(lanes, d, live, few_q)
                transpose(mixed, d, live, few_mixed)
            for first in range(begin, end, TILE):
                stop = min(first + TILE, end)
                count = _gather(
                    k, v, k_positions, starts[b, head], slots[b, head], first, stop, keys, values, key_positions
                )
                ahead = starts[b, head] + stop  # of no use to a list of slots, and of no harm
                if few:
                    few_queries.take_logits(few_q, live, keys, count, logits, k, ahead)
                else:
                    multiply(keys, lanes, logits, count, d, live, False)
                if softcap:
                    tile.cap(logits, gains, live, count, softcap)
                if tau:
                    tile.make_scale_invariant(
                        logits, gains, lane_positions, live, key_positions, count, tau, softcap > 0
                    )
                if len(slopes):
                    tile.add_alibi(logits, lane_positions, live, key_positions, count, lane_slopes)
                _hide(logits, lane_positions, live, key_positions, count, causal, window, sinks)
                if few:
                    few_queries.extend_softmax(softmax, few_mixed, d, live, logits, values, count, v, ahead)
                else:
                    tile.extend_softmax(softmax, mixed, d, live, logits, values, count)
            if few:
                transpose(few_mixed, live, d, mixed)
            tile.finish_softmax(softmax, mixed, live, out[split, b, head, top:], lse[split, b, head, top:])


@kernel
def merge_splits(outs: Array, lses: Array) -> tuple[Array, Array]:
    """`attention.merge` over the splits, on one thread: it is less work than starting the others."""
    out = np.empty_like(outs[0])
    lse = np.empty_like(lses[0])
    for row in range(len(out)):
        largest, mass = np.finfo(lse.dtype).min, 0.0
        for split in range(len(lses)):
            largest = max(largest, lses[split, row])
        for split in range(len(lses)):
            mass += np.exp(lses[split, row] - largest)
        lse[row], out[row] = largest + np.log(mass), 0
        for split in range(len(lses) if mass else 0):
            portion = np.exp(lses[split, row] - largest) / mass
            for c in range(out.shape[1]):
                out[row, c] += portion * outs[split, row, c]
    return out, lse


@helper
def _gather(
    k: Array, v: Array, k_positions: Array, start: int, slots: Array, first: int, stop: int,
    keys: Array, values: Array, positions: Array,
) -> int:  # fmt: skip
    """Copy a head's rows at the places from `first` to `stop` into a tile, and return how many there are."""
    if not len(slots):
        copy_rows(k, start + first, stop - first, keys, 0)
        copy_rows(v, start + first, stop - first, values, 0)
    count = 0
    for place in range(first, stop):
        slot = slots[place] if len(slots) else start + place
        if slot < 0:
            continue
        if len(slots):
            copy_rows(k, slot, 1, keys, count)
            copy_rows(v, slot, 1, values, count)
        positions[count] = k_positions[slot] if len(k_positions) else place
        count += 1
    return count


@helper
def _hide(
    logits: Array, positions: Array, live: int, k_positions: Array, count: int, causal: bool, window: int, sinks: int
) -> None:
    for j in range(count):
        position = k_positions[j]
        reach = 2 * FARTHEST if not window or (sinks and position < sinks) else min(window - 1, 2 * FARTHEST)
        first = position if causal else max(position - reach, -FARTHEST)
        tile.hide(logits, j, positions, live, first, min(position + reach, FARTHEST))
