"""The selective scan in Numba. A job is one batch row's tile of channels, and SIMD runs across the tile."""

import torch
from torch import Tensor

from lcx.kernels import scan
from lcx.kernels.cpu import Array, helper, kernel, launch, share
from lcx.kernels.products import scratch
from lcx.kernels.simd import LANES, exp, filled, load, store, total

CHUNK = scan.CHUNK["cpu"]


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
    dx, ddelta, dA, dstate = (torch.empty_like(like) for like in (x, x, dfinal, dfinal))
    (dB, dC), dD = x.new_empty(2, checkpoints.shape[1], *B.shape), x.new_empty(len(x), len(D))
    launch(_backward, x, delta, A, B, C, D, checkpoints, dy, dfinal, dx, ddelta, dA, dB, dC, dD, dstate)
    return [dx, ddelta, dA.sum(0), dB.sum(0), dC.sum(0), dD.sum(0), dstate]


@kernel
def _forward(
    worker: int, workers: int, x: Array, delta: Array, A: Array, B: Array, C: Array, D: Array, state: Array,
    y: Array, final: Array, checkpoints: Array,
) -> None:  # fmt: skip
    batch, tiles, _, size, _ = checkpoints.shape
    rates, h = scratch(size, LANES, x), scratch(size, LANES, x)
    for job in share(worker, workers, batch * tiles):
        b, tile = divmod(job, tiles)
        e = tile * LANES
        _copy(A, e, rates, 0, size)
        _copy(state[b], e, h, 0, size)
        for t in range(x.shape[1]):
            if t % CHUNK == 0:
                _copy(h, 0, checkpoints[b, tile, t // CHUNK], 0, size)
            step, value, B_t, C_t = load(delta, (b, t, e)), load(x, (b, t, e)), B[b, t], C[b, t]
            drive, output = step * value, value * load(D, (e,))
            for n in range(size):
                h_n = exp(step * load(rates, (n, 0))) * load(h, (n, 0)) + drive * B_t[n]
                store(h, (n, 0), h_n)
                output += h_n * C_t[n]
            store(y, (b, t, e), output)
        _copy(h, 0, final[b], e, size)


@kernel
def _backward(
    worker: int, workers: int, x: Array, delta: Array, A: Array, B: Array, C: Array, D: Array, checkpoints: Array,
    dy: Array, dfinal: Array, dx: Array, ddelta: Array, dA: Array, dB: Array, dC: Array, dD: Array, dstate: Array,
) -> None:  # fmt: skip
    batch, tiles, chunks, size, _ = checkpoints.shape
    rates, drates, dh = scratch(size, LANES, x), scratch(size, LANES, x), scratch(size, LANES, x)
    # Row i * size + n is for state n as it enters step i of the chunk.
    h, decays = scratch((CHUNK + 1) * size, LANES, x), scratch(CHUNK * size, LANES, x)
    for job in share(worker, workers, batch * tiles):
        b, tile = divmod(job, tiles)
        e, dskip = tile * LANES, filled(x, 0)
        _copy(A, e, rates, 0, size)
        _copy(dfinal[b], e, dh, 0, size)
        drates.fill(0)
        for chunk in range(chunks - 1, -1, -1):
            first = chunk * CHUNK
            steps = min(CHUNK, x.shape[1] - first)
            _copy(checkpoints[b, tile, chunk], 0, h, 0, size)
            for i in range(steps):
                step, B_t = load(delta, (b, first + i, e)), B[b, first + i]
                drive = step * load(x, (b, first + i, e))
                for n in range(size):
                    decay = exp(step * load(rates, (n, 0)))
                    store(decays, (i * size + n, 0), decay)
                    store(h, ((i + 1) * size + n, 0), decay * load(h, (i * size + n, 0)) + drive * B_t[n])
            for i in range(steps - 1, -1, -1):
                t = first + i
                step, value, doutput = load(delta, (b, t, e)), load(x, (b, t, e)), load(dy, (b, t, e))
                B_t, C_t, dB_t, dC_t = B[b, t], C[b, t], dB[tile, b, t], dC[tile, b, t]
                dstep = ddrive = filled(x, 0)
                for n in range(size):
                    dh_n = load(dh, (n, 0)) + doutput * C_t[n]
                    dC_t[n] = total(doutput * load(h, ((i + 1) * size + n, 0)))
                    dB_t[n] = total(dh_n * (step * value))
                    ddrive += dh_n * B_t[n]
                    dprevious = dh_n * load(decays, (i * size + n, 0))
                    store(dh, (n, 0), dprevious)
                    dlog_decay = dprevious * load(h, (i * size + n, 0))
                    dstep += dlog_decay * load(rates, (n, 0))
                    store(drates, (n, 0), load(drates, (n, 0)) + dlog_decay * step)
                store(dx, (b, t, e), ddrive * step + doutput * load(D, (e,)))
                store(ddelta, (b, t, e), dstep + ddrive * value)
                dskip += doutput * value
        _copy(drates, 0, dA[b], e, size)
        _copy(dh, 0, dstate[b], e, size)
        store(dD, (b, e), dskip)


@helper
def _copy(source: Array, column: int, target: Array, to: int, rows: int) -> None:
    for n in range(rows):
        store(target, (n, to), load(source, (n, column)))
