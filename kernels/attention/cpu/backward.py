"""The backward pass, which computes each tile's weights again. A job is one key head and its query heads."""

from lcx.kernels.attention.cpu import tile
from lcx.kernels.attention.cpu.plan import Plan
from lcx.kernels.cpu import Array, helper, kernel, share
from lcx.kernels.products import copy_rows, multiply, scratch
from lcx.kernels.simd import LANES, filled, load, store


@kernel
def attend_backward(
    worker: int, workers: int, q: Array, k: Array, v: Array, out: Array, lse: Array, dout: Array, dlse: Array,
    plan: Plan, dq: Array, dk: Array, dv: Array,
) -> None:  # fmt: skip
    (batch, key_heads, length, d), size, group = k.shape, plan.tile, q.shape[1] // k.shape[1]
    jobs = share(worker, workers, batch * key_heads)
    if not len(jobs):
        return
    q_lanes, dout_lanes, dq_lanes = scratch(d, size, q), scratch(d, size, q), scratch(d, size, q)
    q_rows, dout_rows, keys, values = scratch(size, d, q), scratch(size, d, q), scratch(size, d, q), scratch(size, d, q)
    weights, dlogits, gains = scratch(size, size, q), scratch(size, size, q), scratch(size, size, q)
    levels, shifts = scratch(1, size, q)[0], scratch(1, size, q)[0]
    dk_head, dv_head = scratch(length, d, q), scratch(length, d, q)
    for job in jobs:
        b, kv = divmod(job, key_heads)
        for h in range(kv * group, (kv + 1) * group):
            for row in range(plan.kinds.shape[2]):
                query = (plan.top + row) * size
                live = min(size, q.shape[2] - query)
                copy_rows(q[b, h], query, live, q_rows, 0)
                copy_rows(dout[b, h], query, live, dout_rows, 0)
                tile.take_queries(q[b, h], query, live, plan.scale, q_lanes)
                tile.take_queries(dout[b, h], query, live, 1.0, dout_lanes)
                tile.take_queries(out[b, h], query, live, 1.0, dq_lanes)
                tile.take_lse(lse[b, h, query:], live, levels)
                _take_shifts(dlse[b, h, query:], dout_lanes, dq_lanes, d, live, shifts)
                for column, kind in enumerate(plan.kinds[b, h, row]):
                    if kind:
                        key = column * size
                        count = min(size, length - key)
                        copy_rows(k[b, kv], key, count, keys, 0)
                        copy_rows(v[b, kv], key, count, values, 0)
                        multiply(keys, q_lanes, weights, count, d, live, False)
                        if tile.needs_rules(plan, kind):
                            tile.apply_rules(weights, gains, plan, kind, b, h, query, live, key, count)
                        tile.to_weights(weights, levels, live, count)
                        multiply(weights, dout_rows, dv_head[key:], count, live, d, True)
                        multiply(values, dout_lanes, dlogits, count, d, live, False)
                        _through_softmax(dlogits, weights, shifts, gains, tile.has_gains(plan), plan.scale, live, count)
                        multiply(dlogits, q_rows, dk_head[key:], count, live, d, True)
                        multiply(keys.T, dlogits, dq_lanes, d, count, live, True)
                for i in range(live):
                    for c in range(d):
                        dq[b, h, query + i, c] = dq_lanes[c, i]
        _hand_over(dk_head, dk[b, kv], plan.top > 0)
        _hand_over(dv_head, dv[b, kv], plan.top > 0)


@helper
def _take_shifts(dlse: Array, dout: Array, out: Array, d: int, live: int, shifts: Array) -> None:
    """The term that the gradients of one query's logits share, dlse - dout . out. Leaves `out` at zero."""
    for i in range(live):
        shifts[i] = dlse[i]
    for i in range(0, live, LANES):
        shift = load(shifts, (i,))
        for c in range(d):
            shift -= load(dout, (c, i)) * load(out, (c, i))
            store(out, (c, i), filled(out, 0))
        store(shifts, (i,), shift)


@helper
def _through_softmax(
    gradients: Array, weights: Array, shifts: Array, gains: Array, gained: bool, scale: float, live: int, count: int
) -> None:
    """From the gradients of the weights to those of the products q . k."""
    for i in range(0, live, LANES):
        shift = load(shifts, (i,))
        for j in range(count):
            gradient = (load(gradients, (j, i)) + shift) * load(weights, (j, i)) * scale
            store(gradients, (j, i), gradient * load(gains, (j, i)) if gained else gradient)


@helper
def _hand_over(sums: Array, gradient: Array, add: bool) -> None:
    """Move `sums` into `gradient`, on top of the earlier strips' if `add`."""
    for j in range(len(gradient)):
        for c in range(gradient.shape[1]):
            gradient[j, c] = gradient[j, c] + sums[j, c] if add else sums[j, c]
    sums.fill(0)
