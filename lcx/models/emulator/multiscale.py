"""The multiscale implicit emulator."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor, nn

from lcx.core.errors import UserError
from lcx.core.mixer import Context, MixerFactory
from lcx.core.options import Count, Natural, Probability
from lcx.models.emulator.base import ConditionedEmulator, FieldShape, StepConditions, input_channels, stacked_inputs
from lcx.models.unet.body import UNetBody, through
from lcx.models.unet.grids import enlarge, pool
from lcx.models.unet.layers import Convolution, PositionOffsets, ResidualBlock, norm

EMBEDDING = 32


class Multiscale(ConditionedEmulator):
    """Jiang et al., "Hierarchical Implicit Neural Emulators", NeurIPS 2025.

    One pass refines each coarse draft of the future by a level, and starts a new one. We depart from the paper thus:

    - With `residual`, each head predicts its level's difference from the present field, which learns faster on a small
      budget. Were it the difference from the level's own last draft, the drafts would drift away in a rollout.
    - Convolutions wrap around a periodic axis, and learned offsets tell them where they are. Along any other axis,
      the Fourier layers pad the grid with zeros.
    - The mode has a learned embedding. A draft enters through two convolutions, not one, before its `draft_blocks`
      blocks, and is enlarged by repeating cells.
    """

    def __init__(
        self,
        *,
        spec: FieldShape,
        mixer: MixerFactory,
        levels: Count,
        ratios: list[Count],
        history: Count,
        residual: bool,
        widths: Annotated[list[Count], Field(min_length=1)],
        blocks: Count,
        draft_blocks: Natural,
        modes: Natural,
        heads: Count,
        layers: Count,
        dropout: Probability,
    ) -> None:
        super().__init__()
        self.history = history
        self.ratios = ratios[: levels - 1]
        self.residual = residual
        _require_ratios(levels, self.ratios)
        grid = spec.trained_grid
        channels = len(spec.channels)
        deepest = len(widths) - 1

        def convolution(inputs: int, outputs: int) -> Convolution:
            return Convolution(len(grid), inputs, outputs, spec.wraps)

        def blocks_by_draft(stages: Sequence[int]) -> nn.ModuleList:
            block = partial(
                ResidualBlock, periodic=spec.wraps, modes=modes, embedding=EMBEDDING, dropout=dropout,
                pads_fourier=spec.padded_axes,
            )  # fmt: skip
            grids = [[math.ceil(size / ratio) for size in grid] for ratio in self.ratios]
            return nn.ModuleList(
                nn.ModuleList(block(widths[stage], cells) for _ in range(draft_blocks))
                for stage, cells in zip(stages, grids, strict=True)
            )

        self.modes = nn.Sequential(nn.Embedding(levels, EMBEDDING), nn.Linear(EMBEDDING, EMBEDDING), nn.SiLU())
        self.stem = nn.Sequential(
            convolution(input_channels(spec, history), widths[0]), PositionOffsets(widths[0], grid, spec.wraps)
        )
        self.body = UNetBody(
            grid=grid, periodic=spec.wraps, widths=widths, blocks=blocks, modes=modes, embedding=EMBEDDING,
            dropout=dropout, mixer=mixer, heads=heads, layers=layers, pads_fourier=spec.padded_axes, rounds_up=True,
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
        self.inlet_blocks = blocks_by_draft(self.entries)
        self.head_blocks = blocks_by_draft(self.exits[1:])

    def forward(
        self, past: Tensor, drafts: Sequence[Tensor], mode: Tensor, ctx: Context, given: StepConditions | None = None
    ) -> list[Tensor]:
        embedding = self.modes(mode)
        added: defaultdict[int, Tensor] = defaultdict(lambda: past.new_zeros(()))
        for draft, inlet, blocks, stage in zip(drafts, self.inlets, self.inlet_blocks, self.entries, strict=True):
            added[stage] = added[stage] + enlarge(through(blocks, inlet(draft), embedding), self.body.grids[stage])
        features = self.body(self.stem(stacked_inputs(past, given)), embedding, ctx, added)
        outputs = []
        for level, (stage, ratio) in enumerate(zip(self.exits, (1, *self.ratios), strict=True)):
            x = pool(self.outlets[level](features[stage]), ratio >> stage)
            if level:
                x = through(self.head_blocks[level - 1], x, embedding)
            output = self.heads[level](x)
            outputs.append(pool(past[:, -1], ratio) + output if self.residual else output)
        return outputs


def _halvings(ratio: int) -> int:
    return (ratio & -ratio).bit_length() - 1


def _require_ratios(levels: int, ratios: list[int]) -> None:
    if len(ratios) < levels - 1 or any(coarser % finer for finer, coarser in pairwise(ratios)):
        raise UserError(
            f"model.levels={levels} needs {levels - 1} model.ratios, each a multiple of the last, and has {ratios}."
        )
