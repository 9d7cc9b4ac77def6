"""Small matrix products and copies, for the Numba kernels to call."""

from typing import Any

import numba
import numpy as np

from lcx.kernels.cpu import Array, helper
from lcx.kernels.simd import HAS_AVX_512, LANES, WIDE_LANES, filled, load, load_like, store, wide_zeros, widened

CACHE_LINE = 64  # bytes
ROWS = 4  # of a product at a time: with AVX2, eight sums keep two multipliers busy


@numba.njit
def scratch(rows: int, columns: int, like: Array) -> Array:
    """Zeros, with room for `multiply` to overrun. They start at a cache line, or each load might straddle two."""
    rows = -(-rows // LANES) * LANES
    columns = -(-columns // LANES) * LANES
    cells = np.zeros(rows * columns + LANES, like.dtype)
    first = -np.intp(cells.ctypes.data) % CACHE_LINE // cells.itemsize
    return cells[first : first + rows * columns].reshape(rows, columns)


@helper
def multiply(a: Array, b: Array, out: Array, rows: int, inner: int, columns: int, add: bool) -> None:
    """out[:rows, :columns] = a[:rows, :inner] @ b[:inner, :columns], plus what `out` held if `add`.

    It overruns `rows` and `columns` up to the next multiple of ROWS and of LANES.
    """
    done = 0
    if HAS_AVX_512:  # where four sums of one register each would leave the multipliers waiting half of the time
        done = (columns + LANES - 1) // WIDE_LANES * WIDE_LANES
        for column in range(0, done, WIDE_LANES):
            _multiply_columns(a, b, out, rows, inner, column, add, wide_zeros(out))
    for column in range(done, columns, LANES):
        _multiply_columns(a, b, out, rows, inner, column, add, filled(out, 0))


@helper
def _multiply_columns(a: Array, b: Array, out: Array, rows: int, inner: int, column: int, add: bool, zero: Any) -> None:
    """`multiply` for as many columns from `column` on as the vector `zero` has lanes."""
    for block in range((rows + ROWS - 1) // ROWS):
        i = ROWS * block
        s0 = s1 = s2 = s3 = zero
        if add:
            s0, s1 = load_like(zero, out, (i, column)), load_like(zero, out, (i + 1, column))
            s2, s3 = load_like(zero, out, (i + 2, column)), load_like(zero, out, (i + 3, column))
        for j in range(inner):
            vector = load_like(zero, b, (j, column))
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
    """target[to:to + count] = source[first:first + count], for a target at least as wide. bfloat16 is widened."""
    whole = source.shape[1] // LANES * LANES
    for i in range(count):
        for column in range(0, whole, LANES):
            store(target, (to + i, column), widened(load(source, (first + i, column))))
        for column in range(whole, source.shape[1]):
            target[np.uintp(to + i), np.uintp(column)] = widened(source[np.uintp(first + i), np.uintp(column)])


@helper
def transpose(source: Array, rows: int, columns: int, target: Array) -> None:
    for j in range(columns):
        for i in range(rows):
            target[j, i] = source[i, j]
