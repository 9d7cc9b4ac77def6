"""Attention as its definition reads, with the whole table of logits in memory."""

import torch
from torch import Tensor


def attention(q: Tensor, k: Tensor, v: Tensor, key_mask: Tensor, causal: bool) -> tuple[Tensor, Tensor]:
    queries, keys = q.shape[2], k.shape[2]
    visible = key_mask[:, None, None, :]
    if causal:
        visible = visible & torch.ones(queries, keys, dtype=torch.bool, device=q.device).tril(keys - queries)
    blind = ~visible.any(-1, keepdim=True)
    # A row of -inf alone would give NaN gradients, so blind queries are cleared afterwards.
    logits = (q @ k.mT * q.shape[-1] ** -0.5).masked_fill(~(visible | blind), -torch.inf)
    out = (logits.softmax(-1) @ v).masked_fill(blind, 0)
    return out, logits.logsumexp(-1).masked_fill(blind[..., 0], -torch.inf)
