"""Mamba-2's scan in Triton, in the symbols of the package's docstring.

One light kernel carries the state, or its gradient, from chunk to chunk. All chunks are then worked on at once. The
kernels loop over slices of the state and of the head, so their registers do not grow with either.
"""

from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

from lcx.kernels import gpu, ssd
from lcx.kernels.gpu import Strided, dot, load_tile, store_tile, strided
from lcx.kernels.gpu_chunks import by_head, decays, products, stacked

CHUNK = tl.constexpr(ssd.CHUNK["triton"])


class Steps(NamedTuple):
    """Triton specialises on every number in a tuple, so a kernel takes the first two apart and puts them back in."""

    length: int
    chunks: int
    delta: Tensor
    A: Tensor
    heads: int
    heads_in_group: int

    def apart(self) -> tuple[Any, ...]:
        return self.length, self.chunks, self[2:]


def forward(
    x: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor, state: Tensor,
    y: Tensor, final: Tensor, checkpoints: Tensor,
) -> None:  # fmt: skip
    steps = _steps(x, delta, A, B)
    _carry(steps, B, x, state, checkpoints, final, backward=False)
    arguments = *steps.apart(), *by_head(x, B, C, y), D, stacked(checkpoints)
    gpu.launch(chunk_outputs, checkpoints.shape[:3].numel(), x.device, *arguments, **_sizes(x, B), num_stages=1)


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
    steps = _steps(x, delta, A, B)
    dx, ddelta, dstate, dcheckpoints = (torch.empty_like(like) for like in (x, delta, dfinal, checkpoints))
    dBC, (dA, dD) = A.new_empty(2, *x.shape[:3], B.shape[3]), A.new_empty(2, *checkpoints.shape[:3])
    _carry(steps, C, dy, dfinal, dcheckpoints, dstate, backward=True)
    gpu.launch(
        chunk_gradients, dA.numel(), x.device, *steps.apart(), *by_head(x, B, C, dy, dx, *dBC), D,
        stacked(checkpoints), stacked(dcheckpoints), ddelta, dA, dD, **_sizes(x, B, widest=32), num_stages=1,
    )  # fmt: skip
    dB, dC = (each.unflatten(2, (B.shape[2], -1)).sum(3) for each in dBC)
    return [dx, ddelta, dA.sum((0, 2)), dB, dC, dD.sum((0, 2)), dstate]


