"""The selective scan, fused and multi-threaded in Numba.

A thread takes one batch row and one tile of channels, and SIMD runs across the tile. Nothing of size
[batch, length, width, state] is stored: the forward pass saves the state at each chunk's start, and the backward pass
replays one chunk at a time. No sum crosses threads, so results do not depend on the thread count.
"""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from lcx.kernels.simd import LANES, exp, filled, launch, load, parallel_kernel, serial_kernel, store, total

CHUNK = 16

Array = np.ndarray


def selective_scan(x: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor) -> Tensor:
    width = x.shape[-1]
    if spare := -width % LANES:
        x, delta = (torch.nn.functional.pad(tensor, (0, spare)) for tensor in (x, delta))
        A = torch.nn.functional.pad(A, (0, 0, 0, spare))
    tiled_A = A.unflatten(0, (-1, LANES)).mT  # [tiles, state, LANES]
    y, _ = _forward(*(tensor.contiguous() for tensor in (x, delta, tiled_A, B, C)))
    return y[..., :width] if spare else y


def _forward_outputs(x: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor) -> tuple[Tensor, Tensor]:
    batch, length, _ = x.shape
    tiles, state, _ = A.shape
    return x.new_empty(x.shape), x.new_empty(batch, tiles, (length + CHUNK - 1) // CHUNK, state, LANES)


@torch.library.custom_op("lcx::scan_cpu", mutates_args=(), device_types="cpu")
def _forward(x: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor) -> tuple[Tensor, Tensor]:
    y, starts = _forward_outputs(x, delta, A, B, C)
    launch(_forward_kernel, x, delta, A, B, C, y, starts)
    return y, starts


@torch.library.custom_op("lcx::scan_cpu_backward", mutates_args=(), device_types="cpu")
def _backward(x: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, starts: Tensor, dy: Tensor) -> list[Tensor]:
    dx, ddelta = torch.empty_like(x), torch.empty_like(x)
    dA = x.new_zeros(len(x), *A.shape)
    dB, dC = x.new_empty(2, len(A), *B.shape)
    launch(_backward_kernel, x, delta, A, B, C, starts, dy.contiguous(), dx, ddelta, dA, dB, dC)
    return [dx, ddelta, dA.sum(0), dB.sum(0), dC.sum(0)]


def _save(ctx: Any, inputs: tuple[Tensor, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(*inputs, output[1])
    ctx.mark_non_differentiable(output[1])


_forward.register_fake(_forward_outputs)
_backward.register_fake(lambda *arguments: [torch.empty_like(tensor) for tensor in arguments[:5]])
_forward.register_autograd(lambda ctx, dy, _: tuple(_backward(*ctx.saved_tensors, dy)), setup_context=_save)


@parallel_kernel
def _forward_kernel(x: Array, delta: Array, A: Array, B: Array, C: Array, y: Array, starts: Array) -> None:
    tiles = len(A)
    for job in prange(len(x) * tiles):
        b, tile = job // tiles, job % tiles
        _forward_tile(tile * LANES, x[b], delta[b], A[tile], B[b], C[b], y[b], starts[b, tile])


@serial_kernel
def _forward_tile(e: int, x: Array, delta: Array, A: Array, B: Array, C: Array, y: Array, starts: Array) -> None:
    h = np.zeros_like(A)
    for t in range(len(x)):
        if t % CHUNK == 0:
            for n in range(len(A)):
                store(starts, (t // CHUNK, n, 0), load(h, (n, 0)))
        step = load(delta, (t, e))
        drive = step * load(x, (t, e))
        output = filled(x, 0)
        for n in range(len(A)):
            state = exp(step * load(A, (n, 0))) * load(h, (n, 0)) + drive * B[t, n]
            store(h, (n, 0), state)
            output += state * C[t, n]
        store(y, (t, e), output)


@parallel_kernel
def _backward_kernel(
    x: Array, delta: Array, A: Array, B: Array, C: Array, starts: Array,
    dy: Array, dx: Array, ddelta: Array, dA: Array, dB: Array, dC: Array,
) -> None:  # fmt: skip
    tiles = len(A)
    for job in prange(len(x) * tiles):
        b, tile = job // tiles, job % tiles
        _backward_tile(
            tile * LANES, x[b], delta[b], A[tile], B[b], C[b], starts[b, tile],
            dy[b], dx[b], ddelta[b], dA[b, tile], dB[tile, b], dC[tile, b],
        )  # fmt: skip


@serial_kernel
def _backward_tile(
    e: int, x: Array, delta: Array, A: Array, B: Array, C: Array, starts: Array,
    dy: Array, dx: Array, ddelta: Array, dA: Array, dB: Array, dC: Array,
) -> None:  # fmt: skip
    h = np.empty((CHUNK + 1, len(A), LANES), A.dtype)  # h[i] enters step i of the chunk
    decays = np.empty_like(h)
    dh = np.zeros_like(A)  # what later steps send back to the current state
    for chunk in range(len(starts) - 1, -1, -1):
        first = chunk * CHUNK
        steps = min(CHUNK, len(x) - first)
        for n in range(len(A)):
            store(h, (0, n, 0), load(starts, (chunk, n, 0)))
        for i in range(steps):
            step = load(delta, (first + i, e))
            drive = step * load(x, (first + i, e))
            for n in range(len(A)):
                decay = exp(step * load(A, (n, 0)))
                store(decays, (i, n, 0), decay)
                store(h, (i + 1, n, 0), decay * load(h, (i, n, 0)) + drive * B[first + i, n])
        for i in range(steps - 1, -1, -1):
            t = first + i
            step, value, doutput = load(delta, (t, e)), load(x, (t, e)), load(dy, (t, e))
            dstep = ddrive = filled(x, 0)
            for n in range(len(A)):
                dstate = load(dh, (n, 0)) + doutput * C[t, n]
                dC[t, n] = total(doutput * load(h, (i + 1, n, 0)))
                dB[t, n] = total(dstate * (step * value))
                ddrive += dstate * B[t, n]
                dprevious = dstate * load(decays, (i, n, 0))
                store(dh, (n, 0), dprevious)
                dlog_decay = dprevious * load(h, (i, n, 0))
                dstep += dlog_decay * load(A, (n, 0))
                store(dA, (n, 0), load(dA, (n, 0)) + dlog_decay * step)
            store(dx, (t, e), ddrive * step)
            store(ddelta, (t, e), dstep + ddrive * value)
