"""The writes of Titans' memory in Triton, in float32. `writes.py` has the tensors, and the package the symbols.

A program takes one head of one batch row through all its chunks. It works on slices of the weights and activations,
which lie in the tensors that reading needs anyway, so its registers grow with neither the memory's width nor its depth.
Z is a layer's output before SiLU.
"""

from typing import NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from lcx.kernels import gpu
from lcx.kernels.gpu import dot
from lcx.kernels.titans import state

TINY = tl.constexpr(state.TINY)


class Table(NamedTuple):
    """A matrix in device memory, with dense rows."""

    data: tl.tensor
    rows: tl.tensor
    columns: tl.tensor
    stride: tl.tensor


class Shape(NamedTuple):
    chunk: int
    depth: int
    d: int
    hidden: int
    widest: int
    numbers: int  # in the weights of all layers


class Layer(NamedTuple):
    """One layer's tables in one chunk, or their gradients."""

    W: Table
    S: Table
    next_W: Table
    next_S: Table
    X: Table
    Z: Table
    E: Table


def forward(
    v: Tensor, ends: Tensor, states: Tensor, X: Tensor, Z: Tensor, E: Tensor, shares: Tensor, hidden: int
) -> None:
    _launch(titans_forward, states, X, v.shape[4], hidden, v, ends, (states, X, Z, E), shares)


def backward(
    ends: Tensor, states: Tensor, X: Tensor, Z: Tensor, E: Tensor,
    dends: Tensor, dstates: Tensor, dX: Tensor, dZ: Tensor, dE: Tensor, dshares: Tensor, d: int, hidden: int,
) -> None:  # fmt: skip
    _launch(titans_backward, states, X, d, hidden, ends, dends, (states, X, Z, E), (dstates, dX, dZ, dE), dshares)


def _launch(kernel: triton.JITFunction, states: Tensor, X: Tensor, d: int, hidden: int, *arguments: object) -> None:
    batch, heads, chunks, depth, chunk, widest = X.shape
    shape = Shape(chunk, depth, d, hidden, widest, states.shape[4])
    tokens = gpu.padded(chunk)
    # One stage, since a load that was moved ahead would pass the store that it depends on.
    gpu.launch(
        kernel, batch * heads, X.device, chunks, shape, *arguments,
        TOKENS=tokens, SLICE=min(gpu.padded(widest), 32 if tokens <= 64 else 16), num_stages=1,
    )  # fmt: skip


@triton.jit(do_not_specialize=["chunks"])
def titans_forward(
    chunks: int, shape: Shape, v: tl.tensor, ends: tl.tensor, tensors: tl.tuple, shares: tl.tensor,
    TOKENS: tl.constexpr, SLICE: tl.constexpr,
) -> None:  # fmt: skip
    job = tl.program_id(0).to(tl.int64)
    token = tl.arange(0, TOKENS)
    for chunk in range(chunks):
        place = job * chunks + chunk
        for index in range(shape.depth):
            layer = _layer(tensors, shape, job, place, index)
            for left in range(0, layer.W.columns, SLICE):
                z = _times(layer.X, layer.W, left, TOKENS, SLICE)
                if index < shape.depth - 1:
                    _store(layer.Z, 0, left, z)
                    _store(_layer(tensors, shape, job, place, index + 1).X, 0, left, z * tl.sigmoid(z))
                else:
                    values = Table(v + place * shape.chunk * shape.d, shape.chunk, shape.d, shape.d)
                    _store(layer.E, 0, left, 2 * (z - _load(values, 0, left, TOKENS, SLICE)))
        for done in range(1, shape.depth):
            upper = _layer(tensors, shape, job, place, shape.depth - done)
            lower = _layer(tensors, shape, job, place, shape.depth - done - 1)
            for top in range(0, upper.W.rows, SLICE):
                slope, _ = _derivatives(_load(lower.Z, 0, top, TOKENS, SLICE))
                _store(lower.E, 0, top, _times_transpose(upper.E, upper.W, top, TOKENS, SLICE) * slope)

        moved, last = _guard(tensors, shape, job, place, TOKENS, SLICE)
        share = 1 / tl.maximum(moved / last, 1.0)
        tl.store(shares + place * shape.chunk + token, share, token < shape.chunk)
        W_in_M, S_in_M, u_in_M, S_in_S, u_in_S = _load_ends(ends, shape, place, TOKENS)
        for index in range(shape.depth):
            layer = _layer(tensors, shape, job, place, index)
            for top in range(0, layer.W.rows, SLICE):
                x = _load(layer.X, 0, top, TOKENS, SLICE).T
                for left in range(0, layer.W.columns, SLICE):
                    e = _load(layer.E, 0, left, TOKENS, SLICE) * -share[:, None]
                    W, S = _load(layer.W, top, left, SLICE, SLICE), _load(layer.S, top, left, SLICE, SLICE)
                    _store(layer.next_W, top, left, dot(x, e * u_in_M[:, None], W_in_M * W + S_in_M * S))
                    _store(layer.next_S, top, left, dot(x, e * u_in_S[:, None], S_in_S * S))


