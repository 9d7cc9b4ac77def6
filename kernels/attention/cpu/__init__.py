"""Attention in Numba, one tile of the map at a time.

A tile of logits is [keys, queries], and each SIMD lane holds one query, so the softmax needs no sum across lanes and
narrow heads waste nothing. Everything is computed in float32, or in float64 if q is.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from torch import Tensor

from lcx.kernels.attention.cpu import backward, forward, weights
from lcx.kernels.attention.cpu.plan import plans
from lcx.kernels.attention.rules import Rules
from lcx.kernels.cpu import dense_rows, launch
from lcx.kernels.inputs import accumulator


def attention(q: Tensor, k: Tensor, v: Tensor, rules: Rules, out: Tensor, lse: Tensor) -> None:
    q, k, v = _widened(q, k, v)
    with _computed_wide(out) as results:
        for plan in plans(q, k, rules):
            launch(forward.attend, q, k, v, plan, *results, lse)


def attention_backward(
    q: Tensor, k: Tensor, v: Tensor, out: Tensor, lse: Tensor, dout: Tensor, dlse: Tensor, rules: Rules,
    dq: Tensor, dk: Tensor, dv: Tensor,
) -> None:  # fmt: skip
    q, k, v, out, dout = _widened(q, k, v, out, dout)
    with _computed_wide(dq, dk, dv) as results:
        for plan in plans(q, k, rules):
            launch(backward.attend_backward, q, k, v, out, lse, dout, dlse, plan, *results)


def key_weights(q: Tensor, k: Tensor, lse: Tensor, rules: Rules, largest: Tensor, total: Tensor) -> None:
    q, k = _widened(q, k)
    for plan in plans(q, k, rules):
        launch(weights.summarise, q, k, lse, plan, largest, total, q.new_empty(0, 0, 0, 0))


def block_maxima(q: Tensor, k: Tensor, lse: Tensor, rules: Rules, maxima: Tensor) -> None:
    q, k = _widened(q, k)
    for plan in plans(q, k, rules):
        launch(weights.summarise, q, k, lse, plan, *q.new_empty(2, 0, 0, 0), maxima)


def _widened(*tensors: Tensor) -> list[Tensor]:
    return [dense_rows(tensor, accumulator(tensor)) for tensor in tensors]


@contextmanager
def _computed_wide(*results: Tensor) -> Iterator[list[Tensor]]:
    wide = [result.to(accumulator(result)) for result in results]
    yield wide
    for result, computed in zip(results, wide, strict=True):
        result.copy_(computed)
