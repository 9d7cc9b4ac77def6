"""The trajectories of one or more files, as one numbered list."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from lcx.core.errors import UserError, some
from lcx.data.damage import explaining_damage
from lcx.tasks.pde.fields.arrays import Field
from lcx.tasks.pde.fields.axes import SPACE
from lcx.tasks.pde.fields.contents import ALWAYS_THE_SAME, COORDINATES, ROLES, Bundle, Request, Role
from lcx.tasks.pde.fields.files import read_file
from lcx.tasks.pde.fields.given import given_fields

FIRST = slice(0, 1)


class Trajectory(NamedTuple):
    file: Path
    bundle: Bundle
    given: Mapping[Role, list[Field]]
    number: int
    """The trajectory's index in its arrays."""
    frames: int

    @property
    def fields(self) -> list[Field]:
        return self.bundle.fields

    def read(self, frames: slice) -> np.ndarray:
        """Some of its frames, [frames, channels, *grid], in float32."""
        with explaining_damage(self.file):
            return np.concatenate([field.read(self.number, frames) for field in self.fields], axis=1)

    def read_given(self, role: Role, frame: int = 0) -> np.ndarray:
        """The channels of a role at one frame, [channels, *grid]. Parameters have no grid."""
        grid = () if role == "parameters" else self.fields[0].grid
        with explaining_damage(self.file):
            parts = [field.spread(self.number, slice(frame, frame + 1), grid)[0] for field in self.given[role]]
        return np.concatenate([np.empty((0, *grid), np.float32), *parts])


@dataclass(frozen=True)
class Trajectories:
    members: list[Trajectory]
    channels: list[str]
    grid: tuple[int, ...]
    periodic: tuple[bool, ...] | None
    """Whether each axis is periodic, or None unless the files say."""
    left_out: dict[str, str]
    """The reason for each array that is not read, by its name."""
    is_rollout: bool = False
    """Whether `lcx predict` wrote them, so that their frames are one step of the model apart."""

    def given_channels(self, role: Role) -> list[str]:
        return [name for field in self.members[0].given[role] for name in field.channels]

    @property
    def axis_names(self) -> list[str]:
        """What the files call the grid's axes. It is empty unless they do."""
        return _space_names(self.members[0].bundle)

    @property
    def is_packed(self) -> bool:
        """Whether any stored numbers differ from the values that they stand for."""
        return any(field.packing and field.packing.changes_values for each in self.members for field in each.fields)

    def as_stored(self) -> Self:
        """The same trajectories, with nothing unpacked."""
        members = [
            each._replace(bundle=each.bundle._replace(fields=[replace(field, packing=None) for field in each.fields]))
            for each in self.members
        ]
        return replace(self, members=members)

    def without_constant_parameters(self) -> Self:
        """The same trajectories, less the parameters that have one value in all. A model can learn nothing of those."""
        constant = set()
        for place, field in enumerate(self.members[0].given["parameters"]):
            values = (each.given["parameters"][place].read(each.number, FIRST).tobytes() for each in self.members)
            with explaining_damage(self.members[0].file):
                first = next(values)
                if all(other == first for other in values):
                    constant.add(field.name)
        members = []
        for each in self.members:
            varying = [field for field in each.given["parameters"] if field.name not in constant]
            members.append(each._replace(given={**each.given, "parameters": varying}))
        return replace(self, members=members, left_out=self.left_out | dict.fromkeys(sorted(constant), ALWAYS_THE_SAME))

    def omissions(self, *, harmless_too: bool) -> str:
        """The arrays that are left out and why, in words. It is empty if there are none."""
        by_reason: dict[str, list[str]] = {}
        for name, reason in self.left_out.items():
            if harmless_too or reason not in (COORDINATES, ALWAYS_THE_SAME):
                by_reason.setdefault(reason, []).append(name)
        return ", ".join(f"{some(names, 20)} ({reason})" for reason, names in by_reason.items())

    def place_of(self, index: int) -> str:
        """A trajectory in the words of a message."""
        file = self.members[index].file
        return f"trajectory {sum(other.file == file for other in self.members[:index])} of {file}"

    def require_finite(self, frames: np.ndarray, index: int, first: int, missing: np.ndarray | None = None) -> None:
        """Refuses any value that is not finite, unless it is NaN in exactly the cells `missing`, [channels, *grid]."""
        is_sound = np.isfinite(frames) if missing is None else np.where(missing, np.isnan(frames), np.isfinite(frames))
        if is_sound.all():
            return
        frame, channel, *point = np.unravel_index(is_sound.argmin(), frames.shape)
        member = self.members[index]
        number = sum(other.file == member.file for other in self.members[:index])
        value = frames[frame, channel, *point]
        may_be_marked = np.isnan(value) and any(field.packing for field in member.fields)
        what = "a missing value (NaN, a fill value, or one outside the valid range)" if may_be_marked else value
        if np.isfinite(value):
            what = "a value in a cell that is missing in another frame,"
        rule = " A cell that is missing in every frame of a trajectory is masked." * (missing is not None)
        raise UserError(
            f"{member.file} has {what} in trajectory {number}, frame {first + frame}, "
            f"channel {self.channels[channel]}, at {[*map(int, point)]}, counting from 0. Fill in such values, or "
            f"remove the trajectories that blew up.{rule}"
        )


