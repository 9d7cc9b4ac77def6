"""Attention as its definition reads, with the whole table of logits in memory."""

import torch
from torch import Tensor
from torch.nn import functional as F

from lcx.kernels.attention.rules import Rules
from lcx.kernels.inputs import accumulator


def attention(q: Tensor, k: Tensor, v: Tensor, rules: Rules) -> tuple[Tensor, Tensor]:
    logits = _logits(q, k, rules)
    visible = _visible(q, k, rules)
    if rules.sink_logits is not None:  # one more key, whose value is 0
        logits = torch.cat([logits, rules.sink_logits.to(logits.dtype)[:, None, None].expand(*q.shape[:3], 1)], 3)
        visible = F.pad(visible, (0, 1), value=True)
        v = F.pad(v, (0, 0, 0, 1))
    blind = ~visible.any(-1, keepdim=True)
    # A row of -inf alone would give NaN gradients, so blind queries are cleared afterwards.
    logits = logits.masked_fill(~(visible | blind), -torch.inf)
    out = (logits.softmax(-1) @ _for_each_query_head(v, q)).masked_fill(blind, 0)
    return out.to(q.dtype), logits.logsumexp(-1).masked_fill(blind[..., 0], -torch.inf)


@torch.enable_grad()
def attention_gradients(
    q: Tensor, k: Tensor, v: Tensor, lse: Tensor, dout: Tensor, delta: Tensor, rules: Rules
) -> tuple[Tensor, Tensor, Tensor]:
    q, k, v = (each.clone().requires_grad_() for each in (q, k, v))
    hidden = ~_visible(q, k, rules) | lse[..., None].isneginf()
    weights = (_logits(q, k, rules) - lse[..., None]).masked_fill(hidden, -torch.inf).exp()
    gains = dout.to(lse.dtype) @ _for_each_query_head(v, q).mT - delta[..., None]
    dq, dk, dv = torch.autograd.grad((weights * gains).sum(), (q, k, v))
    return dq, dk, dv


def key_weights(q: Tensor, k: Tensor, lse: Tensor, rules: Rules) -> tuple[Tensor, Tensor]:
    weights = F.pad(_weights(q, k, lse, rules), (0, 0, 0, 1))  # so that no queries give a maximum of 0
    return weights.amax(2), weights.sum(2)


def block_maxima(q: Tensor, k: Tensor, lse: Tensor, rules: Rules) -> Tensor:
    size = rules.block_size
    weights = F.pad(_weights(q, k, lse, rules), (0, -k.shape[2] % size, 0, -q.shape[2] % size))
    return weights.unflatten(3, (weights.shape[3] // size, size)).amax(4).unflatten(2, (-1, size)).amax(3)


def _weights(q: Tensor, k: Tensor, lse: Tensor, rules: Rules) -> Tensor:
    counted = _visible(q, k, rules) & (lse[..., None] != -torch.inf)
    return (_logits(q, k, rules) - lse[..., None]).exp().masked_fill(~counted, 0)


def _logits(q: Tensor, k: Tensor, rules: Rules) -> Tensor:
    logits = q.to(accumulator(q)) @ _for_each_query_head(k, q).mT * rules.scale_for(q)
    if rules.softcap is not None:
        logits = rules.softcap * torch.tanh(logits / rules.softcap)
    if rules.tau is None and rules.alibi is None:
        return logits
    distance = torch.sub(*_positions(q, k, rules)).abs().to(logits.dtype)
    if rules.tau is not None:
        f = torch.log1p(distance / rules.tau)
        logits = (1 + 2 * f).sqrt() * logits - 2 * f
    if rules.alibi is not None:
        logits = logits - rules.alibi[:, None, None].to(logits.dtype) * distance
    return logits


def _visible(q: Tensor, k: Tensor, rules: Rules) -> Tensor:
    """[batch or 1, heads or 1, queries, keys]"""
    q_positions, k_positions = _positions(q, k, rules)
    visible = torch.ones(1, 1, q.shape[2], k.shape[2], dtype=torch.bool, device=q.device)
    if rules.causal:
        visible = visible & (k_positions <= q_positions)
    if rules.window is not None:
        near = (q_positions - k_positions).abs() < rules.window
        visible = visible & (near | (k_positions < rules.sinks) if rules.sinks else near)
    if rules.key_mask is not None:
        visible = visible & rules.key_mask[:, None, None, :]
    if rules.q_segments is not None and rules.k_segments is not None:
        k_segments = rules.k_segments[:, None, None, :]
        visible = visible & ((rules.q_segments[:, None, :, None] == k_segments) | (k_segments < 0))
    if rules.block_mask is not None:
        rows, columns = (torch.arange(x.shape[2], device=q.device) // rules.block_size for x in (q, k))
        visible = visible & rules.block_mask[:, :, rows[:, None], columns]
    return visible


def _positions(q: Tensor, k: Tensor, rules: Rules) -> tuple[Tensor, Tensor]:
    if rules.q_positions is not None and rules.k_positions is not None:
        return rules.q_positions[:, None, :, None].long(), rules.k_positions[:, None, None, :].long()
    queries, keys = q.shape[2], k.shape[2]
    return torch.arange(keys - queries, keys, device=q.device)[:, None], torch.arange(keys, device=q.device)


def _for_each_query_head(shared: Tensor, q: Tensor) -> Tensor:
    return shared.to(accumulator(q)).repeat_interleave(q.shape[1] // shared.shape[1], dim=1)
