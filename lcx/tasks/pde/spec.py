"""What a model and a checkpoint know of the fields."""

from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor

from lcx.core.errors import UserError
from lcx.models.unet.grids import pool

REVISION = 2


@dataclass(frozen=True, kw_only=True)
class FieldSpec:
    channels: list[str]
    grid: list[int]
    periodic: bool | list[bool]
    """For all axes, or for each where they differ. `wraps` always has it by axis."""
    is_vorticity: bool
    mean: list[float]
    std: list[float]
    stored_grid: list[int]
    """The grid before cropping and coarsening."""
    split: list[float]
    coarsen: int
    frame_stride: int
    horizon: int
    training_frames: int
    """The number of frames in the shortest training trajectory, at the stride."""
    seen: dict[str, int]
    """By a mark that a trajectory has wherever it is, how far into it training and selection went."""
    seen_frames: str = ""
    """The hashes of stored frames that went to training or selection, in base64."""
    revision: int = 1
    """The rules under which the first weights were trained and scored. Under 1, Fourier transforms wrap around any
    domain, any data counts as stationary, packed numbers are read as stored, and there are no `seen_frames`."""
    history: int = 2
    """The frames that every scored rollout starts with, the present included."""
    first_grid: list[int] | None = None
    """The grid that the weights were made for, if this one is finer."""
    static: list[str] = field(default_factory=list)
    """The channels that do not change with time. A mask is one of them."""
    forcing: list[str] = field(default_factory=list)
    """The channels that change with time, and are given and not predicted."""
    parameters: list[str] = field(default_factory=list)
    has_mask: bool = False

    @property
    def wraps(self) -> list[bool]:
        """Whether each axis is periodic."""
        return self.periodic if isinstance(self.periodic, list) else [self.periodic] * len(self.grid)

    @property
    def padded_axes(self) -> list[bool]:
        """Whether each axis is extended before a Fourier transform, which would otherwise wrap around."""
        return [not wraps and self.revision > 1 for wraps in self.wraps]

    @property
    def trained_grid(self) -> list[int]:
        """The grid from which a model's weights take their shapes."""
        return self.first_grid or self.grid

    @property
    def condition_channels(self) -> int:
        """The width of `Conditions.fields`."""
        return len(self.static) + 2 * len(self.forcing)

    def require_history(self, history: int) -> None:
        if history > self.history:
            raise UserError(
                f"model.history={history} needs as many frames before each scored rollout, and the data keeps "
                f"{self.history}. Add data.history={history}, and give the same to the runs that you compare it with."
            )

    def require_order(self, channels: list[str]) -> None:
        if channels != self.channels and sorted(channels) == sorted(self.channels):
            raise UserError(f"The model learned {self.channels}, in that order. List them so in data.fields.")

    def fitted(self, frames: np.ndarray) -> Tensor:
        """Stored frames, [frames, channels, *grid], on the model's grid."""
        if list(frames.shape[2:]) == self.grid:
            return torch.from_numpy(frames)
        return pool(torch.from_numpy(frames[:, :, *(slice(size * self.coarsen) for size in self.grid)]), self.coarsen)

    def scaled(self, frames: np.ndarray) -> Tensor:
        return ((self.fitted(frames).double() - self._by_channel(self.mean)) / self._by_channel(self.std)).float()

    def unscaled(self, frames: Tensor) -> Tensor:
        return (frames.cpu().double() * self._by_channel(self.std) + self._by_channel(self.mean)).float()

    def _by_channel(self, values: list[float]) -> Tensor:
        return torch.tensor(values, dtype=torch.float64).view(-1, *[1] * len(self.grid))
