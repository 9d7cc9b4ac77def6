"""The selective scan in Triton. A program keeps the state of one batch row's tile of channels in registers.

Steps run in order, a chunk at a time. A chunk's loads are all issued before its first store, so that their latencies
overlap. Sums over programs are left to torch, which keeps the gradients reproducible.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from lcx.kernels import gpu, scan
from lcx.kernels.gpu import LOG2_E

CHUNK, CHANNELS = tl.constexpr(scan.CHUNK["triton"]), tl.constexpr(scan.CHANNELS)


def forward(*tensors: Tensor) -> None:
    _launch(scan_forward, *tensors)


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
    dx, ddelta, dA, dstate = (torch.empty_like(like) for like in (x, delta, dfinal, dfinal))
    (dB, dC), dD = A.new_empty(2, len(x), checkpoints.shape[1], *B.shape[1:]), A.new_empty(len(x), len(D))
    _launch(scan_backward, x, delta, A, B, C, D, checkpoints, dy, dfinal, dx, ddelta, dA, dB, dC, dD, dstate)
    return [dx, ddelta, dA.sum(0), dB.sum(1), dC.sum(1), dD.sum(0), dstate]


def _launch(kernel: triton.JITFunction, x: Tensor, delta: Tensor, A: Tensor, *others: Tensor) -> None:
    (batch, length, width), size = x.shape, len(A)
    rows = triton.next_power_of_2(size)
    programs, warps = batch * width // scan.CHANNELS, min(max(rows // 8, 1), 8)
    gpu.launch(kernel, programs, x.device, x, delta, A, *others, length, width, SIZE=size, ROWS=rows, num_warps=warps)


@triton.jit(do_not_specialize=["length"])
def scan_forward(
    x: tl.tensor, delta: tl.tensor, A: tl.tensor, B: tl.tensor, C: tl.tensor, D: tl.tensor, state: tl.tensor,
    y: tl.tensor, final: tl.tensor, checkpoints: tl.tensor, length: int, width: int, SIZE: tl.constexpr,
    ROWS: tl.constexpr,
) -> None:  # fmt: skip
    program, b, e, n = _place(width, ROWS)
    is_state, chunks = n < SIZE, (length + CHUNK - 1) // CHUNK
    rates = tl.load(A + n * width + e, is_state, other=0) * LOG2_E
    h = tl.load(state + (b * SIZE + n) * width + e, is_state, other=0)
    skip = tl.load(D + e)
    for chunk in range(chunks):
        tl.store(checkpoints + ((program * chunks + chunk) * SIZE + n) * CHANNELS + e % CHANNELS, h, is_state)
        first, left = b * length + chunk * CHUNK, tl.full([1, 1], length - chunk * CHUNK, tl.int32)
        values, steps = _load_chunk(x, first, left, width, e), _load_chunk(delta, first, left, width, e)
        Bs, Cs = _load_chunk(B, first, left, SIZE, n), _load_chunk(C, first, left, SIZE, n)
        for i in tl.static_range(CHUNK):  # past the end, a step of zero leaves the state as it is
            h = tl.exp2(steps[i] * rates) * h + (steps[i] * values[i]) * Bs[i]
            tl.store(y + (first + i) * width + e, tl.sum(h * Cs[i], 0, keep_dims=True) + skip * values[i], i < left)
    tl.store(final + (b * SIZE + n) * width + e, h, is_state)


@triton.jit(do_not_specialize=["length"])
def scan_backward(
    x: tl.tensor, delta: tl.tensor, A: tl.tensor, B: tl.tensor, C: tl.tensor, D: tl.tensor, checkpoints: tl.tensor,
    dy: tl.tensor, dfinal: tl.tensor, dx: tl.tensor, ddelta: tl.tensor, dA: tl.tensor, dB: tl.tensor, dC: tl.tensor,
    dD: tl.tensor, dstate: tl.tensor, length: int, width: int, SIZE: tl.constexpr, ROWS: tl.constexpr,
) -> None:  # fmt: skip
    program, b, e, n = _place(width, ROWS)
    is_state, chunks = n < SIZE, (length + CHUNK - 1) // CHUNK
    rates, skip = tl.load(A + n * width + e, is_state, other=0), tl.load(D + e)
    dh = tl.load(dfinal + (b * SIZE + n) * width + e, is_state, other=0)
    drates, dskip = tl.full([ROWS, CHANNELS], 0, tl.float32), tl.full([1, CHANNELS], 0, tl.float32)
    for done in range(chunks):
        chunk = chunks - 1 - done
        first, left = b * length + chunk * CHUNK, tl.full([1, 1], length - chunk * CHUNK, tl.int32)
        values, steps = _load_chunk(x, first, left, width, e), _load_chunk(delta, first, left, width, e)
        Bs, Cs = _load_chunk(B, first, left, SIZE, n), _load_chunk(C, first, left, SIZE, n)
        doutputs = _load_chunk(dy, first, left, width, e)
        at = ((program * chunks + chunk) * SIZE + n) * CHANNELS + e % CHANNELS
        hs: tl.tuple = (tl.load(checkpoints + at, is_state, other=0),)  # hs[i] enters step i
        for i in tl.static_range(CHUNK):
            hs += (tl.exp2(steps[i] * LOG2_E * rates) * hs[i] + (steps[i] * values[i]) * Bs[i],)
        for i in tl.static_range(CHUNK - 1, -1, -1):
            dh += doutputs[i] * Cs[i]
            at, is_kept = (program * length + chunk * CHUNK + i) * SIZE + n, is_state & (i < left)
            tl.store(dC + at, tl.sum(hs[i + 1] * doutputs[i], 1, keep_dims=True), is_kept)
            tl.store(dB + at, tl.sum(dh * (steps[i] * values[i]), 1, keep_dims=True), is_kept)
            ddrive = tl.sum(dh * Bs[i], 0, keep_dims=True)
            dh *= tl.exp2(steps[i] * LOG2_E * rates)
            dlog_decay = dh * hs[i]
            drates += dlog_decay * steps[i]
            dskip += doutputs[i] * values[i]
            dstep = tl.sum(dlog_decay * rates, 0, keep_dims=True) + ddrive * values[i]
            tl.store(ddelta + (first + i) * width + e, dstep, i < left)
            tl.store(dx + (first + i) * width + e, ddrive * steps[i] + doutputs[i] * skip, i < left)
    tl.store(dA + (b * SIZE + n) * width + e, drates, is_state)
    tl.store(dstate + (b * SIZE + n) * width + e, dh, is_state)
    tl.store(dD + b * width + e, dskip)


@triton.jit
def _place(width: int, ROWS: tl.constexpr) -> tuple[tl.tensor, ...]:
    """This program's number, its batch row, its channels as a row, and the state's indices as a column."""
    program, tiles = tl.program_id(0), width // CHANNELS
    channels = program % tiles * CHANNELS + tl.arange(0, CHANNELS)
    return program.to(tl.int64), (program // tiles).to(tl.int64), channels[None, :], tl.arange(0, ROWS)[:, None]


@triton.jit
def _load_chunk(
    table: tl.tensor, first: tl.tensor, left: tl.tensor, columns: tl.tensor, column: tl.tensor
) -> tuple[tl.tensor, ...]:
    """A tuple of CHUNK rows from `first`, in float32, with zeros after the `left` that exist."""
    rows: tl.tuple = ()
    for i in tl.static_range(CHUNK):
        row = tl.load(table + (first + i) * columns + column, (column < columns) & (i < left), other=0)
        rows += (row.to(tl.float32),)
    return rows
