"""The UNet between its first convolution and its heads."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import pairwise

import torch
from torch import Tensor, nn

from lcx.core.errors import UserError
from lcx.core.mixer import Context, MixerFactory
from lcx.models.unet.grids import ByAxis, cropped, enlarge, pool
from lcx.models.unet.layers import MixingBlock, ResidualBlock, pointwise


class UNetBody(nn.Module):
    """Stage i has `widths[i]` channels on the grid halved i times (Ronneberger et al., 2015; Ho et al., 2020).

    Each stage has one skip connection, where diffusion UNets have one for each block. Halving an odd size drops the
    last cell, unless `rounds_up` is set.
    """

    def __init__(
        self,
        *,
        grid: Sequence[int],
        periodic: ByAxis,
        widths: Sequence[int],
        blocks: int,
        modes: int,
        embedding: int,
        dropout: float,
        mixer: MixerFactory,
        heads: int,
        layers: int,
        pads_fourier: ByAxis = False,
        rounds_up: bool = False,
    ) -> None:
        super().__init__()
        if widths[-1] % heads:
            raise UserError(
                f"model.heads={heads} does not divide the last of model.widths={widths}. Change one of them."
            )
        rounded = math.ceil if rounds_up else math.floor
        self.grids = [[rounded(size / 2**stage) for size in grid] for stage in range(len(widths))]
        block = partial(
            ResidualBlock,
            periodic=periodic,
            modes=modes,
            embedding=embedding,
            dropout=dropout,
            pads_fourier=pads_fourier,
        )
        stages = list(zip(widths, self.grids, strict=True))
        self.encoder = nn.ModuleList(
            nn.ModuleList(block(width, cells) for _ in range(blocks)) for width, cells in stages
        )
        self.decoder = nn.ModuleList(
            nn.ModuleList(block(width, cells) for _ in range(blocks)) for width, cells in stages
        )
        pairs = list(pairwise(widths))
        self.widen = nn.ModuleList(pointwise(len(grid), narrow, wide) for narrow, wide in pairs)
        self.narrow = nn.ModuleList(pointwise(len(grid), wide, narrow) for narrow, wide in pairs)
        length = torch.Size(self.grids[-1]).numel()
        self.bottom = nn.ModuleList(
            MixingBlock(mixer(dim=widths[-1], heads=heads, causal=False, layer=layer, length=length), widths[-1])
            for layer in range(layers)
        )

    def forward(self, x: Tensor, embedding: Tensor, ctx: Context, added: Mapping[int, Tensor]) -> list[Tensor]:
        """The decoder's features at each stage. `added` holds features that join the encoder, by stage."""
        skips = []
        for stage, grid in enumerate(self.grids):
            x = self.widen[stage - 1](cropped(pool(x, 2), grid)) if stage else x
            x = through(self.encoder[stage], x + added[stage] if stage in added else x, embedding)
            skips.append(x)
        for mixing in self.bottom:
            x = mixing(x, ctx)
        features = [through(self.decoder[-1], x, embedding)]
        for stage in reversed(range(len(self.grids) - 1)):
            x = skips[stage] + enlarge(self.narrow[stage](features[0]), self.grids[stage])
            features.insert(0, through(self.decoder[stage], x, embedding))
        return features


def through(blocks: nn.Module, x: Tensor, embedding: Tensor) -> Tensor:
    """`x` after each of a list of residual blocks."""
    for block in blocks.children():
        x = block(x, embedding)
    return x
