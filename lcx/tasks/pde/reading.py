"""Stored trajectories as the model takes them: on its grid, and standardised."""

import itertools
import logging
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lcx.core.errors import UserError
from lcx.core.transfer import upload
from lcx.tasks.pde.conditions import Conditions
from lcx.tasks.pde.fields.contents import Role
from lcx.tasks.pde.fields.trajectories import FIRST, Trajectories, missing_cells
from lcx.tasks.pde.scaling import standardised
from lcx.tasks.pde.spec import FieldSpec

log = logging.getLogger(__name__)

CACHED_VALUES = 2**22  # of masks and static fields
SMALL_VALUES = 2**24  # data up to this size stays in memory once it is read, since a read can cost more than a step
MOST_DEVIATIONS = 10.0  # of a masked cell as the model sees it, since it may hold a marker such as -9999
MARGIN = 0.1  # of a parameter's range in training, past which another value is warned of


class Constants(NamedTuple):
    """What does not change along a trajectory."""

    stored_mask: np.ndarray | None
    """[channels, *stored grid]."""
    mask: Tensor | None
    """[channels, *grid]. A coarse cell is masked if all of it is."""
    static: Tensor
    parameters: Tensor


class Reader:
    """Trajectories are known by their index. Values are in the data's units unless a method says otherwise."""

    def __init__(self, trajectories: Trajectories, spec: FieldSpec) -> None:
        self.trajectories = trajectories
        self.spec = spec
        values = (len(spec.static) + spec.has_mask * len(spec.channels)) * math.prod(trajectories.grid)
        self._room = max(1, CACHED_VALUES // max(values, 1024))
        self._cached: dict[int, Constants] = {}
        frame_values = max(256, (len(spec.channels) + len(spec.forcing)) * math.prod(spec.grid))  # a tensor's overhead
        self._is_small = frame_values * sum(member.frames for member in trajectories.members) <= SMALL_VALUES
        self._kept_frames: dict[tuple[int, int], Tensor] = {}
        self._kept_forcing: dict[tuple[int, int], Tensor] = {}

    def constants(self, index: int) -> Constants:
        if index not in self._cached:
            if len(self._cached) >= self._room:
                del self._cached[next(iter(self._cached))]
            self._cached[index] = self._read_constants(index)
        return self._cached[index]

    def frames(self, index: int, frames: slice) -> Tensor:
        """[frames, channels, *grid], with NaN in missing cells. A coarse cell is the mean of its unmasked part."""
        stored = self.trajectories.members[index].read(frames)
        if not self.spec.has_mask or list(stored.shape[2:]) == self.spec.grid:
            return self.spec.fitted(stored)
        is_masked = np.asarray(self.constants(index).stored_mask)
        open_share = self.spec.fitted(~is_masked[None] * np.float32(1))
        means = self.spec.fitted(np.where(is_masked, np.float32(0), stored)) / open_share
        return means.where(open_share > 0, self.spec.fitted(stored))

    def scaled_frames(self, index: int, frames: slice) -> Tensor:
        """The same standardised, and finite."""
        if not self._is_small:
            return self._read_scaled(index, frames)
        keys = [(index, at) for at in range(self.trajectories.members[index].frames)[frames]]
        if not all(key in self._kept_frames for key in keys):
            self._kept_frames.update(zip(keys, map(torch.clone, self._read_scaled(index, frames)), strict=True))
        return torch.stack([self._kept_frames[key] for key in keys])

    def forcing(self, index: int, frame: int) -> Tensor:
        """[channels, *grid]."""
        if (index, frame) in self._kept_forcing:
            return self._kept_forcing[index, frame]
        member = self.trajectories.members[index]
        values = self._on_grid(member.read_given("forcing", frame), "forcing", index, self.constants(index).stored_mask)
        if self._is_small and frame < member.frames:  # a prediction's forcing may run on for any time
            self._kept_forcing[index, frame] = values
        return values

    def missing(self, index: int) -> np.ndarray | None:
        """The stored cells that hold no value, [channels, *stored grid], if the model has learned with such cells."""
        return missing_cells(self.trajectories.members[index].read(FIRST)[0]) if self.spec.has_missing else None

    def conditions(self, places: Sequence[tuple[int, int]], stride: int, device: torch.device) -> Iterator[Conditions]:
        """The standardised conditions of each step, from the given frame of each trajectory on."""
        constants = [self.constants(index) for index, _ in places]
        masks = [each.mask for each in constants if each.mask is not None]
        unforced = Conditions(
            fields=upload(self._batch("static", [each.static for each in constants]), device),
            parameters=upload(self._batch("parameters", [each.parameters for each in constants]), device),
            mask=upload(torch.stack(masks), device) if masks else None,
        )
        if not self.spec.forcing:
            return itertools.repeat(unforced)

        def forcing_after(steps: int) -> Tensor:
            frames = [self.forcing(index, frame + steps * stride) for index, frame in places]
            return upload(self._batch("forcing", frames), device)

        ends = itertools.pairwise(map(forcing_after, itertools.count()))
        return (unforced._replace(fields=torch.cat([unforced.fields, *pair], dim=1)) for pair in ends)

    def warn_of_new_parameters(self, indices: Iterable[int], whose: str) -> None:
        """A model is seldom right far outside the parameters that it was trained on."""
        if not self.spec.parameters:
            return
        values = np.stack([self.trajectories.members[index].read_given("parameters") for index in indices])
        for name, scale, column in zip(self.spec.parameters, self.spec.scales["parameters"], values.T, strict=True):
            points = standardised(torch.tensor([*column, scale["low"], scale["high"]])[:, None], [scale])[:, 0]
            low, high = points[-2:]
            excess = torch.maximum(low - points, points - high)[:-2]
            is_ignored = not scale["std"] and (column != np.float32(scale["low"])).any()
            if is_ignored or excess.max() > MARGIN * (high - low):
                log.warning(
                    "In %s, %s runs from %g to %g, and the model is trained only on %g to %g.",
                    *(whose, name, column.min(), column.max(), scale["low"], scale["high"]),
                )

    def _read_scaled(self, index: int, frames: slice) -> Tensor:
        scaled = self.spec.scaled(self.frames(index, frames))
        if not self.spec.has_mask:
            return scaled
        tamed = scaled.nan_to_num().clamp(-MOST_DEVIATIONS, MOST_DEVIATIONS)
        return torch.where(torch.as_tensor(self.constants(index).mask), tamed, scaled)

    def _batch(self, role: Role, samples: list[Tensor]) -> Tensor:
        return standardised(torch.stack(samples), self.spec.scales.get(role, []))

    def _read_constants(self, index: int) -> Constants:
        spec = self.spec
        member = self.trajectories.members[index]
        static = member.read_given("static")
        parameters = member.read_given("parameters")
        self._require_finite(parameters, "parameters", index, None)
        if not spec.has_mask:
            return Constants(None, None, self._on_grid(static, "static", index, None), torch.from_numpy(parameters))

        is_masked = np.zeros((len(spec.channels), *self.trajectories.grid), bool)
        for mask in spec.masks:
            is_masked[mask["holds"]] |= static[mask["static"]] == np.float32(mask["value"])
        if (missing := self.missing(index)) is not None:
            is_masked |= missing
            static = np.concatenate([static, missing.mean(0, np.float32, keepdims=True)])
        coarse = spec.fitted(~is_masked[None] * np.float32(1))[0] == 0
        if coarse.flatten(1).all(1).any():
            raise UserError(f"Every cell of {self.trajectories.place_of(index)} is masked. Check its mask.")
        return Constants(
            is_masked, coarse, self._on_grid(static, "static", index, is_masked), torch.from_numpy(parameters)
        )

    def _on_grid(self, stored: np.ndarray, role: Role, index: int, is_masked: np.ndarray | None) -> Tensor:
        if not len(stored):
            return torch.empty(0, *self.spec.grid)
        self._require_finite(stored, role, index, is_masked)
        if (is_known := np.isfinite(stored)).all():
            return self.spec.fitted(stored[None])[0]
        sums = self.spec.fitted(np.where(is_known, stored, np.float32(0))[None])[0]
        return sums / self.spec.fitted(is_known[None] * np.float32(1))[0]

    def _require_finite(self, values: np.ndarray, role: Role, index: int, is_masked: np.ndarray | None) -> None:
        is_sound = np.isfinite(values) | (False if is_masked is None else is_masked.any(0))
        if not is_sound.all():
            channel, *point = np.unravel_index(is_sound.argmin(), values.shape)
            place = f", at {[*map(int, point)]}, which is not masked" * bool(point)
            raise UserError(
                f"{self.spec.given_channels(role)[channel]} is {values[channel, *point]} in "
                f"{self.trajectories.place_of(index)}{place}. Fill in such values, or leave it out of data.{role}."
            )
