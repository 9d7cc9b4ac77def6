"""A chunk's backward pass, which undoes `steps` from the end. `dc` holds the gradient of each table of `c`."""

from lcx.kernels.columns import (
    accumulate_backward,
    add_dots,
    add_multiple,
    add_product,
    add_scaled,
    add_times,
    flip,
    inner_product,
    read_tokens,
    set_multiple,
    set_product,
    set_scaled,
    set_times,
    write_tokens,
)
from lcx.kernels.cpu import Array, helper
from lcx.kernels.simd import LANES, exp, load, store
from lcx.kernels.titans.cpu.steps import Chunk, Sequences
from lcx.kernels.titans.state import TINY


@helper
def differentiate(
    c: Chunk, dc: Chunk, sequences: Sequences, dy: Array, dsequences: Sequences,
    b: int, head: int, first: int, n: int, advanced: bool,
) -> None:  # fmt: skip
    """Take the gradient in `dc` from the next state back to the chunk's own, and fill in its tokens' gradients."""
    depth = len(c.W)
    dc.X.fill(0)
    dc.E.fill(0)
    dc.in_S.fill(0)
    dc.in_reads.fill(0)
    dlast = dc.in_M[0]  # of the last row of in_M, through the next state
    dlast.fill(0)
    if advanced:
        _advance(c, dc, dlast, n)
    read_tokens(dy[b, :, head], first, n, dc.U[depth], c.spare)
    _read(c, dc, n)
    write_tokens(dc.U[0], dsequences.q[b, :, head], first, n, c.spare)

    flip(dc.in_reads, n + 2, n, dc.in_M[1:])
    add_multiple(dc.in_M, 1.0, dc.in_M[n:], 1, n + 2)
    dlog_kept, dlog_eta = dsequences.log_kept[b, first:, head], dsequences.log_eta[b, first:, head]
    accumulate_backward(c.in_M, dc.in_M, sequences.log_kept[b, first:, head], dlog_kept, n, n + 2)
    add_multiple(dc.in_M, 1.0, dc.in_S, n + 1, n + 2)
    accumulate_backward(c.in_S, dc.in_S, sequences.log_eta[b, first:, head], dlog_eta, n, n + 2)
    for t in range(n):
        dstep = -dc.in_S[t + 1, t] / max(c.excess[t], 1)
        dsequences.theta[b, first + t, head] = dstep
        dc.excess[t] = dstep * c.in_S[t + 1, t] if c.excess[t] >= 1 else 0

    _excess(c, dc, n)
    _surprise(c, dc, n)
    write_tokens(dc.X[0], dsequences.k[b, :, head], first, n, c.spare)
    set_multiple(dc.Z[depth - 1], -1.0, c.work, c.sizes[depth], n)
    write_tokens(c.work, dsequences.v[b, :, head], first, n, c.spare)


@helper
def _advance(c: Chunk, dc: Chunk, din_M: Array, n: int) -> None:
    in_M, in_S, din_S = c.in_M[n], c.in_S[n], dc.in_S[n]
    for layer in range(len(c.W)):
        inputs, outputs = c.sizes[layer], c.sizes[layer + 1]
        dW, dS = dc.W[layer], dc.S[layer]
        _writes(c, dc, layer, dW, in_M, din_M, n)
        _writes(c, dc, layer, dS, in_S, din_S, n)
        din_M[n] += inner_product(dW, c.W[layer], inputs, outputs, c.spare)
        din_M[n + 1] += inner_product(dW, c.S[layer], inputs, outputs, c.spare)
        din_S[n + 1] += inner_product(dS, c.S[layer], inputs, outputs, c.spare)
        set_multiple(dS, in_S[n + 1], dS, inputs, outputs)
        add_multiple(dW, in_M[n + 1], dS, inputs, outputs)
        set_multiple(dW, in_M[n], dW, inputs, outputs)


@helper
def _writes(c: Chunk, dc: Chunk, layer: int, dmatrix: Array, factors: Array, dfactors: Array, n: int) -> None:
    """Through the sum of factors * X^T E that a layer's weights or momenta have gained."""
    inputs, outputs = c.sizes[layer], c.sizes[layer + 1]
    set_product(dmatrix, c.E[layer], c.work, inputs, outputs, n)
    add_scaled(c.work, factors, dc.X[layer], inputs, n)
    sums = c.spare[0]  # `dfactors` has other terms where the columns overrun
    sums.fill(0)
    add_dots(c.work, c.X[layer], sums, inputs, n)
    for t in range(n):
        dfactors[t] += sums[t]
    set_product(dmatrix.T, c.X[layer], c.work, outputs, inputs, n)
    add_scaled(c.work, factors, dc.E[layer], outputs, n)


