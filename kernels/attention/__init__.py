"""The attention primitive, on which every softmax mixer runs."""

import torch
from torch import Tensor

from lcx.kernels.attention import reference
from lcx.kernels.backend import pick

__all__ = ["attention"]


def attention(
    q: Tensor, k: Tensor, v: Tensor, *, causal: bool, key_mask: Tensor | None = None, backend: str | None = None
) -> tuple[Tensor, Tensor]:
    """Softmax attention with logits q.k / sqrt(d). Returns the output and the logits' log-sum-exp, both differentiable.

    q and the output are [batch, heads, queries, d], k and v [batch, heads, keys, d], and the log-sum-exp
    [batch, heads, queries]. `causal` aligns the last query with the last key. `key_mask`, [batch, keys], is False
    at padding. A query that sees no key has output 0 and log-sum-exp -inf.
    """
    _check_inputs(q, k, v, key_mask)
    if key_mask is None:
        key_mask = k.new_ones(k.shape[0], k.shape[2], dtype=torch.bool)
    dtype = torch.promote_types(q.dtype, torch.float32)
    inputs = q.to(dtype), k.to(dtype), v.to(dtype)
    with torch.autocast(q.device.type, enabled=False):
        if pick("attention", backend, q.device) == "cpu":
            from lcx.kernels.attention import cpu  # Numba takes a moment to import.

            out, lse = cpu.attention(*inputs, key_mask, causal)
        else:
            out, lse = reference.attention(*inputs, key_mask, causal)
    return out.to(q.dtype), lse


def _check_inputs(q: Tensor, k: Tensor, v: Tensor, key_mask: Tensor | None) -> None:
    if q.ndim != 4 or k.ndim != 4 or k.shape != v.shape or (*q.shape[:2], q.shape[3]) != (*k.shape[:2], k.shape[3]):
        raise ValueError(
            "q must be [batch, heads, queries, d], and k and v [batch, heads, keys, d]; "
            f"got {list(q.shape)}, {list(k.shape)} and {list(v.shape)}."
        )
    if not q.is_floating_point() or not q.device == k.device == v.device:
        raise ValueError(f"q, k and v must be floating-point and on one device; got {q.dtype} on {q.device}.")
    mask_shape = [k.shape[0], k.shape[2]]
    if key_mask is not None and (list(key_mask.shape) != mask_shape or key_mask.dtype != torch.bool):
        raise ValueError(f"key_mask must be boolean {mask_shape}; got {key_mask.dtype} {list(key_mask.shape)}.")