def missing_cells(frame: np.ndarray) -> np.ndarray:
    """The cells of [channels, *grid] that hold NaN. A channel that holds nothing else is a fault and not a mask."""
    is_nan = np.isnan(frame)
    return is_nan & ~is_nan.all(tuple(range(1, frame.ndim)), keepdims=True)


def open_trajectories(files: Sequence[Path], request: Request) -> Trajectories:
    members: list[Trajectory] = []
    kinds: dict[str, Path] = {}
    periodic = set()
    left_out: dict[str, str] = {}
    for file in files:
        contents = read_file(file, request)
        periodic.add(contents.periodic)
        left_out |= contents.left_out
        for bundle in contents.bundles:
            count, frames = _require_one_size(file, bundle.fields)
            with explaining_damage(file):
                given = given_fields(file, contents, bundle, request)
            kinds[_described(bundle, given)] = file
            members += [Trajectory(file, bundle, given, number, frames) for number in range(count)]
    if len(kinds) > 1:
        listed = "; ".join(f"{file} has {kind}" for kind, file in kinds.items())
        raise UserError(f"All trajectories need the same channels and grid, but {listed}.")
    first = members[0]
    used = {field.name for role in ROLES for field in first.given[role]}
    return Trajectories(
        members=members,
        channels=[name for field in first.fields for name in field.channels],
        grid=first.fields[0].grid,
        periodic=_common(periodic),
        left_out={name: why for name, why in left_out.items() if not used & {name, name.partition("/")[2]}},
        is_rollout=contents.is_rollout,
    )


def _require_one_size(file: Path, fields: list[Field]) -> tuple[int, int]:
    """The number of trajectories, and of frames in each."""
    count = max(field.size("b") for field in fields)
    shapes = {(field.size("b") if "b" in field.axes else count, field.size("t"), field.grid) for field in fields}
    if len(shapes) > 1 or not all(math.prod(field.array.shape) for field in fields):
        listed = ", ".join(f"{field.name} {list(field.array.shape)}" for field in fields)
        raise UserError(f"The fields of {file} are empty or differ in size: {listed}. Choose with data.fields.")
    return count, fields[0].size("t")


def _described(bundle: Bundle, given: Mapping[Role, list[Field]]) -> str:
    """All that the trajectories of one run must share, in words."""

    def channels(fields: list[Field]) -> str:
        return ", ".join(name for field in fields for name in field.channels)

    over = f" over {', '.join(names)}" if (names := _space_names(bundle)) else ""
    roles = "".join(f", with {role} {channels(given[role])}" for role in ROLES if given[role])
    return f"{channels(bundle.fields)} on {list(bundle.fields[0].grid)}{over}{roles}"


def _space_names(bundle: Bundle) -> list[str]:
    return [bundle.axis_names[axis] for axis in SPACE if axis in bundle.axis_names]


def _common(declared: set[tuple[bool, ...] | None]) -> tuple[bool, ...] | None:
    """An axis is periodic only if every file says so."""
    known = tuple(map(all, zip(*(each for each in declared if each is not None), strict=True)))
    return None if None in declared and (any(known) or not known) else known
