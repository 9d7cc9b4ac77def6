"""The states that `predict` rolls out from."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from lcx.core.errors import UserError
from lcx.tasks.pde.conditions import ConditionReader, Conditions
from lcx.tasks.pde.fields import axes as guesses
from lcx.tasks.pde.fields.axes import letters_of
from lcx.tasks.pde.fields.trajectories import Trajectories, files_in, open_trajectories
from lcx.tasks.pde.seen import in_learned_units
from lcx.tasks.pde.spec import FieldSpec

log = logging.getLogger(__name__)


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

    def conditions(self, indices: Sequence[int], steps: int, device: torch.device) -> Iterator[Conditions]:
        """The conditions of each step from some trajectories' last frames on, for `steps` steps or more."""
        places = [(index, self.trajectories.members[index].frames - 1) for index in indices]
        return ConditionReader(self.spec)(places, device)

    def past(self, indices: Sequence[int], history: int) -> Tensor:
        states = []
        for index in indices:
            member = self.trajectories.members[index]
            if (first := member.frames - 1 - (history - 1) * self.stride) < 0:
                raise UserError(
                    f"This model needs the last {member.frames - first} frames, and {member.file} has {member.frames}."
                )
            self.trajectories.require_finite(frames := member.read(slice(first, None)), index, first)
            states.append(self.spec.scaled(frames[:: self.stride]))
        return torch.stack(states)


def read_initial_states(
    path: Path, spec: FieldSpec, fields: list[str] | None, axes: str | None, stride: int
) -> InitialStates:
    """Reads states that lie on the grid of the stored data, or on the model's own."""

    stated = axes and letters_of(axes)
    is_split_up = len(fields or ()) > 1 and path.suffix.lower() != ".npy"

    def axes_of(name: str, shape: Sequence[int]) -> str:
        grid = spec.stored_grid if all(size in shape for size in spec.stored_grid) else spec.grid
        return guesses.of_states(name, shape, None if is_split_up else len(spec.channels), grid, stated)

    found = in_learned_units(open_trajectories(files_in(path), fields, axes_of, stated), spec)
    if omissions := found.omissions(with_coordinates=False):
        log.warning("Left out of %s: %s.", path, omissions)
    spec.require_order(found.channels)
    if len(found.channels) != len(spec.channels) or list(found.grid) not in (spec.grid, spec.stored_grid):
        raise UserError(
            f"The model learned {spec.channels} on a grid of {spec.stored_grid}, but {path} has {found.channels} on "
            f"{list(found.grid)}. Choose its arrays with data.fields."
        )
    return InitialStates(found, spec, stride)
