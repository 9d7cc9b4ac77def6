"""The steps that kernels take on one tile of logits, [keys, queries]. Spare lanes hold harmless leftovers."""

import numpy as np

from lcx.kernels.attention.cpu.plan import Plan
from lcx.kernels.attention.tiles import PARTIAL
from lcx.kernels.cpu import Array, helper
from lcx.kernels.products import multiply
from lcx.kernels.simd import LANES, distance, exp, filled, hide_outside, load, log, maximum, sqrt, store, tanh


@helper
def take_queries(rows: Array, first: int, live: int, scale: float, lanes: Array) -> None:
    """Scale `live` rows, and turn them into the columns of `lanes`."""
    factor = lanes.dtype.type(scale)
    for i in range(live):
        for c in range(rows.shape[1]):
            lanes[c, i] = rows[np.uintp(first + i), c] * factor


@helper
def needs_rules(plan: Plan, kind: int) -> bool:
    return kind == PARTIAL or has_gains(plan) or len(plan.slopes) > 0


@helper
def has_gains(plan: Plan) -> bool:
    """Whether `apply_rules` leaves in `gains` each logit's derivative by its scaled product, for the backward pass."""
    return plan.tau > 0 or plan.softcap > 0


@helper
def apply_rules(
    logits: Array, gains: Array, plan: Plan, kind: int, b: int, h: int, query: int, live: int, key: int, count: int
) -> None:
    """Turn the scaled products of `count` keys from `key` with `live` queries from `query` into masked logits."""
    positions, k_positions = plan.q_positions[b, query:], plan.k_positions[b, key:]
    if plan.softcap:
        cap(logits, gains, live, count, plan.softcap)
    if plan.tau:
        make_scale_invariant(logits, gains, positions, live, k_positions, count, plan.tau, plan.softcap > 0)
    if len(plan.slopes):
        add_alibi(logits, positions, live, k_positions, count, plan.slopes[h])
    if kind != PARTIAL:
        return
    for j in range(count):
        hide(logits, j, positions, live, plan.first[b, key + j], plan.last[b, key + j])
    if plan.k_segments.shape[1]:
        segments = plan.q_segments[b, query:]
        for j in range(count):
            segment = plan.k_segments[b, key + j]
            if segment >= 0:
                hide(logits, j, segments, live, segment, segment)
    if plan.fine_mask.size:
        for i in range(live):
            kept = plan.fine_mask[b, h, (query + i) // plan.block_size]
            for block in range(key // plan.block_size, (key + count - 1) // plan.block_size + 1):
                if not kept[block]:
                    start = block * plan.block_size - key
                    for j in range(max(start, 0), min(start + plan.block_size, count)):
                        logits[j, i] = -np.inf


@helper
def cap(logits: Array, gains: Array, live: int, count: int, softcap: float) -> None:
    for j in range(count):
        for i in range(0, live, LANES):
            squashed = tanh(load(logits, (j, i)) * (1 / softcap))
            store(gains, (j, i), 1 - squashed * squashed)
            store(logits, (j, i), squashed * softcap)


@helper
def make_scale_invariant(
    logits: Array, gains: Array, positions: Array, live: int, k_positions: Array, count: int, tau: float, capped: bool
) -> None:
    for j in range(count):
        for i in range(0, live, LANES):
            two_f = log(distance(logits, load(positions, (i,)), k_positions[j]) * (1 / tau) + 1) * 2
            gain = sqrt(two_f + 1)
            store(gains, (j, i), gain * load(gains, (j, i)) if capped else gain)
            store(logits, (j, i), load(logits, (j, i)) * gain - two_f)


@helper
def add_alibi(logits: Array, positions: Array, live: int, k_positions: Array, count: int, slopes: Array) -> None:
    for j in range(count):
        for i in range(0, live, LANES):
            fall = distance(logits, load(positions, (i,)), k_positions[j]) * load(slopes, (i,))
            store(logits, (j, i), load(logits, (j, i)) - fall)


@helper
def hide(logits: Array, j: int, marks: Array, live: int, first: int, last: int) -> None:
    """Hide key j from the queries whose mark is not between `first` and `last`."""
    for i in range(0, live, LANES):
        store(logits, (j, i), hide_outside(load(logits, (j, i)), load(marks, (i,)), first, last))


@helper
def start_softmax(softmax: Array, mixed: Array, d: int, live: int) -> None:
    """`softmax` holds each query's largest logit and sum of weights so far, and `mixed` its weighted values."""
    for i in range(0, live, LANES):
        store(softmax, (0, i), filled(softmax, np.finfo(softmax.dtype).min))
        store(softmax, (1, i), filled(softmax, 0))
        for c in range(d):
            store(mixed, (c, i), filled(mixed, 0))


@helper
def extend_softmax(softmax: Array, mixed: Array, d: int, live: int, logits: Array, values: Array, count: int) -> None:
    for i in range(0, live, LANES):
        before = largest = load(softmax, (0, i))
        for j in range(count):
            largest = maximum(load(logits, (j, i)), largest)
        fade = exp(before - largest)
        mass = load(softmax, (1, i)) * fade
        for j in range(count):
            weight = exp(load(logits, (j, i)) - largest)
            store(logits, (j, i), weight)
            mass += weight
        store(softmax, (0, i), largest)
        store(softmax, (1, i), mass)
        for c in range(d):
            store(mixed, (c, i), load(mixed, (c, i)) * fade)
    multiply(values.T, logits, mixed, d, count, live, True)


@helper
def finish_softmax(softmax: Array, mixed: Array, live: int, out: Array, lse: Array) -> None:
    for i in range(live):
        mass = softmax[1, i]
        lse[i] = softmax[0, i] + np.log(mass)
        portion = out.dtype.type(1) / mass if mass != 0 else mass
        for c in range(out.shape[1]):
            out[i, c] = mixed[c, i] * portion


@helper
def take_lse(lse: Array, live: int, lanes: Array) -> None:
    """With +inf for spare lanes and for queries that saw no key, to give them no weight."""
    for i in range(len(lanes)):
        lanes[i] = lse[i] if i < live and lse[i] != -np.inf else np.inf


@helper
def to_weights(logits: Array, lse: Array, live: int, count: int) -> None:
    for i in range(0, live, LANES):
        level = load(lse, (i,))
        for j in range(count):
            store(logits, (j, i), exp(load(logits, (j, i)) - level))
