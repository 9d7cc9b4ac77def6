"""Mamba's selective scan (Gu and Dao, 2023, arXiv 2312.00752)."""

import torch
from torch import Tensor

from lcx.kernels.backend import pick
from lcx.kernels.scan import reference

__all__ = ["selective_scan"]


def selective_scan(
    x: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor | None = None, *, backend: str | None = None
) -> Tensor:
    """Run h_t = exp(delta_t A) h_(t-1) + delta_t B_t x_t from h = 0, and return y_t = C_t . h_t + D x_t.

    x, delta and y are [batch, length, width]; A is [width, state]; B and C are [batch, length, state]; D is [width].
    The state is held in float32, or in float64 if x is.
    """
    _check_inputs(x, delta, A, B, C, D)
    dtype = torch.promote_types(x.dtype, torch.float32)
    inputs = [tensor.to(dtype) for tensor in (x, delta, A, B, C)]
    with torch.autocast(x.device.type, enabled=False):
        if pick("scan", backend, x.device) == "cpu":
            from lcx.kernels.scan import cpu  # Numba takes a moment to import.

            y = cpu.selective_scan(*inputs)
        else:
            y = reference.selective_scan(*inputs)
    return (y if D is None else torch.addcmul(y, x, D)).to(x.dtype)


def _check_inputs(x: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor | None) -> None:
    if x.ndim != 3 or A.ndim != 2 or not x.is_floating_point():
        raise ValueError(
            "x must be floating-point [batch, length, width] and A [width, state]; "
            f"got {x.dtype} {list(x.shape)} and {list(A.shape)}."
        )
    (batch, length, width), state = x.shape, A.shape[1]
    for name, tensor, shape in (
        ("delta", delta, [batch, length, width]),
        ("A", A, [width, state]),
        ("B", B, [batch, length, state]),
        ("C", C, [batch, length, state]),
        ("D", D, [width]),
    ):
        if tensor is not None and (list(tensor.shape) != shape or tensor.device != x.device):
            raise ValueError(f"{name} must be {shape} on {x.device}; got {list(tensor.shape)} on {tensor.device}.")
