"""Mamba's selective scan (Gu and Dao, 2023, arXiv 2312.00752)."""

from torch import Tensor
from torch.nn import functional as F

from lcx.kernels.backend import pick
from lcx.kernels.inputs import accumulator, require, without_autocast
from lcx.kernels.recurrence import define_operator
from lcx.kernels.scan import reference

__all__ = ["selective_scan", "selective_scan_with_state"]

CHUNK = {"cpu": 16, "triton": 8, "chunked": 64}  # steps from one checkpoint to the next
CHANNELS = 16  # that a thread or a program takes


def selective_scan(
    x: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor | None = None, *, backend: str | None = None
) -> Tensor:
    """Run h_t = exp(delta_t A) h_(t-1) + delta_t B_t x_t from h = 0, and return y_t = C_t . h_t + D x_t.

    x, delta and y are [batch, length, width]; A is [width, state]; B and C are [batch, length, state]; D is [width].
    The state is held in float32, or in float64 if x is.
    """
    return selective_scan_with_state(x, delta, A, B, C, D, backend=backend)[0]


def selective_scan_with_state(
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
    """`selective_scan` from h = `state`, [batch, width, state]. Returns y and the last h, both differentiable."""
    require("x", x, "floating-point", ["batch", "length", "width"], None)
    batch, length, width = x.shape
    require("A", A, "floating-point", [width, "state"], x.device)
    size = A.shape[1]
    dtype = accumulator(x)
    D = x.new_zeros(width) if D is None else D
    state = x.new_zeros(batch, width, size, dtype=dtype) if state is None else state
    require("delta", delta, "floating-point", x.shape, x.device)
    require("B", B, "floating-point", [batch, length, size], x.device)
    require("C", C, "floating-point", [batch, length, size], x.device)
    require("D", D, "floating-point", [width], x.device)
    require("state", state, "floating-point", [batch, width, size], x.device)

    backend = pick("scan", backend, x, size)
    result_dtype = x.dtype
    A, D, state = (tensor.to(dtype) for tensor in (A, D, state))
    if backend != "triton":  # Triton widens the sequences as it loads them
        x, delta, B, C = (tensor.to(dtype) for tensor in (x, delta, B, C))
    with without_autocast(x):
        if backend == "reference" or not x.numel() or not size:
            y, final = reference.selective_scan(x, delta, A, B, C, D, state)
        else:
            y, final = _run(x, delta, A, B, C, D, state, backend)
    return y.to(result_dtype), final


def _run(
    x: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor, state: Tensor, backend: str
) -> tuple[Tensor, Tensor]:
    """The kernels take whole tiles of channels, with the channels last in every tensor."""
    width = x.shape[2]
    A = A.mT
    state = state.mT
    if spare := -width % CHANNELS:
        x, delta, A, D, state = (F.pad(tensor, (0, spare)) for tensor in (x, delta, A, D, state))
    y, final, _ = _operator(*(tensor.contiguous() for tensor in (x, delta, A, B, C, D, state)), backend)
    return (y[..., :width], final[..., :width].mT) if spare else (y, final.mT)


def _checkpoints_like(x: Tensor, state: Tensor, backend: str) -> Tensor:
    batch, length, width = x.shape
    chunks = (length + CHUNK[backend] - 1) // CHUNK[backend]
    if backend == "chunked":
        return state.new_empty(batch, chunks, *state.shape[1:])
    return state.new_empty(batch, width // CHANNELS, chunks, state.shape[1], CHANNELS)


_operator = define_operator("scan", __name__, "x delta A B C D", _checkpoints_like)
