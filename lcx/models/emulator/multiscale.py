"""The multiscale implicit emulator."""

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated, Literal

import torch
from pydantic import Field
from torch import Tensor, nn

from lcx.core.errors import UserError
from lcx.core.mixer import Context, MixerFactory
from lcx.core.options import Count, Natural, Probability
from lcx.models.emulator.base import Emulator, FieldShape
from lcx.models.unet.body import UNetBody
from lcx.models.unet.layers import Convolution, PositionOffsets, enlarge, norm, pool

EMBEDDING = 32


class Multiscale(Emulator):
    """Jiang et al., "Hierarchical Implicit Neural Emulators", NeurIPS 2025.

    One pass refines each coarse draft of the future by a level, and starts a new one. We depart from the paper thus:

    - With `residual`, each head predicts its level's difference from the present field, which learns faster on a small
      budget. Were it the difference from the level's own last draft, the drafts would drift away in a rollout.
    - Convolutions wrap around a periodic domain, and learned offsets tell them where they are. On any other
      domain, the Fourier layers pad the grid with zeros.
    - The mode has a learned embedding. A draft enters through two convolutions, and is enlarged by repeating cells.
    """

    def __init__(
        self,
        *,
        spec: FieldShape,
        mixer: MixerFactory,
        levels: Count,
        ratios: list[Count],
        history: Literal[1, 2],
        residual: bool,
        widths: Annotated[list[Count], Field(min_length=1)],
        blocks: Count,
        modes: Natural,
        heads: Count,
        layers: Count,
        dropout: Probability,
    ) -> None:
        super().__init__()
        self.history = history
        self.ratios = ratios[: levels - 1]
        self.residual = residual
        _require_fit(spec.grid, levels, self.ratios, len(widths))
        channels = len(spec.channels)
        deepest = len(widths) - 1

        def convolution(inputs: int, outputs: int) -> Convolution:
            return Convolution(len(spec.grid), inputs, outputs, spec.periodic)

        self.modes = nn.Sequential(nn.Embedding(levels, EMBEDDING), nn.Linear(EMBEDDING, EMBEDDING), nn.SiLU())
        self.stem = nn.Sequential(convolution(history * channels, widths[0]), PositionOffsets(widths[0], spec.grid))
        self.body = UNetBody(
            grid=spec.grid, periodic=spec.periodic, widths=widths, blocks=blocks, modes=modes, embedding=EMBEDDING,
            dropout=dropout, mixer=mixer, heads=heads, layers=layers, pads_fourier=spec.pads_transforms,
        )  # fmt: skip
        # A level is read from the coarsest stage that pools onto it, and joins the encoder one stage above that.
        self.exits = [min(deepest, _halvings(ratio)) for ratio in (1, *self.ratios)]
        self.entries = [max(0, min(deepest, _halvings(ratio) - 1)) for ratio in self.ratios]
        self.inlets = nn.ModuleList(
            nn.Sequential(convolution(channels, widths[stage]), nn.SiLU(), convolution(widths[stage], widths[stage]))
            for stage in self.entries
        )
        self.outlets = nn.ModuleList(nn.Sequential(norm(widths[stage]), nn.SiLU()) for stage in self.exits)
        self.heads = nn.ModuleList(convolution(widths[stage], channels) for stage in self.exits)
        with torch.no_grad():
            for parameter in self.heads.parameters():
                parameter.mul_(0.1)  # so that a residual model starts close to persistence

    def forward(self, past: Tensor, drafts: Sequence[Tensor], mode: Tensor, ctx: Context) -> list[Tensor]:
        added: defaultdict[int, Tensor] = defaultdict(lambda: past.new_zeros(()))
        for draft, inlet, stage in zip(drafts, self.inlets, self.entries, strict=True):
            added[stage] = added[stage] + enlarge(inlet(draft), self.body.grids[stage])
        features = self.body(self.stem(past.flatten(1, 2)), self.modes(mode), ctx, added)
        outputs = [
            head(pool(outlet(features[stage]), ratio >> stage))
            for head, outlet, stage, ratio in zip(self.heads, self.outlets, self.exits, (1, *self.ratios), strict=True)
        ]
        if not self.residual:
            return outputs
        return [pool(past[:, -1], ratio) + change for ratio, change in zip((1, *self.ratios), outputs, strict=True)]


def _halvings(ratio: int) -> int:
    return (ratio & -ratio).bit_length() - 1


def _require_fit(grid: list[int], levels: int, ratios: list[int], stages: int) -> None:
    common = math.gcd(*grid)
    remedy = "or cut the grid with data.crop=[...]"
    if len(ratios) < levels - 1 or any(coarser % finer for finer, coarser in pairwise(ratios)):
        raise UserError(
            f"model.levels={levels} needs {levels - 1} model.ratios, each a multiple of the last, and has {ratios}."
        )
    if any(common % ratio for ratio in ratios):
        divisors = [size for size in range(1, common + 1) if common % size == 0]
        raise UserError(f"model.ratios={ratios} do not divide the grid of {grid}. Choose among {divisors}, {remedy}.")
    if common % 2 ** (stages - 1):
        raise UserError(
            f"model.widths has {stages} stages, so the grid of {grid} must be a multiple of {2 ** (stages - 1)}. "
            f"List at most {_halvings(common) + 1}, {remedy}."
        )
