"""Score networks on random features, whose losses are quadratic."""

from typing import Protocol

import torch
from torch import Tensor, nn

from lcx.core.options import Count


class GameShape(Protocol):
    @property
    def games(self) -> int: ...

    @property
    def players(self) -> int: ...


class RandomFeatures(nn.Module):
    """s(x, t) = A relu(W x + U e(t)) / m, for each player of each game, with x a number and only A trained.

    From Das et al., "Principled Long-Tailed Generative Modeling via Diffusion Models", NeurIPS 2025. The time's
    embedding, e(t) = (1, exp(-t)), is our choice. It all is in float64, since a gap at round-off is to be seen.
    """

    def __init__(self, *, spec: GameShape, features: Count) -> None:
        super().__init__()
        self.hidden: Tensor
        self.register_buffer("hidden", torch.randn(spec.games, spec.players, 3, features, dtype=torch.float64))
        self.readout = nn.Parameter(torch.zeros(spec.games, spec.players, features, dtype=torch.float64))

    def features(self, game: int, x: Tensor, time: Tensor) -> Tensor:
        """The random features, [players, points, m], for points and times of one axis."""
        inputs = torch.stack([x, torch.ones_like(x), (-time).exp().expand_as(x)], dim=-1)
        return (inputs @ self.hidden[game]).relu() / self.hidden.shape[-1]

    def forward(self, game: int, x: Tensor, time: Tensor) -> Tensor:
        """Every player's score, [players, points]."""
        return (self.features(game, x, time) @ self.readout[game, :, :, None])[..., 0]
