"""What the two scans share: the torch.library operators around a back end's `forward` and `backward`."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from lcx.kernels.backend import implementation


def define_operator(name: str, package: str, checkpoints_like: Callable[..., Tensor]) -> Callable[..., Any]:
    """An operator from (x, delta, A, B, C, D, state, backend), all contiguous, to y and the final state.

    The forward pass saves the state at the start of each chunk in `checkpoints_like(x, state, backend)`, and the
    backward pass replays the chunks from there. So nothing holds a state for every step.
    """

    def results(x: Tensor, state: Tensor, backend: str) -> tuple[Tensor, Tensor, Tensor]:
        return torch.empty_like(x), torch.empty_like(state), checkpoints_like(x, state, backend)

    @torch.library.custom_op(f"lcx::{name}", mutates_args=())
    def forward(
        x: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor, state: Tensor, backend: str
    ) -> tuple[Tensor, Tensor, Tensor]:
        y, final, checkpoints = results(x, state, backend)
        implementation(package, backend).forward(x, delta, A, B, C, D, state, y, final, checkpoints)
        return y, final, checkpoints

    @torch.library.custom_op(f"lcx::{name}_backward", mutates_args=())
    def backward(
        x: Tensor, delta: Tensor, A: Tensor, B: Tensor, C: Tensor, D: Tensor, checkpoints: Tensor,
        dy: Tensor, dfinal: Tensor, backend: str,
    ) -> list[Tensor]:  # fmt: skip
        inputs = x, delta, A, B, C, D
        gradients = implementation(package, backend).backward(
            *inputs, checkpoints, dy.contiguous(), dfinal.contiguous()
        )
        return [gradient.to(like.dtype) for gradient, like in zip(gradients, (*inputs, dfinal), strict=True)]

    def save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor, Tensor]) -> None:
        ctx.backend = inputs[7]
        ctx.final_shape = output[1].shape
        ctx.save_for_backward(*inputs[:6], output[2])
        ctx.mark_non_differentiable(output[2])
        ctx.set_materialize_grads(False)  # or autograd would fill a tensor of zeros as large as the checkpoints

    def differentiate(ctx: Any, dy: Tensor | None, dfinal: Tensor | None, _: None) -> tuple[Tensor | None, ...]:
        x, *_others, checkpoints = saved = ctx.saved_tensors
        dy = torch.zeros_like(x) if dy is None else dy
        dfinal = checkpoints.new_zeros(ctx.final_shape) if dfinal is None else dfinal
        return *backward(*saved, dy, dfinal, ctx.backend), None

    forward.register_fake(lambda *arguments: results(arguments[0], *arguments[6:]))
    backward.register_fake(lambda *arguments: [like.new_empty(like.shape) for like in (*arguments[:6], arguments[8])])
    forward.register_autograd(differentiate, setup_context=save)
    return forward
