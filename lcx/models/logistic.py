"""The chance of success as a function of a task's length."""

from typing import Protocol

import torch
from torch import nn

from lcx.core.options import NonNegative


class Agents(Protocol):
    @property
    def models(self) -> list[str]: ...


class Logistic(nn.Module):
    """sigmoid(a + b log2 length) for each model that was tried. `penalty` is on b, for weights that add up to 1.

    After Kwa, West et al., "Measuring AI Ability to Complete Long Software Tasks" (arXiv 2503.14499).
    """

    def __init__(self, *, spec: Agents, penalty: NonNegative) -> None:
        super().__init__()
        self.penalty = penalty
        self.lines = nn.Parameter(torch.zeros(len(spec.models), 2, dtype=torch.float64))
