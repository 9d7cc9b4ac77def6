"""What the recurrences share: the torch.library operators around a back end's `forward` and `backward`."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from lcx.kernels.backend import implementation


def define_operator(
    name: str, package: str, inputs: str, checkpoints_like: Callable[..., Tensor], sizes: str = ""
) -> Callable[..., Any]:
    """An operator from (*inputs, state, backend, *sizes) to y, the final state and the checkpoints.

    The forward pass saves the state at the start of each chunk, and the backward pass replays the chunks from there.
    So nothing holds a state for every step.

    Args:
        name: Of the operator, in the namespace `lcx`.
        package: It has a module for each back end, with `forward(*inputs, state, y, final, checkpoints, *sizes)` and
            `backward(*inputs, checkpoints, dy, dfinal, *sizes)`.
        inputs: The tensors' names, with spaces between them. y is shaped like the first.
        checkpoints_like: Allocates the checkpoints, given the first input, the state, the back end and the sizes.
        sizes: The names of any whole numbers that the back end needs too.
    """
    count = len(inputs.split())
    tensors = ", ".join(f"Tensor {each}" for each in inputs.split())
    settings = ", ".join(["str backend", *(f"int {each}" for each in sizes.split())])

    def results(*arguments: Any) -> tuple[Tensor, Tensor, Tensor]:
        x, state = arguments[0], arguments[count]
        return x.new_empty(x.shape), torch.empty_like(state), checkpoints_like(x, *arguments[count:])

    @torch.library.custom_op(
        f"lcx::{name}", mutates_args=(), schema=f"({tensors}, Tensor state, {settings}) -> (Tensor, Tensor, Tensor)"
    )
    def forward(*arguments: Any) -> tuple[Tensor, Tensor, Tensor]:
        backend, *numbers = arguments[count + 1 :]
        outputs = results(*arguments)
        implementation(package, backend).forward(*arguments[: count + 1], *outputs, *numbers)
        return outputs

    @torch.library.custom_op(
        f"lcx::{name}_backward",
        mutates_args=(),
        schema=f"({tensors}, Tensor checkpoints, Tensor dy, Tensor dfinal, {settings}) -> Tensor[]",
    )
    def backward(*arguments: Any) -> list[Tensor]:
        given = arguments[:count]
        checkpoints, dy, dfinal, backend, *numbers = arguments[count:]
        gradients = implementation(package, backend).backward(
            *given, checkpoints, dy.contiguous(), dfinal.contiguous(), *numbers
        )
        return [gradient.to(like.dtype) for gradient, like in zip(gradients, (*given, dfinal), strict=True)]

    def save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor, Tensor]) -> None:
        ctx.settings = inputs[count + 1 :]
        ctx.final_shape = output[1].shape
        ctx.save_for_backward(*inputs[:count], output[2])
        ctx.mark_non_differentiable(output[2])
        ctx.set_materialize_grads(False)  # or autograd would fill a tensor of zeros as large as the checkpoints

    def differentiate(ctx: Any, dy: Tensor | None, dfinal: Tensor | None, _: None) -> tuple[Tensor | None, ...]:
        x, *_others, checkpoints = saved = ctx.saved_tensors
        dy = torch.zeros_like(x) if dy is None else dy
        dfinal = checkpoints.new_zeros(ctx.final_shape) if dfinal is None else dfinal
        return *backward(*saved, dy, dfinal, *ctx.settings), *(None for _ in ctx.settings)

    def gradients_like(*arguments: Any) -> list[Tensor]:
        return [like.new_empty(like.shape) for like in (*arguments[:count], arguments[count + 2])]

    forward.register_fake(results)
    backward.register_fake(gradients_like)
    forward.register_autograd(differentiate, setup_context=save)
    return forward
