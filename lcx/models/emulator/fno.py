"""The Fourier neural operator."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lcx.core.block import Block
from lcx.core.mixer import Context
from lcx.core.options import Count
from lcx.models.emulator.base import ConditionedEmulator, FieldShape, StepConditions, input_channels, stacked_inputs
from lcx.models.unet.fourier import hermitian, lowest, spread, transformed_grid, truncated
from lcx.models.unet.grids import ByAxis, cropped
from lcx.models.unet.layers import PositionOffsets, pointwise


class FourierLayer(Block):
    """A matrix for each of the lowest wavenumbers beside a pointwise one. It takes `grid`, or any that is finer."""

    def __init__(self, dim: int, grid: Sequence[int], modes: int, padded: ByAxis = False) -> None:
        super().__init__()
        self.padded = padded
        self.local = pointwise(len(grid), dim, dim)
        self.weight = nn.Parameter(torch.randn(*lowest(modes, transformed_grid(grid, padded)), dim, dim, 2) / dim)

    def forward(self, x: Tensor) -> Tensor:
        axes = tuple(range(2, x.ndim))
        grid = transformed_grid(x.shape[2:], self.padded)
        weight = torch.view_as_complex(self.weight)
        spectrum = torch.fft.rfftn(x.to(self.weight.dtype), grid, axes)
        mixed = torch.einsum("bi...,...io->bo...", truncated(spectrum, weight.shape[:-2]), weight)
        filtered = torch.fft.irfftn(hermitian(spread(mixed, spectrum.shape[2:]), grid), grid, axes)
        return F.gelu(self.local(x) + cropped(filtered, x.shape[2:]).to(x.dtype))


class FNO(ConditionedEmulator):
    """Li et al., "Fourier Neural Operator for Parametric Partial Differential Equations", ICLR 2021.

    Learned offsets stand for its coordinate channels. `residual` predicts the change. An axis that is not periodic is
    padded with zeros in each layer, and `modes` counts waves across the padded grid.
    """

    takes_finer_grids = True

    def __init__(
        self, *, spec: FieldShape, history: Count, residual: bool, dim: Count, layers: Count, modes: Count
    ) -> None:
        super().__init__()
        self.history = history
        self.residual = residual
        grid = spec.trained_grid
        self.network = nn.Sequential(
            pointwise(len(grid), input_channels(spec, history), dim),
            PositionOffsets(dim, grid, spec.wraps),
            *(FourierLayer(dim, grid, modes, spec.padded_axes) for _ in range(layers)),
            pointwise(len(grid), dim, 2 * dim),
            nn.GELU(),
            pointwise(len(grid), 2 * dim, len(spec.channels)),
        )

    def forward(
        self, past: Tensor, drafts: Sequence[Tensor], mode: Tensor, ctx: Context, given: StepConditions | None = None
    ) -> list[Tensor]:
        output = self.network(stacked_inputs(past, given))
        return [past[:, -1] + output if self.residual else output]
