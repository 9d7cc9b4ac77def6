"""Attention in plain PyTorch, one strip of queries at a time, for devices that have no kernel of their own.

The backward pass computes each strip's probabilities again from the log-sum-exp, so memory is linear in length.
Everything is computed in float32, or in float64 if q is. Nothing here waits for the device.
"""

from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn import functional as F

from lcx.kernels.attention.rules import Rules
from lcx.kernels.attention.strips import Strip, hidden, strip_of, transform_logits
from lcx.kernels.inputs import accumulator, without_autocast

CELLS = 2**24  # the logits in a strip, unless that would leave it fewer than FEWEST_QUERIES
FEWEST_QUERIES = 32


def attention(q: Tensor, k: Tensor, v: Tensor, rules: Rules, out: Tensor, lse: Tensor) -> None:
    k, v = _widened(k, v)
    for strip in _strips(q, k, rules):
        logits, _ = _logits(q, k, strip, rules)
        mixed, totals = weighted_values(logits, v[:, :, strip.keys])
        out[:, :, strip.queries] = mixed.flatten(1, 2)
        lse[:, :, strip.queries] = totals.flatten(1, 2)


def attention_backward(
    q: Tensor, k: Tensor, v: Tensor, out: Tensor, lse: Tensor, dout: Tensor, dlse: Tensor, rules: Rules,
    dq: Tensor, dk: Tensor, dv: Tensor,
) -> None:  # fmt: skip
    k, v = _widened(k, v)
    key_sums = torch.zeros_like(k)
    value_sums = torch.zeros_like(v)
    scale = rules.scale_for(q)
    with without_autocast(q):  # a backward pass may be started under it
        for strip in _strips(q, k, rules):
            logits, gain = _logits(q, k, strip, rules)
            weights = _probabilities(logits, _grouped(lse, k, strip))
            upstream = _grouped(dout, k, strip)
            shift = (upstream * _grouped(out, k, strip)).sum(-1) - _grouped(dlse, k, strip)
            dlogits = product(upstream, v[:, :, strip.keys].mT).sub_(shift[..., None]).mul_(weights)
            if gain is not None:
                dlogits *= gain
            dq[:, :, strip.queries] = product(dlogits, k[:, :, strip.keys]).flatten(1, 2) * scale
            key_sums[:, :, strip.keys].add_(dlogits.flatten(2, 3).mT @ _grouped(q, k, strip).flatten(2, 3), alpha=scale)
            value_sums[:, :, strip.keys].add_(weights.flatten(2, 3).mT @ upstream.flatten(2, 3))
    dk.copy_(key_sums)
    dv.copy_(value_sums)


def key_weights(q: Tensor, k: Tensor, lse: Tensor, rules: Rules, largest: Tensor, total: Tensor) -> None:
    for strip, weights in _weights(q, k, lse, rules):
        largest[:, :, strip.keys].clamp_(min=weights.amax(2))
        total[:, :, strip.keys].add_(weights.sum(2))


def block_maxima(q: Tensor, k: Tensor, lse: Tensor, rules: Rules, maxima: Tensor) -> None:
    for strip, weights in _weights(q, k, lse, rules):
        by_column, columns = _pooled(weights, strip.keys, rules.block_size)
        by_block, rows = _pooled(by_column.mT, strip.queries, rules.block_size)
        maxima[:, :, rows, columns].clamp_(min=by_block.mT)


def product(grouped: Tensor, shared: Tensor) -> Tensor:
    """[batch, key heads, group, queries, n] times [batch, key heads, n, m], which is not copied for each head."""
    return (grouped.flatten(2, 3) @ shared).unflatten(2, grouped.shape[2:4])


def weighted_values(logits: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
    """The output and the log-sum-exp of a strip, whose logits are overwritten. A query that sees no key gets 0."""
    highest = logits.amax(-1, keepdim=True).clamp_(min=torch.finfo(logits.dtype).min)
    weights = logits.sub_(highest).exp_()
    total = weights.sum(-1, keepdim=True)  # at least 1, unless no key is seen
    return product(weights, v) / total.clamp(min=1), (highest + total.log())[..., 0]


def _strips(q: Tensor, k: Tensor, rules: Rules) -> Iterator[Strip]:
    batch, heads, queries, _ = q.shape
    step = max(CELLS // (batch * heads * k.shape[2]), FEWEST_QUERIES)
    for first in range(0, queries, step):
        yield strip_of(q, k, rules, first, min(first + step, queries))


def _logits(q: Tensor, k: Tensor, strip: Strip, rules: Rules) -> tuple[Tensor, Tensor | None]:
    """The strip's logits, with -inf where a key is hidden, and their derivative by the scaled products."""
    logits = product(_grouped(q, k, strip) * rules.scale_for(q), k[:, :, strip.keys].mT)
    gain = transform_logits(logits, strip.q_positions, strip.k_positions, rules)
    if (mask := hidden(strip, rules, k.shape[1])) is not None:
        logits.masked_fill_(mask, -torch.inf)
    return logits, gain


def _probabilities(logits: Tensor, lse: Tensor) -> Tensor:
    """In place of the logits. A query whose log-sum-exp is -inf gets zeros."""
    return logits.sub_(lse.masked_fill(lse.isneginf(), torch.inf)[..., None]).exp_()


def _weights(q: Tensor, k: Tensor, lse: Tensor, rules: Rules) -> Iterator[tuple[Strip, Tensor]]:
    """Each strip with its probabilities, [batch, heads, queries, keys]."""
    (k,) = _widened(k)
    for strip in _strips(q, k, rules):
        logits, _ = _logits(q, k, strip, rules)
        yield strip, _probabilities(logits, _grouped(lse, k, strip)).flatten(1, 2)


def _pooled(weights: Tensor, span: slice, size: int) -> tuple[Tensor, slice]:
    """The maximum in each block along the last axis, which holds the tokens of `span`, and which blocks those are."""
    blocks = slice(span.start // size, (span.stop + size - 1) // size)
    if blocks.stop - blocks.start == 1:
        return weights.amax(-1, keepdim=True), blocks
    return F.pad(weights, (span.start % size, -span.stop % size)).unflatten(-1, (-1, size)).amax(-1), blocks


def _grouped(by_query: Tensor, k: Tensor, strip: Strip) -> Tensor:
    """The strip's part of a tensor [batch, heads, queries, ...], with its heads in groups and in the dtype of k."""
    return by_query[:, :, strip.queries].to(k.dtype).unflatten(1, (k.shape[1], -1))


def _widened(*tensors: Tensor) -> list[Tensor]:
    return [tensor.to(accumulator(tensor)).contiguous() for tensor in tensors]
