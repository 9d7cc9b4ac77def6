"""The gated delta rule (Yang, Kautz and Hatamizadeh, ICLR 2025, arXiv 2412.06464).

Each token decays the state h, and then moves what h holds under its key towards its value, by a correction u. Within
a chunk, let a[t] be the decay from its start to token t, M[t, i] that from token i to t >= i, and e the last row of M.
With tokens as rows, the corrections solve a triangular system:

    A  = beta (k k^T) * M, below the diagonal        T = (1 + A)^-1        P = (q k^T) * M
    u  = T r, where r = beta (v - a k h)
    y  = a q h + P u
    h' = a[-1] h + k^T (e u)

Only h runs from chunk to chunk. Backward, dh does, by these lines, and the other gradients follow from dr and u:

    dr = T^T (P^T dy + e k dh')                      dP = dy u^T           dA = -dr u^T
    dh = a[-1] dh' + q^T (a dy) - k^T (a beta dr)
"""

from torch import Tensor

from lcx.kernels.backend import pick
from lcx.kernels.delta import chunked, reference
from lcx.kernels.inputs import accumulator, require, without_autocast
from lcx.kernels.recurrence import define_operator

__all__ = ["gated_delta_rule"]

CHUNK = {"cpu": 16, "triton": 64}


def gated_delta_rule(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    log_decay: Tensor,
    beta: Tensor,
    *,
    state: Tensor | None = None,
    backend: str | None = None,
) -> tuple[Tensor, Tensor]:
    """For each head, run h_t = exp(log_decay_t) (1 - beta_t k_t k_t^T) h_(t-1) + beta_t k_t v_t^T from `state`, or 0.

    Returns y_t = h_t^T q_t and the last h, both differentiable. q and k are [batch, length, heads, size], and are
    neither scaled nor normalised here. v and y are [batch, length, heads, d]. log_decay and beta are [batch, length,
    heads], and a token with 0 for both leaves h as it is. h is [batch, heads, size, d], in float32, or in float64 if v
    is. It stays bounded while log_decay <= 0 and beta |k|^2 lies between 0 and 2.
    """
    require("v", v, "floating-point", ["batch", "length", "heads", "d"], None)
    batch, length, heads, d = v.shape
    require("k", k, "floating-point", [batch, length, heads, "size"], v.device)
    size = k.shape[3]
    dtype = accumulator(v)
    state = v.new_zeros(batch, heads, size, d, dtype=dtype) if state is None else state
    require("q", q, "floating-point", k.shape, v.device)
    require("log_decay", log_decay, "floating-point", [batch, length, heads], v.device)
    require("beta", beta, "floating-point", [batch, length, heads], v.device)
    require("state", state, "floating-point", [batch, heads, size, d], v.device)

    backend = pick("delta", backend, v, size)
    operands = v.dtype if backend == "triton" else dtype  # a GPU's matrix products are fastest in 16 bits
    inputs = [tensor.to(operands) for tensor in (v, q, k)] + [tensor.to(dtype) for tensor in (log_decay, beta, state)]
    with without_autocast(v):
        if backend == "reference" or not v.numel() or not size:
            y, final = reference.gated_delta_rule(*(tensor.to(dtype) for tensor in inputs))
        elif backend == "chunked":
            y, final = chunked.gated_delta_rule(*inputs)
        else:
            y, final, _ = _operator(*(tensor.contiguous() for tensor in inputs), backend)
    return y.to(v.dtype), final


def _checkpoints_like(v: Tensor, state: Tensor, backend: str) -> Tensor:
    batch, heads, size, d = state.shape
    return state.new_empty(batch, heads, (v.shape[1] + CHUNK[backend] - 1) // CHUNK[backend], size, d)


_operator = define_operator("delta", __name__, "v q k log_decay beta", _checkpoints_like)
