"""The gated delta rule in Triton, in the symbols of the package's docstring.

T and P are made for all chunks at once. A program then carries a slice of the state's columns through a head's chunks,
and writes y on its way. Backward, it carries dh and leaves u and dr, from which all chunks get their gradients at once.
"""

from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from lcx.kernels import delta, gpu
from lcx.kernels.gpu import Strided, dot, load_tile, store_tile, strided
from lcx.kernels.gpu_chunks import by_head, decays, products, stacked

CHUNK = tl.constexpr(delta.CHUNK["triton"])
DOUBLINGS = tl.constexpr(delta.CHUNK["triton"].bit_length() - 1)


class Gates(NamedTuple):
    """Triton specialises on every number in a tuple, so a kernel takes the first two apart and puts them back in."""

    length: int
    chunks: int
    log_decay: Tensor
    beta: Tensor
    heads: int

    def apart(self) -> tuple[Any, ...]:
        return self.length, self.chunks, self[2:]


def forward(
    v: Tensor, q: Tensor, k: Tensor, log_decay: Tensor, beta: Tensor, state: Tensor,
    y: Tensor, final: Tensor, checkpoints: Tensor,
) -> None:  # fmt: skip
    gates = _gates(log_decay, beta)
    sequences = by_head(v, q, k, *_matrices(gates, q, k), y)
    _carry(delta_forward, state, *gates.apart(), *sequences, strided(state), stacked(checkpoints), strided(final))


def backward(
    v: Tensor, q: Tensor, k: Tensor, log_decay: Tensor, beta: Tensor, checkpoints: Tensor, dy: Tensor, dfinal: Tensor
) -> list[Tensor]:
    gates = _gates(log_decay, beta)
    likes = v, q, k, log_decay, beta, dfinal, checkpoints, v, v
    dv, dq, dk, dlog_decay, dbeta, dstate, dcheckpoints, u, dr = (torch.empty_like(like) for like in likes)
    states = stacked(checkpoints), stacked(dcheckpoints)
    sequences = by_head(v, q, k, *_matrices(gates, q, k), dy, u, dr)
    _carry(delta_backward, dfinal, *gates.apart(), *sequences, *states, strided(dfinal), strided(dstate))
    size, d = dfinal.shape[2:]
    gpu.launch(
        delta_gradients, checkpoints.shape[:3].numel(), v.device, *gates.apart(),
        *by_head(v, q, k, dy, u, dr, dv, dq, dk), *states, dlog_decay, dbeta,
        K=size, V=d, K_SLICE=min(gpu.padded(size), 32), V_SLICE=min(gpu.padded(d), 32), num_stages=1,
    )  # fmt: skip
    return [dv, dq, dk, dlog_decay, dbeta, dstate]


def _gates(log_decay: Tensor, beta: Tensor) -> Gates:
    _, length, heads = beta.shape
    return Gates(length, triton.cdiv(length, CHUNK.value), log_decay, beta, heads)


def _matrices(gates: Gates, q: Tensor, k: Tensor) -> tuple[Tensor, Tensor]:
    """Each token's row of T and of P, [batch, length, heads, chunk]."""
    batch, length, heads, size = k.shape
    T, P = k.new_empty(2, batch, length, heads, CHUNK.value)
    gpu.launch(
        delta_matrices, batch * heads * gates.chunks, k.device, *gates.apart(), *by_head(q, k, T, P),
        K=size, K_SLICE=min(gpu.padded(size), 32), num_stages=1,
    )  # fmt: skip
    return T, P


def _carry(kernel: Any, state: Tensor, *arguments: Any) -> None:
    """A program holds all rows of its columns, so it takes fewer columns of a taller state."""
    batch, heads, size, d = state.shape
    rows = gpu.padded(size)
    columns = min(gpu.padded(d), 32 if rows <= 64 else 16)
    programs = batch * heads * triton.cdiv(d, columns)
    gpu.launch(kernel, programs, state.device, *arguments, K=size, V=d, K_ALL=rows, V_SLICE=columns, num_stages=1)


