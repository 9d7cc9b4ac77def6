"""`decode_shared` in one launch. The rows' own keys are one more split of the context's.

Every layer calls this for every token, when the weights have just pushed Python out of the processor's caches. So even
the indices are worked out in Numba, where NumPy's small calls would take as long as reading the keys.
"""

import numpy as np
import torch
from torch import Tensor

from lcx.kernels.attention.rules import Rules
from lcx.kernels.attention.tiles import FARTHEST
from lcx.kernels.cpu import Array, dense_rows, kernel, launch
from lcx.kernels.decode.cpu import MOST_SPLITS, as_pool, attend_to_splits, merge_splits
from lcx.kernels.inputs import accumulator

KEYS_IN_TWO_SPLITS = 1024  # a context's heads differ much in length, and the short ones would be cut too small


def decode_shared(
    q: Tensor, k: Tensor, v: Tensor, own: Tensor, counts: tuple[int, ...], first: int, starts: Tensor, lengths: Tensor,
    k_positions: Tensor, rules: Rules,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """`own` is [2, slots, d], with a run of `counts[row]` slots for each row and key head. There is no `alibi`."""
    rows = dense_rows(q, accumulator(q)).numpy(force=True)
    runs, positions, results = _prepare(rows, starts.numpy(), lengths.numpy(), k_positions.numpy())
    launch(
        _attend, rows, as_pool(k), as_pool(v), runs, positions, as_pool(own), np.array(counts), first,
        rules.causal, rules.scale_for(q), rules.window or 0, rules.sinks, float(rules.tau or 0),
        float(rules.softcap or 0), *results,
    )  # fmt: skip
    out, lse = _merge_by_row(*results[:2], q.shape[2])
    return torch.from_numpy(out).to(q.dtype), torch.from_numpy(lse)


@kernel
def _prepare(q: Array, starts: Array, lengths: Array, k_positions: Array) -> tuple[Array, Array, tuple[Array, ...]]:
    """The context's runs and positions once they are checked, and room for each split's results.

    The results are outputs of [splits, key heads, batch, queries of a key head, d] and their log-sum-exps, and then
    views of the context's splits in both, as those of one sequence that has every row's queries.
    """
    runs = np.empty((2, 1, len(starts)), np.int64)
    longest = 1
    for head in range(len(starts)):
        if not 0 <= lengths[head] <= len(k_positions) - starts[head] <= len(k_positions):
            raise ValueError("A key head reads outside the pool.")
        runs[0, 0, head] = starts[head]
        runs[1, 0, head] = lengths[head]
        longest = max(longest, lengths[head])
    positions = np.empty(len(k_positions), np.int32)
    for slot in range(len(positions)):
        if not -FARTHEST < k_positions[slot] < FARTHEST:
            raise ValueError("Positions must lie within ±2**30.")
        positions[slot] = k_positions[slot]
    batch, heads, queries, d = q.shape
    splits = 1 + min(2 * -(-longest // KEYS_IN_TWO_SPLITS), MOST_SPLITS)
    rows = heads // len(starts) * queries
    outs = np.empty((splits, len(starts), batch, rows, d), q.dtype)
    lses = np.empty(outs.shape[:4], q.dtype)
    shape = (splits - 1, 1, len(starts), batch * rows)
    return runs, positions, (outs, lses, outs[:-1].reshape((*shape, d)), lses[:-1].reshape(shape))


@kernel
def _attend(
    worker: int, workers: int, q: Array, k: Array, v: Array, runs: Array, k_positions: Array, own: Array,
    counts: Array, first: int, causal: bool, scale: float, window: int, sinks: int, tau: float, softcap: float,
    outs: Array, lses: Array, context_outs: Array, context_lses: Array,
) -> None:  # fmt: skip
    """A step of 1 in a slice gives any array the one type for which `attend_to_splits` is compiled."""
    _, key_heads, batch, rows, d = outs.shape
    queries = q.shape[2]
    by_head = np.empty((key_heads, batch, rows, d), q.dtype)
    q_positions = np.empty((1, batch * rows), np.int32)
    own_runs = np.empty((2, batch, key_heads), np.int64)
    start = 0
    for b in range(batch):
        for head in range(key_heads):
            own_runs[0, b, head] = start
            own_runs[1, b, head] = counts[b]
            start += counts[b]
            for row in range(rows):
                member, query = divmod(row, queries)
                q_positions[0, b * rows + row] = first + counts[b] - queries + query
                for c in range(d):
                    by_head[head, b, row, c] = q[b, head * rows // queries + member, query, c]
    no_slots = np.empty((batch, key_heads, 0), np.int64)[::1]
    no_slopes = np.empty(0, q.dtype)[::1]

    attend_to_splits(
        worker, workers, by_head.reshape(1, key_heads, -1, d)[::1], k, v, runs[0], runs[1], no_slots, q_positions[::1],
        k_positions, no_slopes, batch * rows, causal, scale, window, sinks, tau, softcap, context_outs, context_lses,
    )  # fmt: skip
    # A row's own keys have no gaps, so the kernel counts their positions itself, from 0.
    attend_to_splits(
        worker, workers, by_head.transpose(1, 0, 2, 3), own[0], own[1], own_runs[0, ::1], own_runs[1, ::1], no_slots,
        q_positions[::1], k_positions[:0], no_slopes, queries, causal, scale, window, max(0, sinks - first), tau,
        softcap, outs[-1:].transpose(0, 2, 1, 3, 4), lses[-1:].transpose(0, 2, 1, 3),
    )  # fmt: skip


@kernel
def _merge_by_row(outs: Array, lses: Array, queries: int) -> tuple[Array, Array]:
    """From the splits' results to [batch, heads, queries, d] and [batch, heads, queries]."""
    splits, key_heads, batch, rows, d = outs.shape
    out, lse = merge_splits(outs.reshape(splits, -1, d), lses.reshape(splits, -1))
    out = out.reshape(key_heads, batch, rows * d).transpose(1, 0, 2).copy()
    lse = lse.reshape(key_heads, batch, rows).transpose(1, 0, 2).copy()
    return out.reshape(batch, -1, queries, d), lse.reshape(batch, -1, queries)
