"""Decoding in Numba. A job is one split of one head's keys, which all the queries that share them read at once."""

import math

import numpy as np
import torch
from torch import Tensor

from lcx.kernels.attention.cpu import tile
from lcx.kernels.attention.rules import Rules
from lcx.kernels.attention.tiles import FARTHEST, as_int32
from lcx.kernels.cpu import Array, dense_rows, helper, kernel, launch, share
from lcx.kernels.decode.selection import Selection
from lcx.kernels.inputs import accumulator
from lcx.kernels.products import copy_rows, multiply, scratch

TILE = 64
# Short splits keep the threads level where heads differ in length. Each has an output of its own, hence the cap.
KEYS_IN_A_SPLIT, MOST_SPLITS = 256, 16


def decode(
    q: Tensor, k: Tensor, v: Tensor, selection: Selection, rules: Rules, splits: int | None
) -> tuple[Tensor, Tensor]:
    dtype, shape = accumulator(q), (len(q), selection.key_heads)
    k_positions = as_int32(rules.k_positions)
    if k.dtype != dtype:  # widen what is read, and not the whole pool
        read, selection = selection.compacted()
        k, v, k_positions = k[read], v[read], None if k_positions is None else k_positions[read]
    starts, lengths, slots = selection
    if slots is None:
        slots = torch.empty(*shape, 0, dtype=torch.long)
    else:
        starts, lengths = torch.zeros(shape, dtype=torch.long), torch.full(shape, slots.shape[2])
    q_positions = as_int32(rules.q_positions)
    if q_positions is None or k_positions is None:
        q_positions = k_positions = torch.empty(0, dtype=torch.int32)
    longest = max(1, int(lengths.max()))
    splits = min(splits or min(math.ceil(longest / KEYS_IN_A_SPLIT), MOST_SPLITS), longest)
    rows = q.to(dtype).reshape(*shape, -1, q.shape[3])
    out, lse = rows.new_empty(splits, *rows.shape), rows.new_empty(splits, *rows.shape[:3])
    slopes = rules.slopes(q)
    launch(
        _decode, rows, dense_rows(k, dtype), dense_rows(v, dtype), starts.long(), lengths.long(), slots.long(),
        q_positions.expand(len(q), -1), k_positions, rows.new_empty(0) if slopes is None else slopes,
        q.shape[2], rules.causal, rules.scale_for(q), rules.window or 0, rules.sinks, float(rules.tau or 0), out, lse,
    )  # fmt: skip
    out, lse = out.view(splits, -1, q.shape[3]), lse.view(splits, -1)
    if splits > 1:
        parts, out, lse = (out, lse), torch.empty_like(out[0]), torch.empty_like(lse[0])
        launch(_merge, *parts, out, lse)
    return out.view(q.shape).to(q.dtype), lse.view(q.shape[:3])


@kernel
def _decode(
    worker: int, workers: int, q: Array, k: Array, v: Array, starts: Array, lengths: Array, slots: Array,
    q_positions: Array, k_positions: Array, slopes: Array,
    queries: int, causal: bool, scale: float, window: int, sinks: int, tau: float, out: Array, lse: Array,
) -> None:  # fmt: skip
    splits, batch, key_heads, rows, d = out.shape
    lanes, mixed, softmax = scratch(d, TILE, q), scratch(d, TILE, q), scratch(2, TILE, q)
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
            for first in range(begin, end, TILE):
                count = 0
                for place in range(first, min(first + TILE, end)):
                    slot = slots[b, head, place] if slots.size else starts[b, head] + place
                    if slot >= 0:
                        copy_rows(k, slot, 1, keys, count)
                        copy_rows(v, slot, 1, values, count)
                        key_positions[count] = k_positions[slot] if len(k_positions) else place
                        count += 1
                multiply(keys, lanes, logits, count, d, live, False)
                if tau:
                    tile.make_scale_invariant(logits, gains, lane_positions, live, key_positions, count, tau)
                if len(slopes):
                    tile.add_alibi(logits, lane_positions, live, key_positions, count, lane_slopes)
                _hide(logits, lane_positions, live, key_positions, count, causal, window, sinks)
                tile.extend_softmax(softmax, mixed, d, live, logits, values, count)
            tile.finish_softmax(softmax, mixed, live, out[split, b, head, top:], lse[split, b, head, top:])


@kernel
def _merge(worker: int, workers: int, outs: Array, lses: Array, out: Array, lse: Array) -> None:
    """`attention.merge` over the splits. Its many small torch calls would take as long as reading a short cache."""
    for row in share(worker, workers, len(out)):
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


@helper
def _hide(
    logits: Array, positions: Array, live: int, k_positions: Array, count: int, causal: bool, window: int, sinks: int
) -> None:
    for j in range(count):
        position = k_positions[j]
        reach = 2 * FARTHEST if not window or (sinks and position < sinks) else min(window - 1, 2 * FARTHEST)
        first = position if causal else max(position - reach, -FARTHEST)
        tile.hide(logits, j, positions, live, first, min(position + reach, FARTHEST))