@triton.jit(do_not_specialize=["length", "chunks"])
def delta_matrices(
    length: int, chunks: int, settings: tl.tuple, q: Strided, k: Strided, T: Strided, P: Strided,
    K: tl.constexpr, K_SLICE: tl.constexpr,
) -> None:  # fmt: skip
    gates = Gates(length, chunks, *settings)
    _job, chunk, b, head = _chunk_of_program(gates)
    t = chunk * CHUNK
    beta, g, _G = _load_gates(gates, b, head, t)
    M = decays(g)
    store_tile(P, b, head, t, length, CHUNK, products(q, k, b, head, t, length, CHUNK, K, K_SLICE) * M)
    A = products(k, k, b, head, t, length, CHUNK, K, K_SLICE) * M * beta[:, None]

    # The inverses of the blocks on the diagonal give those of blocks twice as large, by two products.
    row, column = tl.arange(0, CHUNK)[:, None], tl.arange(0, CHUNK)[None, :]
    inverse = tl.where(row == column, 1.0, tl.where((row > column) & (row >> 1 == column >> 1), -A, 0.0))
    for level in range(1, DOUBLINGS):
        between = tl.where((row > column) & ((row ^ column) >> level == 1), A, 0.0)
        inverse -= dot(dot(inverse, between), inverse)
    store_tile(T, b, head, t, length, CHUNK, inverse)


@triton.jit(do_not_specialize=["length", "chunks"])
def delta_forward(
    length: int, chunks: int, settings: tl.tuple,
    v: Strided, q: Strided, k: Strided, T: Strided, P: Strided, y: Strided,
    first: Strided, states: Strided, last: Strided,
    K: tl.constexpr, V: tl.constexpr, K_ALL: tl.constexpr, V_SLICE: tl.constexpr,
) -> None:  # fmt: skip
    gates = Gates(length, chunks, *settings)
    job, b, head, left = _columns_of_program(gates, V, V_SLICE)
    dtype: tl.constexpr = v.data.dtype.element_ty
    h = load_tile(first, b, head, 0, K, V, K_ALL, V_SLICE, left)
    for chunk in range(chunks):
        t = chunk * CHUNK
        store_tile(states, job, tl.cast(chunk, tl.int64), 0, K, V, h, left)
        beta, g, G = _load_gates(gates, b, head, t)
        out = dot(load_tile(q, b, head, t, length, K, CHUNK, K_ALL), h.to(dtype)) * tl.exp(g)[:, None]
        ks = load_tile(k, b, head, t, length, K, CHUNK, K_ALL)
        vs = load_tile(v, b, head, t, length, V, CHUNK, V_SLICE, left)
        u = _corrections(load_tile(T, b, head, t, length, CHUNK, CHUNK, CHUNK), ks, vs, h, beta, g)
        h = dot(ks.T, (u * tl.exp(G - g)[:, None]).to(dtype), h * tl.exp(G))
        out = dot(load_tile(P, b, head, t, length, CHUNK, CHUNK, CHUNK), u.to(dtype), out)
        store_tile(y, b, head, t, length, V, out, left)
    store_tile(last, b, head, 0, K, V, h, left)