@helper
def _read(c: Chunk, dc: Chunk, n: int) -> None:
    for layer in range(len(c.W) - 1, -1, -1):
        inputs, outputs = c.sizes[layer], c.sizes[layer + 1]
        U, dU, dout, dscores = c.U[layer], dc.U[layer], dc.U[layer + 1], dc.scores[layer]
        set_product(c.E[layer].T, dout, dscores, n, outputs, n)
        add_times(dscores, c.scores[layer], dc.in_reads, n, n)
        set_times(dscores, c.in_reads, dscores, n, n)
        set_product(c.X[layer], dscores, dU, inputs, n, n)
        flip(dscores, n, n, c.spare)
        add_product(U, c.spare, dc.X[layer], inputs, n, n)
        set_times(c.scores[layer], c.in_reads, c.work, n, n)
        flip(c.work, n, n, c.spare)
        add_product(dout, c.spare, dc.E[layer], outputs, n, n)

        flip(dout, outputs, n, c.spare)
        for row, matrix, dmatrix in ((n, c.W[layer], dc.W[layer]), (n + 1, c.S[layer], dc.S[layer])):
            set_product(matrix, dout, c.work, inputs, outputs, n)
            add_dots(c.work, U, dc.in_reads[row], inputs, n)
            add_scaled(c.work, c.in_reads[row], dU, inputs, n)
            set_scaled(U, c.in_reads[row], c.work, inputs, n)
            add_product(c.work, c.spare, dmatrix, inputs, n, outputs)
        if layer:
            set_times(dU, c.read_slope[layer - 1], dU, inputs, n)


@helper
def _excess(c: Chunk, dc: Chunk, n: int) -> None:
    depth = len(c.W)
    last = 2 * depth - 1
    for t in range(n):
        twice_dmoved = 2 * dc.excess[t] / (c.squares[last, t] + TINY)
        for layer in range(depth):
            dc.squares[layer, t] = twice_dmoved * c.squares[depth + layer, t]
            dc.squares[depth + layer, t] = twice_dmoved * c.squares[layer, t]
        dc.squares[last, t] -= twice_dmoved * c.excess[t]
    for layer in range(depth):
        add_scaled(c.X[layer], dc.squares[layer], dc.X[layer], c.sizes[layer], n)
        add_scaled(c.E[layer], dc.squares[depth + layer], dc.E[layer], c.sizes[layer + 1], n)


@helper
def _surprise(c: Chunk, dc: Chunk, n: int) -> None:
    """Up through the errors, and then down through the MLP."""
    depth = len(c.W)
    for layer in range(1, depth):
        inputs, outputs = c.sizes[layer], c.sizes[layer + 1]
        dE, dZ, dpassed = dc.E[layer - 1], dc.Z[layer - 1], dc.passed[layer - 1]
        set_times(dE, c.passed[layer - 1], dZ, inputs, n)
        _times_second_derivative(c.Z[layer - 1], dZ, inputs, n)
        set_times(dE, c.slope[layer - 1], dpassed, inputs, n)
        add_product(c.W[layer].T, dpassed, dc.E[layer], outputs, inputs, n)
        flip(c.E[layer], outputs, n, c.spare)
        add_product(dpassed, c.spare, dc.W[layer], inputs, n, outputs)
    set_multiple(dc.E[depth - 1], 2.0, dc.Z[depth - 1], c.sizes[depth], n)
    for layer in range(depth - 1, -1, -1):
        inputs, outputs = c.sizes[layer], c.sizes[layer + 1]
        flip(dc.Z[layer], outputs, n, c.spare)
        add_product(c.X[layer], c.spare, dc.W[layer], inputs, n, outputs)
        add_product(c.W[layer], dc.Z[layer], dc.X[layer], inputs, outputs, n)
        if layer:
            add_times(dc.X[layer], c.slope[layer - 1], dc.Z[layer - 1], inputs, n)


@helper
def _times_second_derivative(Z: Array, table: Array, rows: int, columns: int) -> None:
    """Of SiLU, at Z."""
    for j in range(0, columns, LANES):
        for i in range(rows):
            z = load(Z, (i, j))
            gate = 1 / (1 + exp(0 - z))
            store(table, (i, j), load(table, (i, j)) * gate * (1 - gate) * (2 + z * (1 - 2 * gate)))
