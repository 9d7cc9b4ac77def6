"""The gated delta rule in Numba, in the symbols of the package's docstring. A job is one head of one batch row.

Tokens are columns here, so every table but h is the transpose of its symbol, and a chunk's row is one SIMD vector.
"""

from typing import NamedTuple

import numba
import numpy as np
import torch
from torch import Tensor

from lcx.kernels import delta
from lcx.kernels.columns import (
    accumulate,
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
    tables,
    write_tokens,
)
from lcx.kernels.cpu import Array, helper, kernel, launch, share
from lcx.kernels.products import copy_rows, scratch
from lcx.kernels.simd import filled, load, store

CHUNK = delta.CHUNK["cpu"]


class Chunk(NamedTuple):
    """What both passes work out for a chunk of n tokens."""

    h: Array
    q: Array
    k: Array
    error: Array  # v - a k h
    u: Array
    decays: Array  # row t + 1 is what `accumulate` makes of token t: M[t], and then a[t] in column n
    M: Array  # with a as row n
    kk: Array
    qk: Array
    T: Array
    P: Array
    beta: Array
    work: Array
    spare: Array  # with tokens as rows


def forward(*tensors: Tensor) -> None:
    launch(_forward, *tensors)


def backward(*tensors: Tensor) -> list[Tensor]:
    gradients = [torch.empty_like(like) for like in (*tensors[:5], tensors[-1])]
    launch(_backward, *tensors, *gradients)
    return gradients


@kernel
def _forward(
    worker: int, workers: int, v: Array, q: Array, k: Array, log_decay: Array, beta: Array, state: Array,
    y: Array, final: Array, checkpoints: Array,
) -> None:  # fmt: skip
    batch, heads, chunks, size, d = checkpoints.shape
    c = _allocate(size, d, v)
    h, work, spare = c.h, c.work, c.spare
    for job in share(worker, workers, batch * heads):
        b, head = divmod(job, heads)
        copy_rows(state[b, head], 0, size, h, 0)
        for chunk in range(chunks):
            first = chunk * CHUNK
            copy_rows(h[:, :d], 0, size, checkpoints[b, head, chunk], 0)
            n = _solve(c, v, q, k, log_decay, beta, b, head, first)
            a, e = c.M[n], c.decays[n]

            set_product(h.T, c.q, work, d, size, n)
            set_scaled(work, a, work, d, n)
            add_product(c.u, c.P, work, d, n, n)
            write_tokens(work, y[b, :, head], first, n, spare)

            set_multiple(h, a[n - 1], h, size, d)
            set_scaled(c.k, e, work, size, n)
            flip(c.u, d, n, spare)
            add_product(work, spare, h, size, n, d)
        copy_rows(h[:, :d], 0, size, final[b, head], 0)