@triton.jit(do_not_specialize=["length", "chunks"])
def delta_backward(
    length: int, chunks: int, settings: tl.tuple,
    v: Strided, q: Strided, k: Strided, T: Strided, P: Strided, dy: Strided, u: Strided, dr: Strided,
    states: Strided, dstates: Strided, dlast: Strided, dfirst: Strided,
    K: tl.constexpr, V: tl.constexpr, K_ALL: tl.constexpr, V_SLICE: tl.constexpr,
) -> None:  # fmt: skip
    """Leaves each chunk's u and dr, and in `dstates` the gradient of the state that leaves it."""
    gates = Gates(length, chunks, *settings)
    job, b, head, left = _columns_of_program(gates, V, V_SLICE)
    dtype: tl.constexpr = v.data.dtype.element_ty
    dh = load_tile(dlast, b, head, 0, K, V, K_ALL, V_SLICE, left)
    for done in range(chunks):
        chunk = tl.cast(chunks - 1 - done, tl.int64)
        t = chunk * CHUNK
        store_tile(dstates, job, chunk, 0, K, V, dh, left)
        beta, g, G = _load_gates(gates, b, head, t)
        dys = load_tile(dy, b, head, t, length, V, CHUNK, V_SLICE, left)
        du = dot(load_tile(P, b, head, t, length, CHUNK, CHUNK, CHUNK).T, dys)
        ks = load_tile(k, b, head, t, length, K, CHUNK, K_ALL)
        du += dot(ks, dh.to(dtype)) * tl.exp(G - g)[:, None]
        inverse = load_tile(T, b, head, t, length, CHUNK, CHUNK, CHUNK)
        drs = dot(inverse.T, du.to(dtype))
        store_tile(dr, b, head, t, length, V, drs, left)

        h = load_tile(states, job, chunk, 0, K, V, K_ALL, V_SLICE, left)
        vs = load_tile(v, b, head, t, length, V, CHUNK, V_SLICE, left)
        store_tile(u, b, head, t, length, V, _corrections(inverse, ks, vs, h, beta, g), left)
        dh = dot(ks.T, (drs * -(beta * tl.exp(g))[:, None]).to(dtype), dh * tl.exp(G))
        dh = dot(load_tile(q, b, head, t, length, K, CHUNK, K_ALL).T, (dys * tl.exp(g)[:, None]).to(dtype), dh)
    store_tile(dfirst, b, head, 0, K, V, dh, left)


@triton.jit(do_not_specialize=["length", "chunks"])
def delta_gradients(
    length: int, chunks: int, settings: tl.tuple,
    v: Strided, q: Strided, k: Strided, dy: Strided, u: Strided, dr: Strided, dv: Strided, dq: Strided, dk: Strided,
    states: Strided, dstates: Strided, dlog_decay: tl.tensor, dbeta: tl.tensor,
    K: tl.constexpr, V: tl.constexpr, K_SLICE: tl.constexpr, V_SLICE: tl.constexpr,
) -> None:  # fmt: skip
    """The gradient of a token's log_decay is the sum of every term whose decay spans that token, as in Mamba-2."""
    gates = Gates(length, chunks, *settings)
    job, chunk, b, head = _chunk_of_program(gates)
    t = chunk * CHUNK
    row = tl.arange(0, CHUNK)
    is_below = row[:, None] > row[None, :]
    dtype: tl.constexpr = v.data.dtype.element_ty
    beta, g, G = _load_gates(gates, b, head, t)
    a, e = tl.exp(g)[:, None], tl.exp(G - g)[:, None]

    dkk = tl.where(is_below, -products(dr, u, b, head, t, length, CHUNK, V, V_SLICE) * decays(g), 0.0)
    pairs = dkk * products(k, k, b, head, t, length, CHUNK, K, K_SLICE)
    dbetas = tl.sum(pairs, 1)
    from_here_on = beta * dbetas - tl.sum(pairs * beta[:, None], 0)  # summed over t >= r, the pairs that span r remain
    dkk = (dkk * beta[:, None]).to(dtype)
    dqk = products(dy, u, b, head, t, length, CHUNK, V, V_SLICE) * decays(g)
    pairs = tl.where(is_below, dqk * products(q, k, b, head, t, length, CHUNK, K, K_SLICE), 0.0)
    from_here_on += tl.sum(pairs, 1) - tl.sum(pairs, 0)
    dqk = dqk.to(dtype)

    future, throughout = tl.full([CHUNK], 0, tl.float32), 0.0
    for top in range(0, K, K_SLICE):
        dqs = tl.full([CHUNK, K_SLICE], 0, tl.float32)
        by_error = tl.full([CHUNK, K_SLICE], 0, tl.float32)
        by_state = tl.full([CHUNK, K_SLICE], 0, tl.float32)
        for left in range(0, V, V_SLICE):
            h = load_tile(states, job, chunk, top, K, V, K_SLICE, V_SLICE, left)
            dh = load_tile(dstates, job, chunk, top, K, V, K_SLICE, V_SLICE, left)
            throughout += tl.sum(h * dh)
            dqs = dot(load_tile(dy, b, head, t, length, V, CHUNK, V_SLICE, left), h.to(dtype).T, dqs)
            by_error = dot(load_tile(dr, b, head, t, length, V, CHUNK, V_SLICE, left), h.to(dtype).T, by_error)
            by_state = dot(load_tile(u, b, head, t, length, V, CHUNK, V_SLICE, left), dh.to(dtype).T, by_state)
        qs = load_tile(q, b, head, t, length, K, CHUNK, K_SLICE, top)
        ks = load_tile(k, b, head, t, length, K, CHUNK, K_SLICE, top)
        dqs *= a
        by_error *= -a
        by_state *= e
        dbetas += tl.sum(by_error * ks, 1)
        by_error *= beta[:, None]
        from_here_on += tl.sum(dqs * qs + by_error * ks, 1)
        future += tl.sum(by_state * ks, 1)
        store_tile(dq, b, head, t, length, K, dot(dqk, ks, dqs), top)
        dks = dot(dkk, ks, dot(dqk.T, qs, by_error + by_state))
        store_tile(dk, b, head, t, length, K, dot(dkk.T, ks, dks), top)

    for left in range(0, V, V_SLICE):
        drs = load_tile(dr, b, head, t, length, V, CHUNK, V_SLICE, left).to(tl.float32)
        dbetas += tl.sum(drs * load_tile(v, b, head, t, length, V, CHUNK, V_SLICE, left), 1)
        store_tile(dv, b, head, t, length, V, drs * beta[:, None], left)
    spanned = tl.sum(tl.where(is_below, future[None, :], from_here_on[None, :]), 1) + tl.exp(G) * throughout
    tokens = (b * length + t + row) * gates.heads + head
    tl.store(dlog_decay + tokens, spanned, t + row < length)
    tl.store(dbeta + tokens, dbetas, t + row < length)


