"""Mamba-2's scan in Numba, in the symbols of the package's docstring. A job is one head of one batch row.

A chunk is as long as a SIMD vector, so a row of M is one vector. Names that end in T are transposes.
"""

import numpy as np
import torch
from torch import Tensor

from lcx.kernels import ssd
from lcx.kernels.cpu import Array, helper, kernel, launch, share
from lcx.kernels.products import copy_rows, multiply, scratch, transpose
from lcx.kernels.simd import LANES, filled, load, store, total

CHUNK = ssd.CHUNK["cpu"]


def forward(*tensors: Tensor) -> None:
    launch(_forward, *tensors)


def backward(
    x: Tensor,
    delta: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    D: Tensor,
    checkpoints: Tensor,
    dy: Tensor,
    dfinal: Tensor,
) -> list[Tensor]:
    (batch, length, heads, _), (groups, size) = x.shape, B.shape[2:]
    dx, ddelta, dstate = (torch.empty_like(like) for like in (x, delta, dfinal))
    (dA, dD), dBC = x.new_empty(2, batch, heads), x.new_empty(2, batch, heads, length, size)
    launch(_backward, x, delta, A, B, C, D, checkpoints, dy, dfinal, dx, ddelta, dA, *dBC, dD, dstate)
    dB, dC = (each.unflatten(1, (groups, -1)).sum(2).transpose(1, 2).contiguous() for each in dBC)
    return [dx, ddelta, dA.sum(0), dB, dC, dD.sum(0), dstate]


@kernel
def _forward(
    worker: int, workers: int, x: Array, delta: Array, A: Array, B: Array, C: Array, D: Array, state: Array,
    y: Array, final: Array, checkpoints: Array,
) -> None:  # fmt: skip
    batch, heads, chunks, size, d = checkpoints.shape
    h, u, out = scratch(size, d, x), scratch(CHUNK, d, x), scratch(CHUNK, d, x)
    Cs, BT = scratch(CHUNK, size, x), scratch(size, CHUNK, x)
    M, mixing, from_start = scratch(CHUNK, CHUNK, x), scratch(CHUNK, CHUNK, x), scratch(1, CHUNK, x)[0]
    for job in share(worker, workers, batch * heads):
        b, head = divmod(job, heads)
        group = head // (heads // B.shape[2])
        copy_rows(state[b, head], 0, size, h, 0)
        for chunk in range(chunks):
            first = chunk * CHUNK
            n, steps = min(CHUNK, x.shape[1] - first), delta[b, first:, head]
            copy_rows(h[:, :d], 0, size, checkpoints[b, head, chunk], 0)
            copy_rows(C[b, :, group], first, n, Cs, 0)
            transpose(B[b, first:, group], n, size, BT)
            copy_rows(x[b, :, head], first, n, u, 0)
            _scale_rows(u, steps, n)
            _decays(steps, A[head], n, M, from_start)

            multiply(Cs, h, out, n, size, d, False)
            _scale_rows(out, from_start, n)
            multiply(Cs, BT, mixing, n, size, n, False)
            _times(mixing, M, n, mixing)
            multiply(mixing, u, out, n, n, d, True)
            for t in range(n):
                for c in range(d):
                    y[b, first + t, head, c] = out[t, c] + D[head] * x[b, first + t, head, c]

            _scale_rows(u, M[n - 1], n)
            _scale(h, from_start[n - 1], size)
            multiply(BT, u, h, size, n, d, True)
        copy_rows(h[:, :d], 0, size, final[b, head], 0)


