"""The states that `predict` rolls out from."""

import bisect
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lcx.core.errors import UserError
from lcx.tasks.pde.conditions import Conditions
from lcx.tasks.pde.fields import axes as guesses
from lcx.tasks.pde.fields.axes import letters_of
from lcx.tasks.pde.fields.choice import STATE
from lcx.tasks.pde.fields.contents import ROLES, Request
from lcx.tasks.pde.fields.files import files_in
from lcx.tasks.pde.fields.trajectories import Trajectories, Trajectory, open_trajectories
from lcx.tasks.pde.likeness import is_finer
from lcx.tasks.pde.obstacles import require_still
from lcx.tasks.pde.reading import Reader
from lcx.tasks.pde.seen import in_learned_units
from lcx.tasks.pde.spec import MISSING, FieldSpec
from lcx.tasks.pde.splits import Segment

log = logging.getLogger(__name__)


class Held(NamedTuple):
    """The masked cells of some states, and the states in the data's units. Both are [batch, channels, *grid]."""

    mask: Tensor
    values: Tensor


@dataclass(frozen=True)
class InitialStates:
    """The trajectories that `predict` continues, each from its last frame."""

    trajectories: Trajectories
    spec: FieldSpec
    stride: int

    def __len__(self) -> int:
        return len(self.trajectories.members)

    def __getitem__(self, ids: Tensor) -> Tensor:
        return self.past(ids.tolist(), 1)

    @cached_property
    def reader(self) -> Reader:
        return Reader(self.trajectories, self.spec)

    def past(self, indices: Sequence[int], history: int) -> Tensor:
        states = []
        for index in indices:
            member = self.trajectories.members[index]
            if (first := member.frames - 1 - (history - 1) * self.stride) < 0:
                raise UserError(
                    f"This model needs the last {member.frames - first} frames, and {member.file} has {member.frames}."
                )
            for at in range(first, member.frames, self.stride):
                self.trajectories.require_finite(member.read(slice(at, at + 1)), index, at, self.reader.missing(index))
            states.append(self.reader.scaled_frames(index, slice(first, member.frames, self.stride)))
        return torch.stack(states)

    def conditions(self, indices: Sequence[int], steps: int, device: torch.device) -> Iterator[Conditions]:
        """The conditions of each step from some trajectories' last frames on, for `steps` steps or more."""
        members = self.trajectories.members
        for index in indices:
            for field in members[index].given["forcing"]:
                if (needed := members[index].frames + steps * self.stride) > field.size("t"):
                    raise UserError(
                        f"task.steps={steps} needs {needed} frames of the forcing {field.name}: the state's "
                        f"{members[index].frames}, and {steps * self.stride} after them. {members[index].file} has "
                        f"{field.size('t')}. Give an input whose forcing runs on past its state, or lower task.steps."
                    )
        return self.reader.conditions([(index, members[index].frames - 1) for index in indices], self.stride, device)

    def held(self, indices: Sequence[int]) -> Held | None:
        if not self.spec.has_mask:
            return None
        masks = [torch.as_tensor(self.reader.constants(index).mask) for index in indices]
        ends = [self.trajectories.members[index].frames for index in indices]
        states = [self.reader.frames(index, slice(end - 1, end)) for index, end in zip(indices, ends, strict=True)]
        return Held(torch.stack(masks), torch.cat(states))


