"""The contract of an emulator, and the one that changes nothing."""

from collections.abc import Sequence
from typing import Protocol

from torch import Tensor, nn

from lcx.core.mixer import Context


class FieldShape(Protocol):
    @property
    def channels(self) -> list[str]: ...

    @property
    def grid(self) -> list[int]: ...

    @property
    def periodic(self) -> bool: ...

    @property
    def pads_transforms(self) -> bool:
        """Whether Fourier layers pad the grid, so that they do not wrap around."""


class Emulator(nn.Module):
    """Level 0 is the field. Level l is a draft of the field l steps later, pooled by `ratios[l - 1]`."""

    history: int = 1
    ratios: Sequence[int] = ()

    def forward(self, past: Tensor, drafts: Sequence[Tensor], mode: Tensor, ctx: Context) -> list[Tensor]:
        """Each level, one step on.

        `past` is [batch, history, channels, *grid], with the present last. `mode` counts each sample's drafts that
        exist, and the others are zeros. While some are missing, only the first of those is wanted, at its own time.
        """
        raise NotImplementedError


class Persistence(Emulator):
    def forward(self, past: Tensor, drafts: Sequence[Tensor], mode: Tensor, ctx: Context) -> list[Tensor]:
        return [past[:, -1]]
