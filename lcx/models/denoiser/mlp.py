"""A denoiser for very small images."""

import logging
import math

from torch import Tensor, nn

from lcx.core.block import Block
from lcx.core.mixer import Context
from lcx.core.options import Count, Probability
from lcx.models.denoiser.base import AdaptiveNorm, Conditioning, Denoiser, ImageShape, zeroed
from lcx.models.dropout import Dropout

log = logging.getLogger(__name__)

EMBEDDING = 64


class Layer(Block):
    def __init__(self, dim: int, dropout: float) -> None:
        super().__init__()
        self.norm = AdaptiveNorm(dim, EMBEDDING)
        self.mlp = nn.Sequential(nn.Linear(dim, dim), nn.SiLU(), Dropout(dropout), nn.Linear(dim, dim))

    def forward(self, x: Tensor, embedding: Tensor) -> Tensor:
        return x + self.mlp(self.norm(x, embedding))


class MLP(Denoiser):
    """Residual layers on all pixels at once.

    Where the pixels outnumber `dim`, their noise cannot pass through the layers, so a share of the input goes round.
    """

    def __init__(self, *, spec: ImageShape, dim: Count, layers: Count, dropout: Probability) -> None:
        super().__init__()
        self.conditioning = Conditioning(len(spec.classes), EMBEDDING)
        self.embed = nn.Linear(math.prod(spec.shape), dim)
        self.layers = nn.ModuleList(Layer(dim, dropout) for _ in range(layers))
        self.head = zeroed(nn.Linear(dim, math.prod(spec.shape)))
        self.bypass = zeroed(nn.Linear(EMBEDDING, 1)) if math.prod(spec.shape) > dim else None
        if self.bypass:
            log.warning("model=mlp is narrower than images of %s, and will blur them. Try model=patch_mlp.", spec.shape)

    def forward(self, x: Tensor, time: Tensor, label: Tensor, ctx: Context) -> Tensor:
        embedding = self.conditioning(time, label)
        hidden = self.embed(x.flatten(1))[:, None]
        for layer in self.layers:
            hidden = layer(hidden, embedding)
        noise = self.head(hidden).view_as(x)
        return noise if self.bypass is None else noise + x * self.bypass(embedding)[..., None, None]