@triton.jit(do_not_specialize=["chunks"])
def titans_backward(
    chunks: int, shape: Shape, ends: tl.tensor, dends: tl.tensor, tensors: tl.tuple, gradients: tl.tuple,
    dshares: tl.tensor, TOKENS: tl.constexpr, SLICE: tl.constexpr,
) -> None:  # fmt: skip
    """`gradients` start as those of reading, and gain those of writing. The one of Z is only written."""
    job = tl.program_id(0).to(tl.int64)
    token = tl.arange(0, TOKENS)
    for done in range(chunks):
        place = job * chunks + chunks - 1 - done
        moved, last = _guard(tensors, shape, job, place, TOKENS, SLICE)
        share = 1 / tl.maximum(moved / last, 1.0)
        dshare = _advance_backward(tensors, gradients, ends, dends, share, shape, job, place, SLICE)
        dshare += tl.load(dshares + place * shape.chunk + token, token < shape.chunk, other=0)
        dmoved = tl.where(moved >= last, -dshare * share * share / last, 0.0)

        for index in range(shape.depth):
            layer = _layer(tensors, shape, job, place, index)
            dlayer = _layer(gradients, shape, job, place, index)
            dsquares = dmoved * (_squares(layer.X, TOKENS, SLICE) - tl.where(index == shape.depth - 1, moved / last, 0))
            _add_scaled(dlayer.X, layer.X, 2 * dmoved * _squares(layer.E, TOKENS, SLICE), SLICE)
            _add_scaled(dlayer.E, layer.E, 2 * dsquares, SLICE)
        for index in range(shape.depth):
            _error_backward(tensors, gradients, shape, job, place, index, TOKENS, SLICE)
        for after in range(shape.depth):
            _output_backward(tensors, gradients, shape, job, place, shape.depth - 1 - after, TOKENS, SLICE)


@triton.jit
def _advance_backward(
    tensors: tl.tuple, gradients: tl.tuple, ends: tl.tensor, dends: tl.tensor, share: tl.tensor, shape: Shape,
    job: tl.tensor, place: tl.tensor, SLICE: tl.constexpr,
) -> tl.tensor:  # fmt: skip
    """From the next state's gradient to those of W, S, X, E and the coefficients. Returns that of `share`."""
    TOKENS: tl.constexpr = share.shape[0]
    W_in_M, S_in_M, u_in_M, S_in_S, u_in_S = _load_ends(ends, shape, place, TOKENS)
    in_M, in_S = -(share * u_in_M)[:, None], -(share * u_in_S)[:, None]
    dW_in_M, dS_in_M, dS_in_S = 0.0, 0.0, 0.0
    din_M, din_S = tl.full([TOKENS], 0, tl.float32), tl.full([TOKENS], 0, tl.float32)
    for index in range(shape.depth):
        layer = _layer(tensors, shape, job, place, index)
        dlayer = _layer(gradients, shape, job, place, index)
        for top in range(0, layer.W.rows, SLICE):
            x = _load(layer.X, 0, top, TOKENS, SLICE)
            dx = _load(dlayer.X, 0, top, TOKENS, SLICE)
            for left in range(0, layer.W.columns, SLICE):
                dW, dS = _load(dlayer.next_W, top, left, SLICE, SLICE), _load(dlayer.next_S, top, left, SLICE, SLICE)
                S = _load(layer.S, top, left, SLICE, SLICE)
                dW_in_M += tl.sum(dW * _load(layer.W, top, left, SLICE, SLICE))
                dS_in_M += tl.sum(dW * S)
                dS_in_S += tl.sum(dS * S)
                _add(dlayer.W, top, left, W_in_M * dW)
                _add(dlayer.S, top, left, S_in_M * dW + S_in_S * dS)
                e = _load(layer.E, 0, left, TOKENS, SLICE)
                by_W, by_S = dot(x, dW), dot(x, dS)
                din_M += tl.sum(by_W * e, 1)
                din_S += tl.sum(by_S * e, 1)
                _add(dlayer.E, 0, left, in_M * by_W + in_S * by_S)
                dx = dot(in_M * e, dW.T, dot(in_S * e, dS.T, dx))
            _store(dlayer.X, 0, top, dx)

    token = tl.arange(0, TOKENS)
    first = dends + place * (2 * shape.chunk + 3)
    tl.store(first, dW_in_M)
    tl.store(first + 1, dS_in_M)
    tl.store(first + 2 + token, -share * din_M, token < shape.chunk)
    tl.store(first + 2 + shape.chunk, dS_in_S)
    tl.store(first + 3 + shape.chunk + token, -share * din_S, token < shape.chunk)
    return -(u_in_M * din_M + u_in_S * din_S)


