"""The Fourier neural operator."""

from collections.abc import Sequence
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lcx.core.block import Block
from lcx.core.mixer import Context
from lcx.core.options import Count
from lcx.models.emulator.base import Emulator, FieldShape
from lcx.models.unet.layers import PositionOffsets, cropped_like, hermitian, lowest, pointwise, spread, transformed_grid


class FourierLayer(Block):
    def __init__(self, dim: int, grid: Sequence[int], modes: int, padded: bool = False) -> None:
        super().__init__()
        self.grid = transformed_grid(grid, padded)
        self.local = pointwise(len(grid), dim, dim)
        self.weight = nn.Parameter(torch.randn(*lowest(modes, self.grid), dim, dim, 2) / dim)

    def forward(self, x: Tensor) -> Tensor:
        axes = tuple(range(2, x.ndim))
        weight = torch.view_as_complex(self.weight)
        spectrum = torch.fft.rfftn(x.to(self.weight.dtype), self.grid, axes)
        low = spectrum[..., : weight.shape[-3]]
        if len(self.grid) == 2:
            rows = len(weight)
            low = torch.cat([low[:, :, : (rows + 1) // 2], low[:, :, self.grid[0] - rows // 2 :]], dim=2)
        mixed = hermitian(torch.einsum("bi...,...io->bo...", low, weight), self.grid)
        filtered = torch.fft.irfftn(spread(mixed, spectrum.shape[2:]), self.grid, axes)
        return F.gelu(self.local(x) + cropped_like(filtered, x))


class FNO(Emulator):
    """Li et al., "Fourier Neural Operator for Parametric Partial Differential Equations", ICLR 2021.

    Learned offsets stand for its coordinate channels, so it is tied to one grid. `residual` predicts the change.
    A domain that is not periodic is padded with zeros in each layer, and `modes` counts waves across the padded grid.
    """

    def __init__(
        self, *, spec: FieldShape, history: Literal[1, 2], residual: bool, dim: Count, layers: Count, modes: Count
    ) -> None:
        super().__init__()
        self.history = history
        self.residual = residual
        channels = len(spec.channels)
        dimensions = len(spec.grid)
        self.network = nn.Sequential(
            pointwise(dimensions, history * channels, dim),
            PositionOffsets(dim, spec.grid),
            *(FourierLayer(dim, spec.grid, modes, spec.pads_transforms) for _ in range(layers)),
            pointwise(dimensions, dim, 2 * dim),
            nn.GELU(),
            pointwise(dimensions, 2 * dim, channels),
        )

    def forward(self, past: Tensor, drafts: Sequence[Tensor], mode: Tensor, ctx: Context) -> list[Tensor]:
        output = self.network(past.flatten(1, 2))
        return [past[:, -1] + output if self.residual else output]
