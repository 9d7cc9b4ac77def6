"""A chunk's forward pass: its surprises, its coefficients, its reads and the next state."""

from typing import Any, NamedTuple

import numba
import numpy as np

from lcx.kernels.columns import (
    accumulate,
    add_dots,
    add_multiple,
    add_product,
    add_scaled,
    flip,
    read_tokens,
    set_multiple,
    set_product,
    set_scaled,
    set_times,
    tables,
)
from lcx.kernels.cpu import Array, helper
from lcx.kernels.products import copy_rows, scratch
from lcx.kernels.simd import LANES, exp, load, store
from lcx.kernels.titans.state import TINY


class Sequences(NamedTuple):
    """The operator's inputs or their gradients, as tensors on their way to a kernel and as arrays inside it."""

    v: Any
    q: Any
    k: Any
    theta: Any
    log_eta: Any
    log_kept: Any


class Chunk(NamedTuple):
    """All that is worked out for a chunk of n tokens, or its gradients. Down to `scores`, each layer has a table.

    Row t + 1 of `in_S` and `in_M` says what S_t and M_t are made of: each token's X^T E, then W in column n, and the
    incoming S in column n + 1.
    """

    sizes: Array  # the widths of the MLP
    W: Array
    S: Array
    X: Array
    Z: Array  # a layer's output before SiLU
    slope: Array  # SiLU's derivative there
    E: Array
    passed: Array  # the error from the layer above, before the slope makes it E
    U: Array  # a layer's input when reading, and after the last layer what was read
    read_slope: Array
    scores: Array  # X^T U
    squares: Array  # the squared norms of each layer's X, and then of each E
    excess: Array  # before it is raised to 1
    in_S: Array
    in_M: Array
    in_reads: Array  # the transpose of in_M[1:]
    work: Array
    spare: Array  # with tokens as rows


@numba.njit
def allocate(chunk: int, depth: int, d: int, hidden: int, like: Array) -> Chunk:
    sizes = np.empty(depth + 1, np.int64)
    for layer in range(depth + 1):
        sizes[layer] = hidden if 0 < layer < depth else d
    widest = max(d, hidden)
    tallest = max(widest, chunk)
    return Chunk(
        sizes=sizes,
        W=tables(depth, widest, widest, like),
        S=tables(depth, widest, widest, like),
        X=tables(depth, widest, chunk, like),
        Z=tables(depth, widest, chunk, like),
        slope=tables(depth, widest, chunk, like),
        E=tables(depth, widest, chunk, like),
        passed=tables(depth, widest, chunk, like),
        U=tables(depth + 1, widest, chunk, like),
        read_slope=tables(depth, widest, chunk, like),
        scores=tables(depth, chunk, chunk, like),
        squares=scratch(2 * depth, chunk, like),
        excess=scratch(depth, chunk, like)[0],
        in_S=scratch(chunk + LANES, chunk + 2, like),
        in_M=scratch(chunk + LANES, chunk + 2, like),
        in_reads=scratch(chunk + 2, chunk, like),
        work=scratch(tallest, chunk, like),
        spare=scratch(chunk, tallest, like),
    )


@helper
def load_state(packed: Array, c: Chunk) -> None:
    first = 0
    for layer in range(len(c.W)):
        outputs = c.sizes[layer + 1]
        for i in range(c.sizes[layer]):
            for kind, matrices in enumerate((c.W, c.S)):
                copy_rows(packed[:, first : first + outputs], kind, 1, matrices[layer], i)
            first += outputs


@helper
def store_state(c: Chunk, packed: Array) -> None:
    first = 0
    for layer in range(len(c.W)):
        outputs = c.sizes[layer + 1]
        for i in range(c.sizes[layer]):
            for kind, matrices in enumerate((c.W, c.S)):
                copy_rows(matrices[layer, :, :outputs], i, 1, packed[:, first:], kind)
            first += outputs


