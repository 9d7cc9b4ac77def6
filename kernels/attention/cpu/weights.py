"""Summaries of the attention map, from weights that are computed again tile by tile. A job is one query head."""

from lcx.kernels.attention.cpu import tile
from lcx.kernels.attention.cpu.plan import Plan
from lcx.kernels.cpu import Array, helper, kernel, share
from lcx.kernels.products import copy_rows, multiply, scratch
from lcx.kernels.simd import LANES, filled, highest, load, maximum, store, total


@kernel
def summarise(
    worker: int, workers: int, q: Array, k: Array, lse: Array, plan: Plan, largest: Array, sums: Array, maxima: Array
) -> None:
    """Fills `largest` and `sums` for each key, or `maxima` for each block: whichever is not empty."""
    (batch, heads, queries, d), size = q.shape, plan.tile
    lanes, keys, levels = scratch(d, size, q), scratch(size, d, q), scratch(1, size, q)[0]
    weights, gains = scratch(size, size, q), scratch(size, size, q)
    for job in share(worker, workers, batch * heads):
        b, h = divmod(job, heads)
        for row in range(plan.kinds.shape[2]):
            query = (plan.top + row) * size
            live = min(size, queries - query)
            if live < size:
                lanes.fill(0)  # spare lanes are summed here, so another head's NaN must not linger in them
            tile.take_queries(q[b, h], query, live, plan.scale, lanes)
            tile.take_lse(lse[b, h, query:], live, levels)
            for column, kind in enumerate(plan.kinds[b, h, row]):
                if kind:
                    key = column * size
                    count = min(size, k.shape[2] - key)
                    copy_rows(k[b, h // (heads // k.shape[1])], key, count, keys, 0)
                    multiply(keys, lanes, weights, count, d, live, False)
                    if tile.needs_rules(plan, kind):
                        tile.apply_rules(weights, gains, plan, kind, b, h, query, live, key, count)
                    tile.to_weights(weights, levels, live, count)
                    if maxima.size:
                        _pool_blocks(weights, query, live, key, count, plan.block_size, maxima[b, h])
                    else:
                        _pool_keys(weights, live, count, largest[b, h, key:], sums[b, h, key:])


@helper
def _pool_keys(weights: Array, live: int, count: int, largest: Array, sums: Array) -> None:
    for j in range(count):
        top = mass = filled(weights, 0)
        for i in range(0, live, LANES):
            top, mass = maximum(load(weights, (j, i)), top), mass + load(weights, (j, i))
        largest[j] = max(largest[j], highest(top))
        sums[j] += total(mass)


@helper
def _pool_blocks(weights: Array, query: int, live: int, key: int, count: int, size: int, maxima: Array) -> None:
    for block in range(key // size, (key + count - 1) // size + 1):
        start, stop = max(block * size - key, 0), min((block + 1) * size - key, count)
        for i in range(0, live, LANES):
            top = load(weights, (start, i))
            for j in range(start + 1, stop):
                top = maximum(load(weights, (j, i)), top)
            store(weights, (start, i), top)
        for i in range(live):
            row = (query + i) // size
            maxima[row, block] = max(maxima[row, block], weights[start, i])
