"""What a model and a checkpoint know of the fields."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lcx.core.errors import UserError
from lcx.models.unet.layers import pool


@dataclass(frozen=True, kw_only=True)
class FieldSpec:
    channels: list[str]
    grid: list[int]
    periodic: bool
    is_vorticity: bool
    mean: list[float]
    std: list[float]
    stored_grid: list[int]
    """Before cropping and coarsening."""
    split: list[float]
    coarsen: int
    frame_stride: int
    horizon: int
    training_frames: int
    """In the shortest training trajectory, at the stride."""
    seen: dict[str, int]
    """By a mark that a trajectory has in any file, how many of its frames went to training or selection."""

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
