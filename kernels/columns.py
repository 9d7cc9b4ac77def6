"""Tables with a column for each token of a chunk, for the Numba kernels of the delta rule and of Titans.

With the tokens in a vector's lanes, a gate is one vector, a sum over features needs no shuffle, and a narrow head
wastes nothing. The tables come from `scratch`, since each function overruns `columns` up to a multiple of LANES. What
lies there may be anything, even NaN, and never reaches a cell inside.
"""

import numba
import numpy as np

from lcx.kernels.cpu import Array, helper, never_inline
from lcx.kernels.products import copy_rows, multiply, scratch
from lcx.kernels.simd import HAS_AVX_512, LANES, filled, load, store, total, transpose_tile


@numba.njit
def tables(count: int, rows: int, columns: int, like: Array) -> Array:
    """`count` tables, each as `scratch` makes it."""
    rows = -(-rows // LANES) * LANES
    cells = scratch(count * rows, columns, like)
    return cells.reshape(count, rows, cells.shape[1])


@helper
def flip(source: Array, rows: int, columns: int, target: Array) -> None:
    """target = source[:rows, :columns].T. It overruns `rows` too."""
    never_inline()
    for i in range(0, rows, LANES):
        for j in range(0, columns, LANES):
            transpose_tile(source, i, j, target)


@helper
def read_tokens(sequence: Array, first: int, n: int, target: Array, spare: Array) -> None:
    """target = sequence[first:first + n].T, for a sequence [length, features] with dense rows."""
    never_inline()
    copy_rows(sequence, first, n, spare, 0)
    flip(spare, n, sequence.shape[1], target)


@helper
def write_tokens(source: Array, sequence: Array, first: int, n: int, spare: Array) -> None:
    """The inverse of `read_tokens`."""
    never_inline()
    flip(source, sequence.shape[1], n, spare)
    copy_rows(spare[:, : sequence.shape[1]], 0, n, sequence, first)


@helper
def set_product(a: Array, b: Array, out: Array, rows: int, inner: int, columns: int) -> None:
    """out = a @ b, where `a` may be a transposed view."""
    never_inline()
    for j in range(0, columns, LANES):
        for i in range((rows + 7) // 8 * 8):  # or the rows that it overruns would add up
            store(out, (i, j), filled(out, 0))
    add_product(a, b, out, rows, inner, columns)


@helper
def add_product(a: Array, b: Array, out: Array, rows: int, inner: int, columns: int) -> None:
    """out += a @ b."""
    never_inline()
    if not HAS_AVX_512:
        multiply(a, b, out, rows, inner, columns, True)
        return
    for j in range(0, columns, LANES):  # most tables are one register wide, so eight rows keep the multipliers busy
        for i in range(0, rows, 8):
            s0, s1, s2, s3 = load(out, (i, j)), load(out, (i + 1, j)), load(out, (i + 2, j)), load(out, (i + 3, j))
            s4, s5, s6, s7 = load(out, (i + 4, j)), load(out, (i + 5, j)), load(out, (i + 6, j)), load(out, (i + 7, j))
            block = a[i:]
            for k in range(inner):
                vector = load(b, (k, j))
                s0 += vector * block[0, k]
                s1 += vector * block[1, k]
                s2 += vector * block[2, k]
                s3 += vector * block[3, k]
                s4 += vector * block[4, k]
                s5 += vector * block[5, k]
                s6 += vector * block[6, k]
                s7 += vector * block[7, k]
            for row, sums in enumerate((s0, s1, s2, s3, s4, s5, s6, s7)):
                store(out, (i + row, j), sums)


@helper
def set_scaled(table: Array, factors: Array, out: Array, rows: int, columns: int) -> None:
    """out = table * factors, with a factor for each column."""
    never_inline()
    for j in range(0, columns, LANES):
        factor = load(factors, (j,))
        for i in range(rows):
            store(out, (i, j), load(table, (i, j)) * factor)


@helper
def add_scaled(table: Array, factors: Array, out: Array, rows: int, columns: int) -> None:
    """out += table * factors, with a factor for each column."""
    never_inline()
    for j in range(0, columns, LANES):
        factor = load(factors, (j,))
        for i in range(rows):
            store(out, (i, j), load(out, (i, j)) + load(table, (i, j)) * factor)


@helper
def set_times(a: Array, b: Array, out: Array, rows: int, columns: int) -> None:
    """out = a * b."""
    never_inline()
    for j in range(0, columns, LANES):
        for i in range(rows):
            store(out, (i, j), load(a, (i, j)) * load(b, (i, j)))


@helper
def add_times(a: Array, b: Array, out: Array, rows: int, columns: int) -> None:
    """out += a * b."""
    never_inline()
    for j in range(0, columns, LANES):
        for i in range(rows):
            store(out, (i, j), load(out, (i, j)) + load(a, (i, j)) * load(b, (i, j)))


@helper
def set_multiple(table: Array, factor: float, out: Array, rows: int, columns: int) -> None:
    """out = factor * table."""
    never_inline()
    for j in range(0, columns, LANES):
        for i in range(rows):
            store(out, (i, j), load(table, (i, j)) * factor)


@helper
def add_multiple(table: Array, factor: float, out: Array, rows: int, columns: int) -> None:
    """out += factor * table."""
    never_inline()
    for j in range(0, columns, LANES):
        for i in range(rows):
            store(out, (i, j), load(out, (i, j)) + load(table, (i, j)) * factor)


@helper
def add_dots(a: Array, b: Array, sums: Array, rows: int, columns: int) -> None:
    """sums += (a * b).sum(0), the dot products of their columns."""
    never_inline()
    for j in range(0, columns, LANES):
        product = load(sums, (j,))
        for i in range(rows):
            product += load(a, (i, j)) * load(b, (i, j))
        store(sums, (j,), product)


@helper
def inner_product(a: Array, b: Array, rows: int, columns: int, spare: Array) -> float:
    """(a * b).sum()."""
    never_inline()
    sums = spare[0]
    sums.fill(0)
    add_dots(a, b, sums, rows, columns)
    product = 0.0
    for j in range(columns):
        product += sums[j]
    return product


@helper
def accumulate(table: Array, logs: Array, n: int, columns: int) -> None:
    """table[t + 1] += exp(logs[t]) * table[t] for each of n tokens in turn. Running products lose no digits."""
    never_inline()
    for t in range(n):
        gate = np.exp(logs[t])
        for j in range(0, columns, LANES):
            store(table, (t + 1, j), load(table, (t + 1, j)) + load(table, (t, j)) * gate)


@helper
def accumulate_backward(table: Array, dtable: Array, logs: Array, dlogs: Array, n: int, columns: int) -> None:
    """Turn the gradient of `accumulate`'s result into that of its input, and fill in `dlogs`.

    Past `columns`, both tables must hold zeros.
    """
    never_inline()
    for t in range(n - 1, -1, -1):
        gate = np.exp(logs[t])
        product = filled(table, 0)
        for j in range(0, columns, LANES):
            carried = load(dtable, (t + 1, j)) * gate
            product += carried * load(table, (t, j))
            store(dtable, (t, j), load(dtable, (t, j)) + carried)
        dlogs[t] = total(product)