@triton.jit
def _error_backward(
    tensors: tl.tuple, gradients: tl.tuple, shape: Shape, job: tl.tensor, place: tl.tensor, index: tl.tensor,
    TOKENS: tl.constexpr, SLICE: tl.constexpr,
) -> None:  # fmt: skip
    """Pass the gradient of a layer's E on to its Z, and to the E and W of the layer above, from which it was made."""
    layer = _layer(tensors, shape, job, place, index)
    dlayer = _layer(gradients, shape, job, place, index)
    for top in range(0, layer.E.columns, SLICE):
        de = _load(dlayer.E, 0, top, TOKENS, SLICE)
        if index == shape.depth - 1:
            _store(dlayer.Z, 0, top, 2 * de)
        else:
            upper = _layer(tensors, shape, job, place, index + 1)
            dupper = _layer(gradients, shape, job, place, index + 1)
            slope, bend = _derivatives(_load(layer.Z, 0, top, TOKENS, SLICE))
            _store(dlayer.Z, 0, top, de * bend * _times_transpose(upper.E, upper.W, top, TOKENS, SLICE))
            passed = de * slope
            for left in range(0, upper.W.columns, SLICE):
                _add(dupper.E, 0, left, dot(passed, _load(upper.W, top, left, SLICE, SLICE)))
                _add(dupper.W, top, left, dot(passed.T, _load(upper.E, 0, left, TOKENS, SLICE)))


@triton.jit
def _output_backward(
    tensors: tl.tuple, gradients: tl.tuple, shape: Shape, job: tl.tensor, place: tl.tensor, index: tl.tensor,
    TOKENS: tl.constexpr, SLICE: tl.constexpr,
) -> None:  # fmt: skip
    """Pass the gradient of a layer's Z on to its W and X, and that of X to the Z of the layer below."""
    layer = _layer(tensors, shape, job, place, index)
    dlayer = _layer(gradients, shape, job, place, index)
    for top in range(0, layer.W.rows, SLICE):
        x = _load(layer.X, 0, top, TOKENS, SLICE).T
        for left in range(0, layer.W.columns, SLICE):
            _add(dlayer.W, top, left, dot(x, _load(dlayer.Z, 0, left, TOKENS, SLICE)))
        dx = _load(dlayer.X, 0, top, TOKENS, SLICE) + _times_transpose(dlayer.Z, layer.W, top, TOKENS, SLICE)
        if index == 0:
            _store(dlayer.X, 0, top, dx)
        else:
            slope, _ = _derivatives(_load(_layer(tensors, shape, job, place, index - 1).Z, 0, top, TOKENS, SLICE))
            _add(_layer(gradients, shape, job, place, index - 1).Z, 0, top, dx * slope)


@triton.jit
def _layer(tensors: tl.tuple, shape: Shape, job: tl.tensor, place: tl.tensor, index: tl.tensor) -> Layer:
    """`place` counts the chunks of all jobs. Each job has one state more than it has chunks."""
    states, X, Z, E = tensors
    inputs = tl.where(index == 0, shape.d, shape.hidden)
    outputs = tl.where(index == shape.depth - 1, shape.d, shape.hidden)
    before = tl.where(index == 0, 0, (shape.d + (index - 1) * shape.hidden) * shape.hidden)
    W = states + (place + job) * 2 * shape.numbers + before
    first = (place * shape.depth + index) * shape.chunk * shape.widest
    return Layer(
        Table(W, inputs, outputs, outputs),
        Table(W + shape.numbers, inputs, outputs, outputs),
        Table(W + 2 * shape.numbers, inputs, outputs, outputs),
        Table(W + 3 * shape.numbers, inputs, outputs, outputs),
        Table(X + first, shape.chunk, inputs, shape.widest),
        Table(Z + first, shape.chunk, outputs, shape.widest),
        Table(E + first, shape.chunk, outputs, shape.widest),
    )


