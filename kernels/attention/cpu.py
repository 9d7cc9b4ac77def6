"""Attention in Numba, tuned for narrow heads such as a forecaster's, where matrix products have nothing to work with.

A thread takes one head of one batch row, and each SIMD lane holds one query, so the softmax needs no sum across lanes.
Memory is linear in length. Tensors here are [batch, length, heads, d] with any strides, as a projection leaves them.
"""

from typing import Any

import numpy as np
import torch
from numba import prange
from torch import Tensor

from lcx.kernels.simd import (
    LANES,
    exp,
    filled,
    launch,
    load,
    maximum,
    parallel_kernel,
    replace_first,
    serial_kernel,
    store,
    total,
)

Array = np.ndarray


def attention(q: Tensor, k: Tensor, v: Tensor, key_mask: Tensor, causal: bool) -> tuple[Tensor, Tensor]:
    # Query i sees key j where j <= i + reach.
    reach = k.shape[2] - q.shape[2] if causal else k.shape[2]
    out, lse = _forward(q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2), key_mask.contiguous(), reach)
    return out.transpose(1, 2), lse


def _forward_outputs(q: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    batch, queries, heads, _d = q.shape
    return q.new_empty(q.shape), q.new_empty(batch, heads, queries)


def _backward_outputs(q: Tensor, k: Tensor, v: Tensor, *_: Any) -> list[Tensor]:
    return [tensor.new_empty(tensor.shape) for tensor in (q, k, v)]


@torch.library.custom_op("lcx::attention_cpu", mutates_args=(), device_types="cpu")
def _forward(q: Tensor, k: Tensor, v: Tensor, key_mask: Tensor, reach: int) -> tuple[Tensor, Tensor]:
    out, lse = _forward_outputs(q)
    launch(_forward_kernel, q, k, v, key_mask, reach, _unrolled(q), out, lse)
    return out, lse


@torch.library.custom_op("lcx::attention_cpu_backward", mutates_args=(), device_types="cpu")
def _backward(
    q: Tensor, k: Tensor, v: Tensor, key_mask: Tensor, out: Tensor, lse: Tensor, dout: Tensor, dlse: Tensor, reach: int
) -> list[Tensor]:
    gradients = _backward_outputs(q, k, v)
    upstream = dout.contiguous(), dlse.contiguous()
    launch(_backward_kernel, q, k, v, key_mask, reach, _unrolled(q), out, lse, *upstream, *gradients)
    return gradients


def _unrolled(q: Tensor) -> tuple[int, ...]:
    """A tuple whose length divides the head size. Its length is part of its type, so loops that long unroll."""
    return (0,) * (4 if q.shape[-1] % 4 == 0 else 1)


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    *tensors, ctx.reach = inputs
    ctx.save_for_backward(*tensors, *output)


_forward.register_fake(_forward_outputs)
_backward.register_fake(_backward_outputs)
_forward.register_autograd(
    lambda ctx, dout, dlse: (*_backward(*ctx.saved_tensors, dout, dlse, ctx.reach), None, None), setup_context=_save
)


@serial_kernel
def _gather_lanes(rows: Array, first: int, scale: float, lanes: Array) -> None:
    """Transpose rows [first, first + LANES) into `lanes`, [d, LANES], with zeros past the end."""
    for lane in range(LANES):
        for c in range(len(lanes)):
            lanes[c, lane] = rows[first + lane, c] * scale if first + lane < len(rows) else 0


@serial_kernel
def _dot_rows(lanes: Array, rows: Array, count: int, group: tuple[int, ...], products: Array) -> None:
    """products[j] = the dot product of each lane's vector with rows[j], for j below count."""
    for base in range(0, len(lanes), len(group)):
        for j in range(count):
            product = load(products, (j, 0)) if base else filled(lanes, 0)
            for c in range(len(group)):
                product += load(lanes, (base + c, 0)) * rows[j, np.uintp(base + c)]
            store(products, (j, 0), product)


@serial_kernel
def _mix_rows(weights: Array, rows: Array, count: int, lanes: Array) -> None:
    """Each lane's vector = the sum of weights[j] * rows[j], for j below count."""
    for c in range(len(lanes)):
        even = odd = filled(lanes, 0)  # two sums, so that neither waits for the other
        for j in range(count // 2):
            even += load(weights, (2 * j, 0)) * rows[np.uintp(2 * j), c]
            odd += load(weights, (2 * j + 1, 0)) * rows[np.uintp(2 * j + 1), c]
        if count % 2:
            even += load(weights, (count - 1, 0)) * rows[count - 1, c]
        store(lanes, (c, 0), even + odd)


@serial_kernel
def _logits(q: Array, k: Array, key_mask: Array, last_seen: int, group: tuple[int, ...], logits: Array) -> int:
    """Fill in the masked logits of a block whose first query sees up to key `last_seen`. Returns the keys in reach."""
    count = max(0, min(len(k), last_seen + LANES))
    _dot_rows(q, k, count, group, logits)
    for j in range(count):
        if not key_mask[j] or j > last_seen:
            hidden = j - last_seen if key_mask[j] else LANES
            store(logits, (j, 0), replace_first(load(logits, (j, 0)), hidden, -np.inf))
    return count


@parallel_kernel
def _forward_kernel(
    q: Array, k: Array, v: Array, key_mask: Array, reach: int, group: tuple[int, ...], out: Array, lse: Array
) -> None:
    heads = q.shape[2]
    for job in prange(len(q) * heads):
        b, h = job // heads, job % heads
        _forward_head(q[b, :, h], k[b, :, h], v[b, :, h], key_mask[b], reach, group, out[b, :, h], lse[b, h])


@serial_kernel
def _forward_head(
    q: Array, k: Array, v: Array, key_mask: Array, reach: int, group: tuple[int, ...], out: Array, lse: Array
) -> None:
    queries, d = q.shape
    weights = np.empty((len(k), LANES), q.dtype)
    lanes = np.empty((d, LANES), q.dtype)
    softmax = np.empty((2, LANES), q.dtype)  # each query's largest logit, and its sum of weights
    for first in range(0, queries, LANES):
        _gather_lanes(q, first, d**-0.5, lanes)
        count = _logits(lanes, k, key_mask, first + reach, group, weights)
        largest, mass = filled(q, np.finfo(q.dtype).min), filled(q, 0)
        for j in range(count):
            largest = maximum(load(weights, (j, 0)), largest)
        for j in range(count):
            weight = exp(load(weights, (j, 0)) - largest)
            store(weights, (j, 0), weight)
            mass += weight
        _mix_rows(weights, v, count, lanes)
        store(softmax, (0, 0), largest)
        store(softmax, (1, 0), mass)
        for lane in range(min(LANES, queries - first)):
            lse[first + lane] = softmax[0, lane] + np.log(softmax[1, lane])
            share = 1 / softmax[1, lane] if softmax[1, lane] != 0 else 0
            for c in range(d):
                out[first + lane, c] = lanes[c, lane] * share


@parallel_kernel
def _backward_kernel(
    q: Array, k: Array, v: Array, key_mask: Array, reach: int, group: tuple[int, ...], out: Array, lse: Array,
    dout: Array, dlse: Array, dq: Array, dk: Array, dv: Array,
) -> None:  # fmt: skip
    heads = q.shape[2]
    for job in prange(len(q) * heads):
        b, h = job // heads, job % heads
        _backward_head(
            q[b, :, h], k[b, :, h], v[b, :, h], key_mask[b], reach, group, out[b, :, h], lse[b, h],
            dout[b, :, h], dlse[b, h], dq[b, :, h], dk[b, :, h], dv[b, :, h],
        )  # fmt: skip


@serial_kernel
def _backward_head(
    q: Array, k: Array, v: Array, key_mask: Array, reach: int, group: tuple[int, ...], out: Array, lse: Array,
    dout: Array, dlse: Array, dq: Array, dk: Array, dv: Array,
) -> None:  # fmt: skip
    (queries, d), keys = q.shape, len(k)
    weights, dlogits = np.empty((keys, LANES), q.dtype), np.empty((keys, LANES), q.dtype)
    q_lanes, dout_lanes = np.empty((d, LANES), q.dtype), np.empty((d, LANES), q.dtype)
    dk_lanes, dv_lanes = np.zeros((d, keys, LANES), q.dtype), np.zeros((d, keys, LANES), q.dtype)
    softmax = np.empty((2, LANES), q.dtype)  # each query's log-sum-exp, and what its logits' gradients share
    for first in range(0, queries, LANES):
        live = min(LANES, queries - first)
        _gather_lanes(q, first, d**-0.5, q_lanes)
        _gather_lanes(dout, first, 1.0, dout_lanes)
        for lane in range(LANES):
            # An infinite log-sum-exp gives no weight to spare lanes, nor to queries that saw no key.
            softmax[0, lane], softmax[1, lane] = np.inf, 0
            if lane < live and lse[first + lane] != -np.inf:
                softmax[0, lane], softmax[1, lane] = lse[first + lane], dlse[first + lane]
                for c in range(d):
                    softmax[1, lane] -= dout_lanes[c, lane] * out[first + lane, c]
        count = _logits(q_lanes, k, key_mask, first + reach, group, weights)
        _dot_rows(dout_lanes, v, count, group, dlogits)
        for j in range(count):
            weight = exp(load(weights, (j, 0)) - load(softmax, (0, 0)))
            store(weights, (j, 0), weight)
            store(dlogits, (j, 0), weight * (load(dlogits, (j, 0)) + load(softmax, (1, 0))))
        for c in range(d):
            q_c, dout_c = load(q_lanes, (c, 0)), load(dout_lanes, (c, 0))
            for j in range(count):
                store(dk_lanes, (c, j, 0), load(dk_lanes, (c, j, 0)) + load(dlogits, (j, 0)) * q_c)
                store(dv_lanes, (c, j, 0), load(dv_lanes, (c, j, 0)) + load(weights, (j, 0)) * dout_c)
        _mix_rows(dlogits, k, count, q_lanes)
        for lane in range(live):
            for c in range(d):
                dq[first + lane, c] = q_lanes[c, lane] * d**-0.5
    for j in range(keys):
        for c in range(d):
            dk[j, c], dv[j, c] = total(load(dk_lanes, (c, j, 0))), total(load(dv_lanes, (c, j, 0)))
