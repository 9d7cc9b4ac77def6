"""Mamba-2's scan, the state space duality (Dao and Gu, 2024, arXiv 2405.21060).

With one decay for a whole head, a chunk of steps is a few matrix products. Let u = delta x, let g be the running sum of
delta A within the chunk and G its last value, and let M[t, i] = exp(g[t] - g[i]) for i <= t. From the state h:

    y  = ((C B^T) * M) u + exp(g) C h
    h' = exp(G) h + B^T (exp(G - g) u)

Only the second line runs chunk after chunk. With W = (dy u^T) * M, the gradients are:

    du = ((C B^T) * M)^T dy + exp(G - g) B dh'
    dC = W B + exp(g) dy h^T
    dB = W^T C + exp(G - g) u dh'^T
    dh = exp(G) dh' + C^T (exp(g) dy)

The gradient of step r's delta A is the sum of every term whose decay spans that step: the pairs i < r <= t of
W * (C B^T), the old state's part in y at t >= r, the part of u at i < r in the new state, and exp(G) h . dh'.
"""

from torch import Tensor

from lcx.kernels.backend import pick
from lcx.kernels.inputs import accumulator, require, without_autocast
from lcx.kernels.recurrence import define_operator
from lcx.kernels.ssd import reference

__all__ = ["chunked_scan"]

CHUNK = {"cpu": 16, "triton": 64, "chunked": 64}


def chunked_scan(
    x: Tensor,
    delta: Tensor,
    A: Tensor,
    B: Tensor,
    C: Tensor,
    D: Tensor | None = None,
    *,
    state: Tensor | None = None,
    backend: str | None = None,
) -> tuple[Tensor, Tensor]:
    """For each head, run h_t = exp(delta_t A) h_(t-1) + delta_t B_t x_t^T from h = `state`, or from 0.

    Returns y_t = h_t^T C_t + D x_t and the last h, both differentiable. x and y are [batch, length, heads, d], and
    delta is [batch, length, heads]. A and D are [heads]. B and C are [batch, length, groups, state], and each group
    serves a run of adjacent heads. h is [batch, heads, state, d], in float32, or in float64 if x is.
    """
    require("x", x, "floating-point", ["batch", "length", "heads", "d"], None)
    batch, length, heads, d = x.shape
    require("B", B, "floating-point", [batch, length, "groups", "state"], x.device)
    groups, size = B.shape[2:]
    dtype = accumulator(x)
    if not groups or heads % groups:
        raise ValueError(f"The {heads} heads cannot be shared evenly among the {groups} groups of B and C.")
    D = x.new_zeros(heads) if D is None else D
    state = x.new_zeros(batch, heads, size, d, dtype=dtype) if state is None else state
    require("delta", delta, "floating-point", [batch, length, heads], x.device)
    require("A", A, "floating-point", [heads], x.device)
    require("C", C, "floating-point", B.shape, x.device)
    require("D", D, "floating-point", [heads], x.device)
    require("state", state, "floating-point", [batch, heads, size, d], x.device)

    backend = pick("ssd", backend, x, max(size, d))
    if not x.numel() or not size:
        backend = "reference"
    operands = x.dtype if backend == "triton" else dtype  # a GPU's matrix products are fastest in 16 bits
    dtypes = operands, dtype, dtype, operands, operands, dtype, dtype
    inputs = [tensor.to(kind).contiguous() for tensor, kind in zip((x, delta, A, B, C, D, state), dtypes, strict=True)]
    with without_autocast(x):
        y, final, *_ = reference.chunked_scan(*inputs) if backend == "reference" else _operator(*inputs, backend)
    return y.to(x.dtype), final


def _checkpoints_like(x: Tensor, state: Tensor, backend: str) -> Tensor:
    batch, heads, size, d = state.shape
    return state.new_empty(batch, heads, (x.shape[1] + CHUNK[backend] - 1) // CHUNK[backend], size, d)


_operator = define_operator("ssd", __name__, "x delta A B C D", _checkpoints_like)
