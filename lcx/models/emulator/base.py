"""The contract of an emulator, and the one that changes nothing."""

from collections.abc import Sequence
from typing import ClassVar, Protocol

import torch
from torch import Tensor, nn

from lcx.core.mixer import Context


class FieldShape(Protocol):
    """What a model needs of the data's spec."""

    @property
    def channels(self) -> list[str]: ...

    @property
    def trained_grid(self) -> list[int]: ...

    @property
    def wraps(self) -> list[bool]:
        """Whether each axis is periodic."""

    @property
    def padded_axes(self) -> list[bool]:
        """Whether Fourier layers pad each axis, so that they do not wrap around it."""

    @property
    def condition_channels(self) -> int: ...

    @property
    def parameters(self) -> list[str]: ...


class StepConditions(Protocol):
    """What a step is given and does not predict. A width is 0 where the data has none."""

    @property
    def fields(self) -> Tensor:
        """The static fields and the forcing, [batch, condition_channels, *grid]."""

    @property
    def parameters(self) -> Tensor:
        """[batch, parameters]."""

    @property
    def mask(self) -> Tensor | None:
        """True at the cells that the task keeps as they are, [batch, channels, *grid]."""


class Emulator(nn.Module):
    """Level 0 is the field. Level l is a draft of the field l steps later, pooled by `ratios[l - 1]`."""

    history: int = 1
    ratios: Sequence[int] = ()
    takes_finer_grids: ClassVar[bool] = False
    """Whether it can step fields on a finer grid than it was trained on."""

    def forward(self, past: Tensor, drafts: Sequence[Tensor], mode: Tensor, ctx: Context) -> list[Tensor]:
        """Each level, one step on.

        `past` is [batch, history, channels, *grid], with the present last. `mode` counts each sample's drafts that
        exist, and the others are zeros. While some are missing, only the first of those is wanted, at its own time.
        """
        raise NotImplementedError


class ConditionedEmulator(Emulator):
    """An emulator that is also given the step's static fields, forcing and parameters."""

    def forward(
        self, past: Tensor, drafts: Sequence[Tensor], mode: Tensor, ctx: Context, given: StepConditions | None = None
    ) -> list[Tensor]:
        """As `Emulator.forward`. `given` may be left out where the data has no conditions."""
        raise NotImplementedError


class Persistence(Emulator):
    takes_finer_grids = True

    def forward(self, past: Tensor, drafts: Sequence[Tensor], mode: Tensor, ctx: Context) -> list[Tensor]:
        return [past[:, -1]]


def input_channels(spec: FieldShape, history: int) -> int:
    """The width of `stacked_inputs`."""
    return history * len(spec.channels) + spec.condition_channels + len(spec.parameters)


def stacked_inputs(past: Tensor, given: StepConditions | None) -> Tensor:
    """The frames and the conditions as channels, with each parameter as a constant field."""
    frames = past.flatten(1, 2)
    if given is None:
        return frames
    grid = frames.shape[2:]
    constants = given.parameters.view(*given.parameters.shape, *[1] * len(grid)).expand(-1, -1, *grid)
    return torch.cat([frames, given.fields.to(frames.dtype), constants.to(frames.dtype)], dim=1)