@kernel
def _backward(
    worker: int, workers: int, x: Array, delta: Array, A: Array, B: Array, C: Array, D: Array, checkpoints: Array,
    dy: Array, dfinal: Array, dx: Array, ddelta: Array, dA: Array, dB: Array, dC: Array, dD: Array, dstate: Array,
) -> None:  # fmt: skip
    batch, heads, chunks, size, d = checkpoints.shape
    h, dh, dys, du = scratch(size, d, x), scratch(size, d, x), scratch(CHUNK, d, x), scratch(CHUNK, d, x)
    xs, uT, dyT = scratch(CHUNK, d, x), scratch(d, CHUNK, x), scratch(d, CHUNK, x)
    BT, CT, dBT, dCT = (
        scratch(size, CHUNK, x),
        scratch(size, CHUNK, x),
        scratch(size, CHUNK, x),
        scratch(size, CHUNK, x),
    )
    M, CB, W, WT = (
        scratch(CHUNK, CHUNK, x),
        scratch(CHUNK, CHUNK, x),
        scratch(CHUNK, CHUNK, x),
        scratch(CHUNK, CHUNK, x),
    )
    from_start, past, future, spanned = scratch(4, CHUNK, x)[:4]
    for job in share(worker, workers, batch * heads):
        b, head = divmod(job, heads)
        group, drate, dskip = head // (heads // B.shape[2]), 0.0, 0.0
        copy_rows(dfinal[b, head], 0, size, dh, 0)
        for chunk in range(chunks - 1, -1, -1):
            first = chunk * CHUNK
            n, steps = min(CHUNK, x.shape[1] - first), delta[b, first:, head]
            copy_rows(checkpoints[b, head, chunk], 0, size, h, 0)
            copy_rows(x[b, :, head], first, n, xs, 0)
            copy_rows(dy[b, :, head], first, n, dys, 0)
            transpose(B[b, first:, group], n, size, BT)
            transpose(C[b, first:, group], n, size, CT)
            transpose(dys, n, d, dyT)
            for t in range(n):
                for c in range(d):
                    uT[c, t] = xs[t, c] * steps[t]
            _decays(steps, A[head], n, M, from_start)
            to_end = M[n - 1]

            multiply(h, dyT, dCT, size, d, n, False)
            _scale_columns(dCT, from_start, CT, size, past)
            multiply(dh, uT, dBT, size, d, n, False)
            _scale_columns(dBT, to_end, BT, size, future)
            multiply(dys, uT, W, n, d, n, False)
            _times(W, M, n, W)
            transpose(W, n, n, WT)
            multiply(BT, WT, dCT, size, n, n, True)
            multiply(CT, W, dBT, size, n, n, True)
            transpose(dBT, size, n, dB[b, head, first:])
            transpose(dCT, size, n, dC[b, head, first:])

            multiply(CT.T, BT, CB, n, size, n, False)
            _times(W, CB, n, W)
            _sum_over_spans(W, past, future, from_start[n - 1] * _inner(h, dh, 0, size), n, spanned)
            _times(CB, M, n, CB)
            multiply(BT.T, dh, du, n, size, d, False)
            _scale_rows(du, to_end, n)
            multiply(CB.T, dys, du, n, n, d, True)
            for t in range(n):
                ddelta[b, first + t, head] = spanned[t] * A[head] + _inner(du, xs, t, t + 1)
                drate += spanned[t] * steps[t]
                for c in range(d):
                    dx[b, first + t, head, c] = du[t, c] * steps[t] + dys[t, c] * D[head]
            dskip += _inner(dys, xs, 0, n)

            _scale_rows(dys, from_start, n)
            _scale(dh, from_start[n - 1], size)
            multiply(CT, dys, dh, size, n, d, True)
        copy_rows(dh[:, :d], 0, size, dstate[b, head], 0)
        dA[b, head], dD[b, head] = drate, dskip
        for buffer in (dh, du, dys):  # `_inner` reads spare columns, where a NaN would outlive its head
            buffer.fill(0)


@helper
def _decays(steps: Array, rate: float, n: int, M: Array, from_start: Array) -> None:
    """M and exp(g), as running products: they neither overflow nor lose digits to a difference of sums."""
    row, product = filled(M, 0), 1.0
    for t in range(n):
        decay = np.exp(steps[t] * rate)
        product *= decay
        from_start[t] = product
        store(M, (t, 0), row * decay)
        M[t, t] = 1
        row = load(M, (t, 0))


@helper
def _sum_over_spans(pairs: Array, past: Array, future: Array, throughout: float, n: int, spanned: Array) -> None:
    """The gradient of each step's delta A. Leaves in `pairs` the sums of its rows from each one down."""
    for t in range(n - 2, -1, -1):
        store(pairs, (t, 0), load(pairs, (t, 0)) + load(pairs, (t + 1, 0)))
        past[t] += past[t + 1]
    for r in range(n):
        spanned[r] = throughout + past[r]
        for i in range(r):
            spanned[r] += pairs[r, i] + future[i]


@helper
def _scale_columns(table: Array, factors: Array, other: Array, rows: int, products: Array) -> None:
    """Also gives each scaled column's dot product with the same column of `other`."""
    product = filled(table, 0)
    for i in range(rows):
        scaled = load(table, (i, 0)) * load(factors, (0,))
        store(table, (i, 0), scaled)
        product += scaled * load(other, (i, 0))
    store(products, (0,), product)


@helper
def _scale_rows(table: Array, factors: Array, rows: int) -> None:
    for i in range(rows):
        for column in range(0, table.shape[1], LANES):
            store(table, (i, column), load(table, (i, column)) * factors[i])


@helper
def _scale(table: Array, factor: float, rows: int) -> None:
    for i in range(rows):
        for column in range(0, table.shape[1], LANES):
            store(table, (i, column), load(table, (i, column)) * factor)


@helper
def _times(a: Array, b: Array, rows: int, out: Array) -> None:
    for i in range(rows):
        store(out, (i, 0), load(a, (i, 0)) * load(b, (i, 0)))


@helper
def _inner(a: Array, b: Array, first: int, last: int) -> float:
    product = filled(a, 0)
    for i in range(first, last):
        for column in range(0, a.shape[1], LANES):
            product += load(a, (i, column)) * load(b, (i, column))
    return total(product)