def _steps(x: Tensor, delta: Tensor, A: Tensor, B: Tensor) -> Steps:
    _, length, heads, _ = x.shape
    return Steps(length, triton.cdiv(length, CHUNK.value), delta, A, heads, heads // B.shape[2])


def _sizes(x: Tensor, B: Tensor, widest: int = 64) -> dict[str, int]:
    """Slices are as wide as the registers allow, which is less in float32."""
    size, d, widest = B.shape[3], x.shape[3], widest if x.itemsize == 2 else 32
    return {"N": size, "P": d, "N_SLICE": min(gpu.padded(size), widest), "P_SLICE": min(gpu.padded(d), widest)}


def _carry(
    steps: Steps, left: Tensor, right: Tensor, first: Tensor, each: Tensor, last: Tensor, backward: bool
) -> None:
    sizes = _sizes(right, left)
    slices = triton.cdiv(sizes["N"], sizes["N_SLICE"]) * triton.cdiv(sizes["P"], sizes["P_SLICE"])
    arguments = *steps.apart(), *by_head(left, right), strided(first), stacked(each), strided(last), backward
    gpu.launch(carry, first.shape[:2].numel() * slices, first.device, *arguments, **sizes, num_stages=2)


@triton.jit(do_not_specialize=["length", "chunks"])
def carry(
    length: int, chunks: int, settings: tl.tuple,
    left: Strided, right: Strided, first: Strided, each: Strided, last: Strided, BACKWARD: tl.constexpr,
    N: tl.constexpr, P: tl.constexpr, N_SLICE: tl.constexpr, P_SLICE: tl.constexpr,
) -> None:  # fmt: skip
    """From B and x, the state that enters each chunk. BACKWARD, from C and dy, the gradient of the one that leaves."""
    steps = Steps(length, chunks, *settings)
    n_slices, p_slices = (N + N_SLICE - 1) // N_SLICE, (P + P_SLICE - 1) // P_SLICE
    n, p = tl.program_id(0) // p_slices % n_slices * N_SLICE, tl.program_id(0) % p_slices * P_SLICE
    job = (tl.program_id(0) // (n_slices * p_slices)).to(tl.int64)
    b, head = job // steps.heads, job % steps.heads
    h = load_tile(first, b, head, n, N, P, N_SLICE, P_SLICE, p)
    for done in range(steps.chunks):
        chunk = steps.chunks - 1 - done if BACKWARD else done
        store_tile(each, job, tl.cast(chunk, tl.int64), n, N, P, h, p)
        step, g, G = _load_steps(steps, b, head, chunk)
        lefts = load_tile(left, b, head // steps.heads_in_group, chunk * CHUNK, steps.length, N, CHUNK, N_SLICE, n)
        rights = load_tile(right, b, head, chunk * CHUNK, steps.length, P, CHUNK, P_SLICE, p)
        weight = tl.exp(g) if BACKWARD else tl.exp(G - g) * step
        h = dot(lefts.T, (rights * weight[:, None]).to(lefts.dtype), h * tl.exp(G))
    store_tile(last, b, head, n, N, P, h, p)


@triton.jit(do_not_specialize=["length", "chunks"])
def chunk_outputs(
    length: int, chunks: int, settings: tl.tuple,
    x: Strided, B: Strided, C: Strided, y: Strided, D: tl.tensor, states: Strided,
    N: tl.constexpr, P: tl.constexpr, N_SLICE: tl.constexpr, P_SLICE: tl.constexpr,
) -> None:  # fmt: skip
    steps = Steps(length, chunks, *settings)
    job, chunk, b, head, group = _place(steps)
    t = chunk * CHUNK
    step, g, _G = _load_steps(steps, b, head, chunk)
    mixing = products(C, B, b, group, t, length, CHUNK, N, N_SLICE) * decays(g) * step[None, :]
    for p in range(0, P, P_SLICE):
        out = tl.full([CHUNK, P_SLICE], 0, tl.float32)
        for n in range(0, N, N_SLICE):
            Cs = load_tile(C, b, group, t, length, N, CHUNK, N_SLICE, n)
            out = dot(Cs, load_tile(states, job, chunk, n, N, P, N_SLICE, P_SLICE, p).to(Cs.dtype), out)
        xs = load_tile(x, b, head, t, length, P, CHUNK, P_SLICE, p)
        out = dot(mixing.to(xs.dtype), xs, out * tl.exp(g)[:, None])
        store_tile(y, b, head, t, length, P, out + xs * tl.load(D + head), p)


@triton.jit(do_not_specialize=["length", "chunks"])
def chunk_gradients(
    length: int, chunks: int, settings: tl.tuple,
    x: Strided, B: Strided, C: Strided, dy: Strided, dx: Strided, dB: Strided, dC: Strided, D: tl.tensor,
    states: Strided, dstates: Strided, ddelta: tl.tensor, dA: tl.tensor, dD: tl.tensor,
    N: tl.constexpr, P: tl.constexpr, N_SLICE: tl.constexpr, P_SLICE: tl.constexpr,
) -> None:  # fmt: skip
    steps = Steps(length, chunks, *settings)
    job, chunk, b, head, group = _place(steps)
    t = chunk * CHUNK
    row = tl.arange(0, CHUNK)
    dtype: tl.constexpr = x.data.dtype.element_ty
    step, g, G = _load_steps(steps, b, head, chunk)
    from_start, to_end = tl.exp(g)[:, None], tl.exp(G - g)[:, None]
    dy_x = products(dy, x, b, head, t, length, CHUNK, P, P_SLICE)
    tl.store(dD + tl.program_id(0), tl.sum(tl.where(row[:, None] == row[None, :], dy_x, 0.0)))
    M, CB = decays(g), products(C, B, b, group, t, length, CHUNK, N, N_SLICE)
    W = dy_x * M * step[None, :]
    pairs = tl.where(row[:, None] > row[None, :], W * CB, 0.0)
    from_here_on = tl.sum(pairs, 1) - tl.sum(pairs, 0)  # summed over t >= r, this leaves the pairs that span r
    W, mixing = W.to(dtype), (CB * M).to(dtype)

    future, throughout = tl.full([CHUNK], 0, tl.float32), 0.0
    for n in range(0, N, N_SLICE):
        dBs, dCs = tl.full([CHUNK, N_SLICE], 0, tl.float32), tl.full([CHUNK, N_SLICE], 0, tl.float32)
        for p in range(0, P, P_SLICE):
            h = load_tile(states, job, chunk, n, N, P, N_SLICE, P_SLICE, p)
            dh = load_tile(dstates, job, chunk, n, N, P, N_SLICE, P_SLICE, p)
            throughout += tl.sum(h * dh)
            dCs = dot(load_tile(dy, b, head, t, length, P, CHUNK, P_SLICE, p), h.to(dtype).T, dCs)
            dBs = dot(load_tile(x, b, head, t, length, P, CHUNK, P_SLICE, p), dh.to(dtype).T, dBs)
        Bs = load_tile(B, b, group, t, length, N, CHUNK, N_SLICE, n)
        Cs = load_tile(C, b, group, t, length, N, CHUNK, N_SLICE, n)
        dBs, dCs = dBs * (to_end * step[:, None]), dCs * from_start
        future += tl.sum(dBs * Bs, 1)
        from_here_on += tl.sum(dCs * Cs, 1)
        store_tile(dC, b, head, t, length, N, dot(W, Bs, dCs), n)
        store_tile(dB, b, head, t, length, N, dot(W.T, Cs, dBs), n)
    is_later = row[None, :] >= row[:, None]
    spanned = tl.sum(tl.where(is_later, from_here_on[None, :], future[None, :]), 1) + tl.exp(G) * throughout
    tl.store(dA + tl.program_id(0), tl.sum(spanned * step))

    dstep = spanned * tl.load(steps.A + head)
    for p in range(0, P, P_SLICE):
        du = tl.full([CHUNK, P_SLICE], 0, tl.float32)
        for n in range(0, N, N_SLICE):
            dh = load_tile(dstates, job, chunk, n, N, P, N_SLICE, P_SLICE, p)
            du = dot(load_tile(B, b, group, t, length, N, CHUNK, N_SLICE, n), dh.to(dtype), du)
        dys = load_tile(dy, b, head, t, length, P, CHUNK, P_SLICE, p)
        du = dot(mixing.T, dys, du * to_end)
        dstep += tl.sum(du * load_tile(x, b, head, t, length, P, CHUNK, P_SLICE, p), 1)
        store_tile(dx, b, head, t, length, P, du * step[:, None] + dys * tl.load(D + head), p)
    tl.store(ddelta + (b * length + t + row) * steps.heads + head, dstep, t + row < length)


@triton.jit
def _place(steps: Steps) -> tuple[tl.tensor, ...]:
    job, chunk = (tl.program_id(0) // steps.chunks).to(tl.int64), (tl.program_id(0) % steps.chunks).to(tl.int64)
    return job, chunk, job // steps.heads, job % steps.heads, job % steps.heads // steps.heads_in_group


@triton.jit
def _load_steps(steps: Steps, b: tl.tensor, head: tl.tensor, chunk: tl.tensor) -> tuple[tl.tensor, ...]:
    """delta, g and G. Past the end, a step of zero leaves the state as it is."""
    row = tl.arange(0, CHUNK)
    t = chunk * CHUNK + row
    step = tl.load(steps.delta + (b * steps.length + t) * steps.heads + head, t < steps.length, other=0)
    g = tl.cumsum(step * tl.load(steps.A + head), 0)
    return step, g, tl.sum(tl.where(row == CHUNK - 1, g, 0.0))