@helper
def replay(c: Chunk, sequences: Sequences, b: int, head: int, first: int, n: int) -> None:
    """Fill in the chunk of n tokens from `first` on, given the state at its start."""
    read_tokens(sequences.k[b, :, head], first, n, c.X[0], c.spare)
    read_tokens(sequences.q[b, :, head], first, n, c.U[0], c.spare)
    read_tokens(sequences.v[b, :, head], first, n, c.work, c.spare)
    _surprise(c, c.work, n)

    c.in_S.fill(0)
    c.in_S[0, n + 1] = 1
    for t in range(n):
        c.in_S[t + 1, t] = -sequences.theta[b, first + t, head] / max(c.excess[t], 1)
    accumulate(c.in_S, sequences.log_eta[b, first:, head], n, n + 2)
    set_multiple(c.in_S, 1.0, c.in_M, n + 1, n + 2)
    c.in_M[0, n] = 1
    c.in_M[0, n + 1] = 0
    accumulate(c.in_M, sequences.log_kept[b, first:, head], n, n + 2)
    flip(c.in_M[1:], n, n + 2, c.in_reads)
    _read(c, n)


@helper
def advance(c: Chunk, n: int) -> None:
    """Replace the state by that after the chunk's last token."""
    in_M, in_S = c.in_M[n], c.in_S[n]
    for layer in range(len(c.W)):
        inputs, outputs = c.sizes[layer], c.sizes[layer + 1]
        W, S = c.W[layer], c.S[layer]
        set_multiple(W, in_M[n], W, inputs, outputs)
        add_multiple(S, in_M[n + 1], W, inputs, outputs)
        set_multiple(S, in_S[n + 1], S, inputs, outputs)
        flip(c.E[layer], outputs, n, c.spare)
        set_scaled(c.X[layer], in_M, c.work, inputs, n)
        add_product(c.work, c.spare, W, inputs, n, outputs)
        set_scaled(c.X[layer], in_S, c.work, inputs, n)
        add_product(c.work, c.spare, S, inputs, n, outputs)


@helper
def _surprise(c: Chunk, v: Array, n: int) -> None:
    """From the keys in X[0]: every layer's X and E, and each token's excess."""
    depth = len(c.W)
    last = depth - 1
    for layer in range(depth):
        set_product(c.W[layer].T, c.X[layer], c.Z[layer], c.sizes[layer + 1], c.sizes[layer], n)
        if layer < last:
            _silu(c.Z[layer], c.X[layer + 1], c.slope[layer], c.sizes[layer + 1], n)
    set_multiple(c.Z[last], 2.0, c.E[last], c.sizes[depth], n)
    add_multiple(v, -2.0, c.E[last], c.sizes[depth], n)
    for layer in range(last, 0, -1):
        set_product(c.W[layer], c.E[layer], c.passed[layer - 1], c.sizes[layer], c.sizes[layer + 1], n)
        set_times(c.passed[layer - 1], c.slope[layer - 1], c.E[layer - 1], c.sizes[layer], n)

    c.squares.fill(0)
    for layer in range(depth):
        add_dots(c.X[layer], c.X[layer], c.squares[layer], c.sizes[layer], n)
        add_dots(c.E[layer], c.E[layer], c.squares[depth + layer], c.sizes[layer + 1], n)
    for t in range(n):
        moved = 0.0
        for layer in range(depth):
            moved += c.squares[layer, t] * c.squares[depth + layer, t]
        c.excess[t] = moved / (c.squares[depth + last, t] + TINY)


@helper
def _read(c: Chunk, n: int) -> None:
    """From the queries in U[0], layer by layer."""
    depth = len(c.W)
    for layer in range(depth):
        inputs, outputs = c.sizes[layer], c.sizes[layer + 1]
        U, out = c.U[layer], c.U[layer + 1]
        set_product(c.W[layer].T, U, out, outputs, inputs, n)
        set_scaled(out, c.in_reads[n], out, outputs, n)
        set_product(c.S[layer].T, U, c.work, outputs, inputs, n)
        add_scaled(c.work, c.in_reads[n + 1], out, outputs, n)
        set_product(c.X[layer].T, U, c.scores[layer], n, inputs, n)
        set_times(c.scores[layer], c.in_reads, c.work, n, n)
        add_product(c.E[layer], c.work, out, outputs, n, n)
        if layer < depth - 1:
            _silu(out, out, c.read_slope[layer], outputs, n)


@helper
def _silu(source: Array, values: Array, slopes: Array, rows: int, columns: int) -> None:
    for j in range(0, columns, LANES):
        for i in range(rows):
            z = load(source, (i, j))
            gate = 1 / (1 + exp(0 - z))
            value = z * gate
            store(values, (i, j), value)
            store(slopes, (i, j), value + gate * (1 - value))
