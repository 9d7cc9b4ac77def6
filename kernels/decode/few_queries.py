"""Steps on a tile of keys for queries too few to fill a vector. Its lanes take a head's channels instead.

Reading the cache takes as long as these steps, so each also prefetches the rows of `pool` from `ahead` on.
"""

import numpy as np

from lcx.kernels.cpu import Array, helper
from lcx.kernels.products import multiply
from lcx.kernels.simd import LANES, exp, filled, load, maximum, prefetch, store, total


@helper
def take_logits(queries: Array, live: int, keys: Array, count: int, logits: Array, pool: Array, ahead: int) -> None:
    """logits[j, i] = keys[j] . queries[i], for rows that are padded with zeros to whole vectors."""
    for j in range(count):
        _prefetch_row(pool, ahead + j)
        for i in range(live):
            products = filled(keys, 0)
            for vector in range(keys.shape[1] // LANES):
                products += load(keys, (j, vector * LANES)) * load(queries, (i, vector * LANES))
            logits[np.uintp(j), np.uintp(i)] = total(products)


@helper
def extend_softmax(
    softmax: Array, mixed: Array, d: int, live: int, logits: Array, values: Array, count: int, pool: Array, ahead: int
) -> None:
    """`tile.extend_softmax` for at most LANES queries, with `mixed` as [queries, d]."""
    before = largest = load(softmax, (0, 0))
    for j in range(count):
        largest = maximum(load(logits, (j, 0)), largest)
    fade = exp(before - largest)
    mass = load(softmax, (1, 0)) * fade
    for j in range(count):
        _prefetch_row(pool, ahead + j)
        weight = exp(load(logits, (j, 0)) - largest)
        store(logits, (j, 0), weight)
        mass += weight
    store(softmax, (0, 0), largest)
    store(softmax, (1, 0), mass)
    store(softmax, (3, 0), fade)  # a spare row, from which to read single lanes
    for i in range(live):
        for c in range(0, d, LANES):
            store(mixed, (i, c), load(mixed, (i, c)) * softmax[3, i])
    multiply(logits.T, values, mixed, live, count, d, True)


@helper
def _prefetch_row(pool: Array, row: int) -> None:
    for c in range(0, pool.shape[1], LANES):
        prefetch(pool, (row, c))
