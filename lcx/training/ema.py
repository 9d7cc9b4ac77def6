"""A moving average of a model's weights."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import AveragedModel


def moving_average(model: nn.Module, decay: float) -> AveragedModel:
    """It spans about the last tenth of the steps until `decay` spans fewer, so a short run forgets its start too."""

    def update(averages: Sequence[Tensor], weights: Sequence[Tensor], steps: Tensor | int) -> None:
        torch._foreach_lerp_(list(averages), list(weights), 1 - min(decay, (1 + int(steps)) / (10 + int(steps))))

    return AveragedModel(model, multi_avg_fn=update).requires_grad_(False)
