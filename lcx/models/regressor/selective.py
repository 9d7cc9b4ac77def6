"""A selective state-space layer with nothing around it."""

import math

import torch
from torch import Tensor, nn

from lcx.core.mixer import Context
from lcx.core.options import Count
from lcx.kernels.scan import selective_scan
from lcx.models.regressor.base import PromptShape, Regressor, as_tokens


class Selective(Regressor):
    """Jiang et al., "Trained Mamba Emulates Online Gradient Descent for In-Context Linear Regression", NeurIPS 2025.

    A is -I and the step is ln 2 / N, so that the state halves over the prompt. Only B and C train. Of the paper's
    channels we run the label's alone, since the prediction reads no other.
    """

    def __init__(self, *, spec: PromptShape, state: Count) -> None:
        super().__init__()
        self.step = math.log(2) / spec.shots
        self.to_b = nn.Linear(spec.dim + 1, state)
        self.to_c = nn.Linear(spec.dim + 1, state)
        for projection in (self.to_b, self.to_c):
            nn.init.normal_(projection.weight)
            nn.init.zeros_(projection.bias)

    @property
    def product(self) -> Tensor:
        """C'[B b], [dim, dim + 1], which the theorem takes to [beta I, 0]."""
        return self.to_c.weight[:, :-1].T @ self.to_b.weight

    def forward(self, x: Tensor, y: Tensor, query: Tensor, ctx: Context) -> Tensor:
        tokens = as_tokens(x, y, query)
        labels = tokens[..., -1:]
        b = self.to_b(tokens)
        c = self.to_c(tokens)
        held = -math.expm1(-self.step) / self.step  # the scan takes step * B, and an exact hold is (1 - alpha) B
        decay = -tokens.new_ones(1, b.shape[-1])
        return selective_scan(labels, torch.full_like(labels, self.step), decay, held * b, c)[:, -1, 0]
