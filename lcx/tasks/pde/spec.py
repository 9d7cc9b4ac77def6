"""What a model and a checkpoint know of the fields."""

import itertools
from dataclasses import dataclass, field
from typing import TypedDict

import numpy as np
import torch
from torch import Tensor

from lcx.core.data import NOT_EXPORTED
from lcx.core.errors import UserError
from lcx.models.unet.grids import pool
from lcx.tasks.pde.fields.contents import Role
from lcx.tasks.pde.scaling import Scale

REVISION = 2
MISSING = "missing cells"
"""The static channel that shows where the fields hold no value."""


class Mask(TypedDict):
    static: int
    """Its place among the static channels."""
    value: float
    """What it is at the masked cells."""
    holds: list[bool]
    """For each channel of the fields, whether it is masked there."""
    is_stated: bool
    """Whether the user gave the value. Otherwise the training frames showed it."""


class GivenArray(TypedDict):
    role: Role
    channels: int
    has_grid: bool


@dataclass(frozen=True, kw_only=True)
class FieldSpec:
    channels: list[str]
    grid: list[int]
    periodic: bool
    """Whether all axes are. `wraps` has it by axis."""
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
    seen: dict[str, int] = field(metadata=NOT_EXPORTED)
    """By a mark that a trajectory has wherever it is, how far into it training and selection went."""
    seen_frames: str = field(default="", metadata=NOT_EXPORTED)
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
    given_arrays: dict[str, GivenArray] = field(default_factory=dict)
    """By name, the arrays that hold those three. `predict` asks for them."""
    scales: dict[Role, list[Scale]] = field(default_factory=dict)
    """Those of their channels."""
    masks: list[Mask] = field(default_factory=list)
    has_missing: bool = False
    """Whether cells that hold no value are masked. The last static channel is then `MISSING`."""
    periodic_axes: list[bool] | None = None
    """Only where some axes are periodic and others are not."""
    axis_names: list[str] = field(default_factory=list)
    """What the training data calls the grid's axes, if anything."""
    time_step: float | None = None
    """The time between stored frames, in `time_unit`, if the training data has times."""
    time_unit: str = ""

    @property
    def has_mask(self) -> bool:
        return bool(self.masks) or self.has_missing

    @property
    def wraps(self) -> list[bool]:
        """Whether each axis is periodic."""
        return self.periodic_axes or [self.periodic] * len(self.grid)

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

    def given_channels(self, role: Role) -> list[str]:
        return {"static": self.static, "forcing": self.forcing, "parameters": self.parameters}[role]

    def given_names(self, role: Role) -> list[str]:
        return [name for name, array in self.given_arrays.items() if array["role"] == role]

    def given_in_words(self) -> list[str]:
        """For `lcx check`."""
        parts = []
        for role, scales in self.scales.items():
            notes = [
                " (by its logarithm)" * each["is_logarithmic"] + " (constant, so hidden)" * (not each["std"])
                for each in scales
            ]
            parts.append(f"{role} {', '.join(map(str.__add__, self.given_channels(role), notes))}")
        for mask in self.masks:
            held = ", ".join(itertools.compress(self.channels, mask["holds"]))
            why = "as data.masked_value says" if mask["is_stated"] else "since the training frames never change there"
            parts.append(f"{held} masked where {self.static[mask['static']]} is {mask['value']:g}, {why}")
        if self.has_missing:
            parts.append("masked where a value is missing in every frame")
        if self.forcing:
            parts.append("no long rollouts, since the forcing ends with the data")
        return parts

    def require_order(self, channels: list[str]) -> None:
        if channels != self.channels and sorted(channels) == sorted(self.channels):
            raise UserError(f"The model learned {self.channels}, in that order. List them so in data.fields.")

    def fitted(self, frames: np.ndarray) -> Tensor:
        """Stored frames, [frames, channels, *grid], on the model's grid."""
        if list(frames.shape[2:]) == self.grid:
            return torch.from_numpy(frames)
        return pool(torch.from_numpy(frames[:, :, *(slice(size * self.coarsen) for size in self.grid)]), self.coarsen)

    def scaled(self, frames: Tensor) -> Tensor:
        return ((frames.double() - self._by_channel(self.mean)) / self._by_channel(self.std)).float()

    def unscaled(self, frames: Tensor) -> Tensor:
        return (frames.cpu().double() * self._by_channel(self.std) + self._by_channel(self.mean)).float()

    def _by_channel(self, values: list[float]) -> Tensor:
        return torch.tensor(values, dtype=torch.float64).view(-1, *[1] * len(self.grid))
