"""The diffusion transformer, with a slot for the token mixer."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lcx.core.block import Block
from lcx.core.errors import UserError
from lcx.core.mixer import Context, MixerFactory
from lcx.core.options import Count, Probability
from lcx.models.denoiser.base import AdaptiveNorm, Conditioning, Denoiser, ImageShape, zeroed
from lcx.models.dropout import Dropout


class DiTLayer(Block):
    def __init__(self, mixer: nn.Module, dim: int, hidden: int, dropout: float) -> None:
        super().__init__()
        self.mixer_norm = AdaptiveNorm(dim, dim)
        self.mixer = mixer
        self.mlp_norm = AdaptiveNorm(dim, dim)
        self.mlp = nn.Sequential(nn.Linear(dim, hidden), nn.GELU(), Dropout(dropout), nn.Linear(hidden, dim))
        self.gates = zeroed(nn.Linear(dim, 2 * dim))

    def forward(self, x: Tensor, embedding: Tensor, ctx: Context) -> Tensor:
        mixer_gate, mlp_gate = self.gates(embedding)[:, None].chunk(2, dim=-1)
        x = x + mixer_gate * self.mixer(self.mixer_norm(x, embedding), ctx)
        return x + mlp_gate * self.mlp(self.mlp_norm(x, embedding))


class DiT(Denoiser):
    """Peebles and Xie, "Scalable Diffusion Models with Transformers", 2023, with adaLN-Zero.

    Unlike theirs it works on pixels, learns its position embeddings, and predicts no variance. Patches go row by row.
    """

    no_weight_decay = ("places",)

    def __init__(
        self,
        *,
        spec: ImageShape,
        mixer: MixerFactory,
        patch: Count,
        dim: Count,
        heads: Count,
        layers: Count,
        hidden: Count | None,
        dropout: Probability,
    ) -> None:
        super().__init__()
        channels, *grid = spec.shape
        if (common := math.gcd(*grid)) % patch:
            divisors = [size for size in range(1, common + 1) if common % size == 0]
            raise UserError(f"model.patch={patch} does not divide images of {grid}. Choose among {divisors}.")
        self.patch = patch
        length = math.prod(grid) // patch**2
        self.conditioning = Conditioning(len(spec.classes), dim)
        self.embed = nn.Conv2d(channels, dim, patch, stride=patch)
        self.places = nn.Parameter(0.5 * torch.randn(length, dim))
        mixers = [mixer(dim=dim, heads=heads, causal=False, layer=layer, length=length) for layer in range(layers)]
        self.layers = nn.ModuleList(DiTLayer(each, dim, hidden or 4 * dim, dropout) for each in mixers)
        self.norm = AdaptiveNorm(dim, dim)
        self.head = zeroed(nn.Linear(dim, channels * patch**2))

    def forward(self, x: Tensor, time: Tensor, label: Tensor, ctx: Context) -> Tensor:
        embedding = self.conditioning(time, label)
        patches = F.pixel_unshuffle(x, self.patch)
        part = ctx.split_sequence(len(self.places), causal=False)
        tokens = F.linear(part.take(patches.flatten(2).mT), self.embed.weight.flatten(1), self.embed.bias)
        tokens = tokens + part.take(self.places[None])
        ctx = part.context(ctx)
        for layer in self.layers:
            tokens = layer(tokens, embedding, ctx)
        guessed = part.join(self.head(self.norm(tokens, embedding)))
        return F.pixel_shuffle(guessed.mT.unflatten(2, patches.shape[2:]), self.patch)
