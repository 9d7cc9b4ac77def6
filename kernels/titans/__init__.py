"""The learning rule of Titans' memory (Behrouz, Zhong and Mirrokni, NeurIPS 2025, arXiv 2501.00663).

The memory M is an MLP with SiLU and no biases. Token t's surprise u_t is the gradient of |M(k_t) - v_t|^2, and for each
weight matrix

    S_t = eta_t S_(t-1) - theta_t u_t        M_t = (1 - alpha_t) M_(t-1) + S_t

Within a chunk, every u_t is taken at the chunk's first weights W, so it is a product X_t^T E_t of a layer's input and
error, and M_t is a weighted sum of W, the incoming momentum S and those products. No token needs its own weights.

We add a guard against divergence. Where a step would move M(k) further than it does in a linear memory with a unit key,
it is cut back to that: u_t is divided by its excess, |u_t|^2 / |E_t of the last layer|^2, if that is over 1.
"""

import itertools
from operator import index

from torch import Tensor

from lcx.kernels.backend import pick
from lcx.kernels.inputs import accumulator, require, require_count, without_autocast
from lcx.kernels.recurrence import define_operator
from lcx.kernels.titans import chunked, reference, writes
from lcx.kernels.titans.state import Gates, State, packed, retrieve, unpacked

__all__ = ["Gates", "State", "retrieve", "write_and_read"]


def write_and_read(
    q: Tensor, k: Tensor, v: Tensor, gates: Gates, state: State, chunk: int, *, backend: str | None = None
) -> tuple[Tensor, State]:
    """Write each token's key and value into the memory, and then read its query.

    Args:
        q: [batch, length, heads, d], as are k and v. None of them is normalised here.
        gates: Each [batch, length, heads].
        state: The memory before the first token. Its hidden layers must have one width.
        chunk: The tokens whose surprises are taken at the same weights. It changes the result.
        backend: By default the run's.

    Returns:
        M_t(q_t), shaped like q, and the state after the last whole chunk. Both are differentiable. To go on, give that
        state with the tokens since then. It is in float32, as all the arithmetic is, or in float64 if v is.
    """
    require("v", v, "floating-point", ["batch", "length", "heads", "d"], None)
    require("q", q, "floating-point", v.shape, v.device)
    require("k", k, "floating-point", v.shape, v.device)
    for name, gate in zip(Gates._fields, gates, strict=True):
        require(name, gate, "floating-point", v.shape[:3], v.device)
    require_count("chunk", chunk, 1)
    sizes = _layer_sizes(state, v)

    result_dtype, dtype = v.dtype, accumulator(v)
    q, k, v = (tensor.to(dtype) for tensor in (q, k, v))
    gates = Gates(*(gate.to(dtype) for gate in gates))
    state = State(*([matrix.to(dtype) for matrix in part] for part in state))
    backend = pick("titans", backend, v, chunk)
    with without_autocast(v):
        if backend == "reference" or not v.numel() or not sizes[1]:
            read, state = reference.write_and_read(q, k, v, gates, state, chunk)
        elif backend == "cpu":
            sequences = (tensor.contiguous() for tensor in (v, q, k, *gates))
            read, final, _ = _operator(*sequences, packed(state), backend, chunk, len(sizes) - 1, sizes[1])
            state = unpacked(final, sizes)
        else:
            write = writes.in_one_kernel if backend == "triton" else chunked.write
            read, state = chunked.write_and_read(q, k, v, gates, state, chunk, write)
    return read.to(result_dtype), state


def _layer_sizes(state: State, v: Tensor) -> list[int]:
    """The widths of the memory's input, hidden layers and output."""
    batch, _, heads, d = v.shape
    if not state.weights or len(state.weights) != len(state.momenta):
        raise ValueError(
            "The state needs a layer or more, each with weights and momenta; got "
            f"{len(state.weights)} and {len(state.momenta)}."
        )
    require("weights[0]", state.weights[0], "floating-point", [batch, heads, d, "hidden"], v.device)
    sizes = [index(size) for size in (d, *[state.weights[0].shape[3]] * (len(state.weights) - 1), d)]
    for name, matrices in zip(State._fields, state, strict=True):
        for layer, shape in enumerate(itertools.pairwise(sizes)):
            require(f"{name}[{layer}]", matrices[layer], "floating-point", [batch, heads, *shape], v.device)
    return sizes


def _checkpoints_like(v: Tensor, state: Tensor, _backend: str, chunk: int, *_: int) -> Tensor:
    return state.new_empty(*state.shape[:2], (v.shape[1] + chunk - 1) // chunk, *state.shape[2:])


_operator = define_operator("titans", __name__, "v q k theta log_eta log_kept", _checkpoints_like, "chunk depth hidden")
