"""A denoiser for very small images."""

import math

from torch import Tensor, nn

from lcx.core.block import Block
from lcx.core.mixer import Context
from lcx.core.options import Count, Probability
from lcx.models.denoiser.base import AdaptiveNorm, Conditioning, Denoiser, ImageShape, zeroed
from lcx.models.dropout import Dropout

EMBEDDING = 64


class Layer(Block):
    def __init__(self, dim: int, dropout: float) -> None:
        super().__init__()
        self.norm = AdaptiveNorm(dim, EMBEDDING)
        self.mlp = nn.Sequential(nn.Linear(dim, dim), nn.SiLU(), Dropout(dropout), nn.Linear(dim, dim))

    def forward(self, x: Tensor, embedding: Tensor) -> Tensor:
        return x + self.mlp(self.norm(x, embedding))


class MLP(Denoiser):
    """Residual layers on all pixels at once."""

    def __init__(self, *, spec: ImageShape, dim: Count, layers: Count, dropout: Probability) -> None:
        super().__init__()
        self.conditioning = Conditioning(len(spec.classes), EMBEDDING)
        self.embed = nn.Linear(math.prod(spec.shape), dim)
        self.layers = nn.ModuleList(Layer(dim, dropout) for _ in range(layers))
        self.head = zeroed(nn.Linear(dim, math.prod(spec.shape)))

    def forward(self, x: Tensor, time: Tensor, label: Tensor, ctx: Context) -> Tensor:
        embedding, hidden = self.conditioning(time, label), self.embed(x.flatten(1))[:, None]
        for layer in self.layers:
            hidden = layer(hidden, embedding)
        return self.head(hidden).view_as(x)