@triton.jit
def _corrections(T: tl.tensor, k: tl.tensor, v: tl.tensor, h: tl.tensor, beta: tl.tensor, g: tl.tensor) -> tl.tensor:
    r = beta[:, None] * (v - tl.exp(g)[:, None] * dot(k, h.to(k.dtype)))
    return dot(T, r.to(T.dtype))


@triton.jit
def _chunk_of_program(gates: Gates) -> tuple[tl.tensor, ...]:
    job, chunk = (tl.program_id(0) // gates.chunks).to(tl.int64), (tl.program_id(0) % gates.chunks).to(tl.int64)
    return job, chunk, job // gates.heads, job % gates.heads


@triton.jit
def _columns_of_program(gates: Gates, V: tl.constexpr, V_SLICE: tl.constexpr) -> tuple[tl.tensor, ...]:
    slices = (V + V_SLICE - 1) // V_SLICE
    job = (tl.program_id(0) // slices).to(tl.int64)
    return job, job // gates.heads, job % gates.heads, tl.program_id(0) % slices * V_SLICE


@triton.jit
def _load_gates(gates: Gates, b: tl.tensor, head: tl.tensor, first: tl.tensor) -> tuple[tl.tensor, ...]:
    """beta, the running sum g of log_decay, and its last value G. Past the end, zeros leave the state as it is."""
    row = tl.arange(0, CHUNK)
    is_inside = first + row < gates.length
    tokens = (b * gates.length + first + row) * gates.heads + head
    g = tl.cumsum(tl.load(gates.log_decay + tokens, is_inside, other=0), 0)
    return tl.load(gates.beta + tokens, is_inside, other=0), g, tl.sum(tl.where(row == CHUNK - 1, g, 0.0))