def read_initial_states(
    path: Path, spec: FieldSpec, fields: list[str] | None, axes: str | None, stride: int
) -> InitialStates:
    """Reads states that lie on the grid of the stored data, on the model's own, or on a finer one."""
    stated = axes and letters_of(axes)

    def axes_of(name: str, shape: Sequence[int]) -> str:
        is_a_part = len(fields or ()) > 1 and any(name.startswith(f"{field} in ") for field in fields or ())
        grids = [spec.stored_grid, spec.grid, *_finer_grids(spec, shape)]
        return guesses.of_states(name, shape, None if is_a_part else len(spec.channels), grids, stated)

    request = Request(
        axes_of,
        fields,
        stated,
        given={role: spec.given_names(role) for role in ROLES},
        for_prediction=True,
        learned_channels=spec.channels,
        learned_axes=spec.axis_names,
        learned_on_grid={name: array["has_grid"] for name, array in spec.given_arrays.items()},
    )
    found = in_learned_units(open_trajectories(files_in(path), request), spec)
    if omissions := found.omissions(harmless_too=False):
        log.warning("Left out of %s: %s.", path, omissions)
    if spec.forcing:
        found = replace(found, members=[*map(_up_to_last_state, found.members)])
    spec = _on_grid_of(found, spec, path)
    states = InitialStates(found, spec, 1 if found.is_rollout else stride)
    require_still(found, [Segment(index, 0, each.frames) for index, each in enumerate(found.members)], spec.masks)
    states.reader.warn_of_new_parameters(range(len(states)), str(path))
    if (missing := states.reader.missing(0)) is not None and not missing.any():
        log.warning("The model learned with missing cells as its mask, and %s has none. Mark them with NaN.", path)
    return states


def example_states(spec: FieldSpec, history: int, steps: int) -> np.ndarray | dict[str, np.ndarray]:
    """One trajectory, in which each channel is everywhere at its mean. What is given beside it makes it a dict."""
    frames = (history - 1) * spec.frame_stride + 1
    means = np.array(spec.mean).round(3).reshape(-1, *[1] * len(spec.grid))
    state = np.broadcast_to(means, (1, frames, len(spec.channels), *spec.grid))
    arrays = {STATE: state}
    for role in ROLES:
        scales = iter(spec.scales.get(role, []))
        leading = (1, frames + steps * spec.frame_stride) if role == "forcing" else (1,)
        for name in spec.given_names(role):
            array = spec.given_arrays[name]
            grid = spec.grid if array["has_grid"] else []
            middles = [
                (scale["low"] + scale["high"]) / 2 for _, scale in zip(range(array["channels"]), scales, strict=False)
            ]
            channels = [len(middles)] if len(middles) > 1 else []
            values = np.reshape(middles, channels + [1] * len(grid))
            arrays[name] = np.broadcast_to(values, (*leading, *channels, *grid))
    return arrays if len(arrays) > 1 else state


def _finer_grids(spec: FieldSpec, shape: Sequence[int]) -> list[list[int]]:
    """Those that an array of this shape might lie on. A model of a cropped domain has none."""
    if [size * spec.coarsen for size in spec.grid] != spec.stored_grid:
        return []
    grids = [[size * each // spec.grid[0] for each in spec.grid] for size in reversed(shape)]
    return [grid for grid in grids if is_finer(grid, spec.trained_grid)]


def _on_grid_of(found: Trajectories, spec: FieldSpec, path: Path) -> FieldSpec:
    """The spec for these states, if the model can take them."""
    spec.require_order(found.channels)
    grid = list(found.grid)
    is_known = grid in (spec.grid, spec.stored_grid)
    if len(found.channels) != len(spec.channels) or not (is_known or grid in _finer_grids(spec, grid)):
        raise UserError(
            f"The model learned {spec.channels} on a grid of {spec.stored_grid}, but {path} has {found.channels} on "
            f"{grid}. Choose its arrays with data.fields."
        )
    for role in ROLES:
        learned = [name for name in spec.given_channels(role) if name != MISSING]
        if learned != found.given_channels(role):
            raise UserError(
                f"The model learned with {learned} as data.{role}, but {path} has {found.given_channels(role)}. Give "
                "each array the axes that it had in training."
            )
    if is_known:
        return spec
    log.warning(
        "%s has a grid of %s, which is taken to cover the same domain as the model's %s.", path, grid, spec.grid
    )
    return replace(spec, grid=grid, stored_grid=grid, coarsen=1, first_grid=spec.trained_grid)


def _up_to_last_state(member: Trajectory) -> Trajectory:
    """Where the forcing shares the fields' time axis, its future is the frames in which they are missing."""

    def is_empty(at: int) -> bool:
        return bool(np.isnan(member.read(slice(at, at + 1))).all())

    return member._replace(frames=max(1, bisect.bisect_left(range(member.frames), True, key=is_empty)))