@kernel
def _backward(
    worker: int, workers: int, v: Array, q: Array, k: Array, log_decay: Array, beta: Array, checkpoints: Array,
    dy: Array, dfinal: Array, dv: Array, dq: Array, dk: Array, dlog_decay: Array, dbeta: Array, dstate: Array,
) -> None:  # fmt: skip
    batch, heads, chunks, size, d = checkpoints.shape
    c = _allocate(size, d, v)
    h, work, spare = c.h, c.work, c.spare
    dh = scratch(size, d, v)
    dys, du, dr, dqs, dks = tables(5, max(size, d), CHUNK, v)
    dP, dA = tables(2, CHUNK, CHUNK, v)
    dM, ddecays = tables(2, CHUNK + 1, CHUNK + 1, v)
    gates = scratch(3, CHUNK, v)
    de, dbetas, minus_a = gates[0], gates[1], gates[2]
    for job in share(worker, workers, batch * heads):
        b, head = divmod(job, heads)
        copy_rows(dfinal[b, head], 0, size, dh, 0)
        for chunk in range(chunks - 1, -1, -1):
            first = chunk * CHUNK
            copy_rows(checkpoints[b, head, chunk], 0, size, h, 0)
            n = _solve(c, v, q, k, log_decay, beta, b, head, first)
            a, e, da = c.M[n], c.decays[n], dM[n]
            gates.fill(0)
            dM.fill(0)
            store(minus_a, (0,), 0 - load(a, (0,)))

            # Through the next state.
            set_product(dh.T, c.k, du, d, size, n)
            set_scaled(du, e, du, d, n)
            set_product(dh, c.u, work, size, d, n)
            add_dots(c.k, work, de, size, n)
            set_scaled(work, e, dks, size, n)
            da[n - 1] = inner_product(h, dh, size, d, spare)
            set_multiple(dh, a[n - 1], dh, size, d)

            # Through y.
            read_tokens(dy[b, :, head], first, n, dys, spare)
            set_scaled(c.q, a, work, size, n)
            flip(dys, d, n, spare)
            add_product(work, spare, dh, size, n, d)
            set_product(h, dys, work, size, d, n)
            add_dots(c.q, work, da, size, n)
            set_scaled(work, a, dqs, size, n)
            flip(c.P, n, n, spare)
            add_product(dys, spare, du, d, n, n)
            set_product(c.u.T, dys, dP, n, d, n)
            set_times(dP, c.qk, dM, n, n)
            set_times(dP, c.M, dP, n, n)
            add_product(c.k, dP, dqs, size, n, n)
            flip(dP, n, n, spare)
            add_product(c.q, spare, dks, size, n, n)
            write_tokens(dqs, dq[b, :, head], first, n, spare)

            # Through A.
            flip(c.T, n, n, spare)
            set_product(du, spare, dr, d, n, n)
            set_product(c.u.T, dr, dA, n, d, n)
            set_multiple(dA, -1.0, dA, n, n)
            for t in range(n):
                dA[t, t] = 0
            set_times(dA, c.M, work, n, n)
            add_dots(work, c.kk, dbetas, n, n)
            set_scaled(dA, c.beta, dA, n, n)
            add_times(dA, c.kk, dM, n, n)
            set_times(dA, c.M, dA, n, n)
            flip(dA, n, n, spare)
            add_multiple(spare, 1.0, dA, n, n)
            add_product(c.k, dA, dks, size, n, n)

            # Through r.
            add_dots(dr, c.error, dbetas, d, n)
            set_scaled(dr, c.beta, dr, d, n)
            write_tokens(dr, dv[b, :, head], first, n, spare)
            set_scaled(c.k, minus_a, work, size, n)
            flip(dr, d, n, spare)
            add_product(work, spare, dh, size, n, d)
            set_product(h, dr, work, size, d, n)
            set_multiple(work, -1.0, work, size, n)
            add_dots(c.k, work, da, size, n)
            add_scaled(work, a, dks, size, n)
            write_tokens(dks, dk[b, :, head], first, n, spare)

            flip(dM, n + 1, n, ddecays[1:])
            for t in range(n):
                ddecays[n, t] += de[t]
                dbeta[b, first + t, head] = dbetas[t]
            accumulate_backward(c.decays, ddecays, log_decay[b, first:, head], dlog_decay[b, first:, head], n, n + 1)
        copy_rows(dh[:, :d], 0, size, dstate[b, head], 0)


@numba.njit
def _allocate(size: int, d: int, like: Array) -> Chunk:
    widest = max(size, d, CHUNK)
    q, k, error, u, work = tables(5, widest, CHUNK, like)
    decays, M = tables(2, CHUNK + 1, CHUNK + 1, like)
    kk, qk, T, P = tables(4, CHUNK, CHUNK, like)
    beta = np.zeros(CHUNK, like.dtype)
    return Chunk(
        scratch(size, d, like), q, k, error, u, decays, M, kk, qk, T, P, beta, work, scratch(CHUNK, widest, like)
    )


@helper
def _solve(c: Chunk, v: Array, q: Array, k: Array, log_decay: Array, beta: Array, b: int, head: int, first: int) -> int:
    """Fill in the chunk that starts at token `first`, from the state in `c.h`. Returns its number of tokens."""
    size, d = k.shape[3], v.shape[3]
    n = min(CHUNK, v.shape[1] - first)
    read_tokens(q[b, :, head], first, n, c.q, c.spare)
    read_tokens(k[b, :, head], first, n, c.k, c.spare)
    read_tokens(v[b, :, head], first, n, c.error, c.spare)
    c.decays.fill(0)
    c.decays[0, n] = 1
    for t in range(n):
        c.decays[t + 1, t] = 1
        c.beta[t] = beta[b, first + t, head]
    accumulate(c.decays, log_decay[b, first:, head], n, n + 1)
    flip(c.decays[1:], n, n + 1, c.M)

    set_product(c.k.T, c.q, c.qk, n, size, n)
    set_times(c.qk, c.M, c.P, n, n)
    set_product(c.k.T, c.k, c.kk, n, size, n)
    set_times(c.kk, c.M, c.work, n, n)
    set_scaled(c.work, c.beta, c.work, n, n)
    _invert(c.work, c.T, n)

    set_product(c.h.T, c.k, c.work, d, size, n)
    set_scaled(c.work, c.M[n], c.work, d, n)
    add_multiple(c.work, -1.0, c.error, d, n)
    set_scaled(c.error, c.beta, c.work, d, n)
    set_product(c.work, c.T, c.u, d, n, n)
    return n


@helper
def _invert(A: Array, T: Array, n: int) -> None:
    """T = (1 + A)^-1, by substitution. Only what lies above the diagonal of A is read."""
    for i in range(n - 1, -1, -1):
        row = filled(T, 0)
        for t in range(n - 1, i, -1):
            row -= load(T, (t, 0)) * A[i, t]
        store(T, (i, 0), row)
        T[i, i] = 1
