"""The gated delta rule as its definition reads, one token at a time and with no chunks."""

import torch
from torch import Tensor


def gated_delta_rule(
    v: Tensor, q: Tensor, k: Tensor, log_decay: Tensor, beta: Tensor, h: Tensor
) -> tuple[Tensor, Tensor]:
    outputs = [v[:, :0]]
    by_token = (tensor.unbind(1) for tensor in (q, k, v, log_decay.exp(), beta))
    for q_t, k_t, v_t, decay_t, beta_t in zip(*by_token, strict=True):
        h = decay_t[..., None, None] * h
        correction = beta_t[..., None] * (v_t - (h * k_t[..., None]).sum(2))
        h = h + k_t[..., None] * correction[..., None, :]
        outputs.append((h * q_t[..., None]).sum(2)[:, None])
    return torch.cat(outputs, dim=1), h
