"""A denoiser whose cost hardly grows with the image."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lcx.core.mixer import Context
from lcx.core.options import Auto, Count, Probability
from lcx.models.denoiser.base import AdaptiveNorm, Conditioning, Denoiser, ImageShape, zeroed
from lcx.models.denoiser.mlp import EMBEDDING, Layer

PATCHES_ALONG = 8
NARROWEST = 24
WIDEST = 64
SQUEEZE = 3


class PatchMLP(Denoiser):
    """An MLP on all patches at once lays out the image, and a convolution over the patches fills in their detail.

    A patch has fewer channels than pixel values, unless the image is small. An image fits through that, but its noise
    does not, so this model is meant for `task.target=image`.

    Args:
        spec: The images' shape and classes.
        patch: The side of a patch. `auto` gives at most 8 patches along the longer side, of at least 2 by 2 pixels.
        width: The channels of a patch. `auto` is its number of pixel values, kept within 24 to 64.
        dim: The width of the MLP.
        layers: Its residual layers.
        dropout: The dropout within those.
    """

    def __init__(
        self,
        *,
        spec: ImageShape,
        patch: Count | Auto,
        width: Count | Auto,
        dim: Count,
        layers: Count,
        dropout: Probability,
    ) -> None:
        super().__init__()
        channels, *sides = spec.shape
        self.patch = max(2, math.ceil(max(sides) / PATCHES_ALONG)) if patch == "auto" else patch
        self.grid = [math.ceil(side / self.patch) for side in sides]
        values = channels * self.patch**2
        width = min(max(values, NARROWEST), WIDEST) if width == "auto" else width
        narrow = math.ceil(width / SQUEEZE)
        self.conditioning = Conditioning(len(spec.classes), EMBEDDING)
        self.stem = nn.Linear(values, width)
        self.squeeze = nn.Linear(width, narrow)
        self.embed = nn.Linear(math.prod(self.grid) * narrow, dim)
        self.layers = nn.ModuleList(Layer(dim, dropout) for _ in range(layers))
        self.norm = AdaptiveNorm(dim, EMBEDDING)
        self.unembed = nn.Linear(dim, math.prod(self.grid) * narrow)
        self.widen = nn.Linear(narrow, width)
        self.skip_gate = nn.Linear(EMBEDDING, width)
        self.detail = nn.Conv2d(width, width, 3, padding=1)
        self.head = zeroed(nn.Linear(width, values))

    def forward(self, x: Tensor, time: Tensor, label: Tensor, ctx: Context) -> Tensor:
        rows, columns = x.shape[2:]
        embedding = self.conditioning(time, label)
        padded = F.pad(x, [0, -columns % self.patch, 0, -rows % self.patch])
        patches = self.stem(F.pixel_unshuffle(padded, self.patch).flatten(2).mT)  # [batch, patches, width]

        hidden = self.embed(self.squeeze(patches).flatten(1))[:, None]
        for layer in self.layers:
            hidden = layer(hidden, embedding)
        layout = self.unembed(self.norm(hidden, embedding)).view(*patches.shape[:2], -1)

        patches = torch.addcmul(self.widen(layout), patches, self.skip_gate(embedding)[:, None])
        patches = patches + self.detail(F.silu(patches).mT.unflatten(2, self.grid)).flatten(2).mT
        guessed = self.head(F.silu(patches)).mT.unflatten(2, self.grid)
        return F.pixel_shuffle(guessed, self.patch)[:, :, :rows, :columns]
