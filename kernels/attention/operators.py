"""The attention kernels as torch.library operators, which autograd and torch.compile take as single steps.

Each allocates its results, and has the back end's function of the same name fill them in.
"""

from typing import Any

import torch
from torch import Tensor

from lcx.kernels.attention.rules import SCHEMA, Rules
from lcx.kernels.backend import implementation
from lcx.kernels.inputs import accumulator


def _operator(name: str, tensors: str, returns: int, allocate: Any) -> Any:
    count = len(tensors.split())
    inputs = ", ".join(f"Tensor {tensor}" for tensor in tensors.split())
    schema = f"({inputs}, str backend, {SCHEMA}) -> ({', '.join(['Tensor'] * returns)})"

    def run(*arguments: Any) -> Any:
        results = allocate(*arguments)
        backend, *rules = arguments[count:]
        fill = getattr(implementation(__package__, backend), name)
        fill(*arguments[:count], Rules(*rules), *(results if returns > 1 else [results]))
        return results

    operator = torch.library.custom_op(f"lcx::{name}", run, mutates_args=(), schema=schema)
    operator.register_fake(allocate)
    return operator


def _heads_side_by_side(like: Tensor) -> Tensor:
    """Laid out as [batch, length, heads, d], which the projections on either side take without a copy."""
    return torch.empty_permuted(like.shape, (0, 2, 1, 3), dtype=like.dtype, device=like.device)


def _out_and_lse(q: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    return _heads_side_by_side(q), q.new_empty(q.shape[:3], dtype=accumulator(q))


def _gradients(q: Tensor, k: Tensor, v: Tensor, *_: Any) -> tuple[Tensor, ...]:
    return tuple(_heads_side_by_side(tensor) for tensor in (q, k, v))


def _two_for_each_key(q: Tensor, k: Tensor, *_: Any) -> tuple[Tensor, ...]:
    return tuple(q.new_zeros(*q.shape[:2], k.shape[2], dtype=accumulator(q)) for _ in range(2))


def _one_for_each_block(q: Tensor, k: Tensor, _lse: Tensor, _backend: str, *rules: Any) -> Tensor:
    size = Rules(*rules).block_size
    return q.new_zeros(*q.shape[:2], *((x.shape[2] + size - 1) // size for x in (q, k)), dtype=accumulator(q))


attention = _operator("attention", "q k v", 2, _out_and_lse)
attention_backward = _operator("attention_backward", "q k v out lse dout dlse", 3, _gradients)
key_weights = _operator("key_weights", "q k lse", 2, _two_for_each_key)
block_maxima = _operator("block_maxima", "q k lse", 1, _one_for_each_block)


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    options = inputs[3:]
    ctx.plain_options = [None if isinstance(option, Tensor) else option for option in options]
    ctx.save_for_backward(*inputs[:3], *output, *(option if isinstance(option, Tensor) else None for option in options))


def _backward(ctx: Any, dout: Tensor, dlse: Tensor) -> tuple[Tensor | None, ...]:
    q, k, v, out, lse, *tensors = ctx.saved_tensors
    options = [plain if tensor is None else tensor for plain, tensor in zip(ctx.plain_options, tensors, strict=True)]
    return *attention_backward(q, k, v, out, lse, dout, dlse, *options), *[None] * len(options)


attention.register_autograd(_backward, setup_context=_save)
