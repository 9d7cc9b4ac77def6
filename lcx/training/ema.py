"""A moving average of a model's weights."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel

from lcx.core.task import InputT, ModelT, ScoredT, Task, TrainT


def moving_average(model: nn.Module, decay: float) -> AveragedModel:
    """An exponential moving average of a model's weights.

    It spans about the last tenth of the steps until `decay` spans fewer, so a short run forgets its start too.
    """

    def update(averages: Sequence[Tensor], weights: Sequence[Tensor], steps: Tensor | int) -> None:
        torch._foreach_lerp_(list(averages), list(weights), 1 - min(decay, (1 + int(steps)) / (10 + int(steps))))

    return AveragedModel(model, multi_avg_fn=update).requires_grad_(False)


class AveragedTask(Task[ModelT, TrainT, ScoredT, InputT]):
    """A task that trains `model`, and is scored with `average`, the moving average of its weights."""

    scored_model = "average.module"

    def __init__(self, model: ModelT, decay: float) -> None:
        super().__init__(model)
        self.average = moving_average(model, decay)

    @property
    def averaged_model(self) -> ModelT:
        """The model with the averaged weights."""
        assert isinstance(self.average.module, type(self.model))
        return self.average.module

    def optimizer_step(self, *arguments: Any, **options: Any) -> None:
        super().optimizer_step(*arguments, **options)
        self.average.update_parameters(self.model)
