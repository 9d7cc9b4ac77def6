"""Small matrix products and copies, for the Numba kernels to call."""

import numba
import numpy as np

from lcx.kernels.cpu import Array, helper
from lcx.kernels.simd import LANES, filled, load, store

ROWS = 4  # of a product at a time: with AVX2, eight sums keep two multipliers busy


@numba.njit
def scratch(rows: int, columns: int, like: Array) -> Array:
    """Zeros, with room for `multiply` to overrun."""
    return np.zeros((-(-rows // LANES) * LANES, -(-columns // LANES) * LANES), like.dtype)


@helper
def multiply(a: Array, b: Array, out: Array, rows: int, inner: int, columns: int, add: bool) -> None:
    """out[:rows, :columns] = a[:rows, :inner] @ b[:inner, :columns], plus what `out` held if `add`.

    It overruns `rows` and `columns` up to the next multiple of ROWS and of LANES.
    """
    for column in range(0, columns, LANES):
        for block in range((rows + ROWS - 1) // ROWS):
            i = ROWS * block
            s0 = s1 = s2 = s3 = filled(out, 0)
            if add:
                s0, s1 = load(out, (i, column)), load(out, (i + 1, column))
                s2, s3 = load(out, (i + 2, column)), load(out, (i + 3, column))
            for j in range(inner):
                vector = load(b, (j, column))
                s0 += vector * a[np.uintp(i), j]
                s1 += vector * a[np.uintp(i + 1), j]
                s2 += vector * a[np.uintp(i + 2), j]
                s3 += vector * a[np.uintp(i + 3), j]
            store(out, (i, column), s0)
            store(out, (i + 1, column), s1)
            store(out, (i + 2, column), s2)
            store(out, (i + 3, column), s3)


@helper
def copy_rows(source: Array, first: int, count: int, target: Array, to: int) -> None:
    """target[to:to + count] = source[first:first + count], for a target at least as wide."""
    whole = source.shape[1] // LANES * LANES
    for i in range(count):
        for column in range(0, whole, LANES):
            store(target, (to + i, column), load(source, (first + i, column)))
        for column in range(whole, source.shape[1]):
            target[np.uintp(to + i), np.uintp(column)] = source[np.uintp(first + i), np.uintp(column)]


@helper
def transpose(source: Array, rows: int, columns: int, target: Array) -> None:
    for j in range(columns):
        for i in range(rows):
            target[j, i] = source[i, j]
