"""A moving average of a model's weights."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any, Self

import torch
from torch import Tensor, nn

from lcx.core.task import InputT, ModelT, ScoredT, Task, TrainT


class MovingAverage(nn.Module):
    """An exponential moving average of a model's weights, in `module`.

    It spans about the last tenth of the steps until `decay` spans fewer, so a short run forgets its start too. torch's
    `AveragedModel` counts the steps on the device, and so makes the host wait for a GPU at each.
    """

    n_averaged: Tensor

    def __init__(self, model: nn.Module, decay: float) -> None:
        super().__init__()
        self.module = deepcopy(model).requires_grad_(False)
        self.decay = decay
        self.register_buffer("n_averaged", torch.tensor(0))

    def forward(self, *arguments: Any, **options: Any) -> Any:
        return self.module(*arguments, **options)

    @torch.no_grad()
    def update_parameters(self, model: nn.Module) -> None:
        """Move the average towards the weights of `model`, and copy its buffers."""
        averages: list[Tensor] = list(self.module.parameters())
        weights: list[Tensor] = list(model.parameters())
        copied = list(zip(self.module.buffers(), model.buffers(), strict=True))
        if steps := int(self.n_averaged):
            torch._foreach_lerp_(averages, weights, 1 - min(self.decay, (1 + steps) / (10 + steps)))
        else:
            copied += zip(averages, weights, strict=True)
        for own, theirs in copied:
            own.copy_(theirs)
        self.n_averaged += 1

    def _apply(self, change: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """The count stays on the host when the module moves."""
        self.module._apply(change, recurse)
        return self


class AveragedTask(Task[ModelT, TrainT, ScoredT, InputT]):
    """A task that trains `model`, and is scored with `average`, the moving average of its weights."""

    scored_model = "average.module"

    def __init__(self, model: ModelT, decay: float) -> None:
        super().__init__(model)
        self.average = MovingAverage(model, decay)

    @property
    def averaged_model(self) -> ModelT:
        """The model with the averaged weights."""
        assert isinstance(self.average.module, type(self.model))
        return self.average.module

    def optimizer_step(self, *arguments: Any, **options: Any) -> None:
        super().optimizer_step(*arguments, **options)
        self.average.update_parameters(self.model)