@triton.jit
def _load_ends(ends: tl.tensor, shape: Shape, place: tl.tensor, TOKENS: tl.constexpr) -> tuple[tl.tensor, ...]:
    """The coefficients of a chunk's last token, in the order of `chunked.Coefficients`."""
    token = tl.arange(0, TOKENS)
    first = ends + place * (2 * shape.chunk + 3)
    u_in_M = tl.load(first + 2 + token, token < shape.chunk, other=0)
    u_in_S = tl.load(first + 3 + shape.chunk + token, token < shape.chunk, other=0)
    return tl.load(first), tl.load(first + 1), u_in_M, tl.load(first + 2 + shape.chunk), u_in_S


@triton.jit
def _guard(
    tensors: tl.tuple, shape: Shape, job: tl.tensor, place: tl.tensor, TOKENS: tl.constexpr, SLICE: tl.constexpr
) -> tuple[tl.tensor, tl.tensor]:
    """The numerator and the denominator of each token's excess."""
    moved, last = tl.full([TOKENS], 0, tl.float32), tl.full([TOKENS], 0, tl.float32)
    for index in range(shape.depth):
        layer = _layer(tensors, shape, job, place, index)
        last = _squares(layer.E, TOKENS, SLICE)
        moved += _squares(layer.X, TOKENS, SLICE) * last
    return moved, last + TINY


@triton.jit
def _derivatives(z: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """SiLU's first and second."""
    gate = tl.sigmoid(z)
    return gate * (1 + z * (1 - gate)), gate * (1 - gate) * (2 + z * (1 - 2 * gate))


@triton.jit
def _times(tokens: Table, W: Table, left: tl.tensor, TOKENS: tl.constexpr, SLICE: tl.constexpr) -> tl.tensor:
    """A slice of the columns of tokens @ W."""
    sums = tl.full([TOKENS, SLICE], 0, tl.float32)
    for top in range(0, W.rows, SLICE):
        sums = dot(_load(tokens, 0, top, TOKENS, SLICE), _load(W, top, left, SLICE, SLICE), sums)
    return sums


@triton.jit
def _times_transpose(tokens: Table, W: Table, top: tl.tensor, TOKENS: tl.constexpr, SLICE: tl.constexpr) -> tl.tensor:
    """A slice of the columns of tokens @ W.T."""
    sums = tl.full([TOKENS, SLICE], 0, tl.float32)
    for left in range(0, W.columns, SLICE):
        sums = dot(_load(tokens, 0, left, TOKENS, SLICE), _load(W, top, left, SLICE, SLICE).T, sums)
    return sums


@triton.jit
def _squares(tokens: Table, TOKENS: tl.constexpr, SLICE: tl.constexpr) -> tl.tensor:
    """Each token's squared norm."""
    sums = tl.full([TOKENS], 0, tl.float32)
    for left in range(0, tokens.columns, SLICE):
        tile = _load(tokens, 0, left, TOKENS, SLICE)
        sums += tl.sum(tile * tile, 1)
    return sums


@triton.jit
def _add_scaled(target: Table, tokens: Table, factors: tl.tensor, SLICE: tl.constexpr) -> None:
    for left in range(0, tokens.columns, SLICE):
        _add(target, 0, left, factors[:, None] * _load(tokens, 0, left, factors.shape[0], SLICE))


@triton.jit
def _load(table: Table, top: tl.tensor, left: tl.tensor, ROWS: tl.constexpr, COLUMNS: tl.constexpr) -> tl.tensor:
    row, column = top + tl.arange(0, ROWS)[:, None], left + tl.arange(0, COLUMNS)[None, :]
    return tl.load(table.data + (row * table.stride + column), (row < table.rows) & (column < table.columns), other=0)


@triton.jit
def _store(table: Table, top: tl.tensor, left: tl.tensor, tile: tl.tensor) -> None:
    """Between barriers, since other threads of the program have read these cells, or will."""
    row, column = top + tl.arange(0, tile.shape[0])[:, None], left + tl.arange(0, tile.shape[1])[None, :]
    tl.debug_barrier()
    tl.store(table.data + (row * table.stride + column), tile, (row < table.rows) & (column < table.columns))
    tl.debug_barrier()


@triton.jit
def _add(table: Table, top: tl.tensor, left: tl.tensor, tile: tl.tensor) -> None:
    _store(table, top, left, _load(table, top, left, tile.shape[0], tile.shape[1]) + tile)
