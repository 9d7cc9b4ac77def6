"""The trajectories of one or more files, as one numbered list."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from lcx.core.errors import UserError, some
from lcx.core.files import naturally
from lcx.data.damage import explaining_damage
from lcx.tasks.pde.fields.arrays import Field
from lcx.tasks.pde.fields.choice import AxesOf
from lcx.tasks.pde.fields.contents import COORDINATES
from lcx.tasks.pde.fields.files import SUFFIXES, read_file


class Trajectory(NamedTuple):
    file: Path
    fields: list[Field]
    number: int
    """The trajectory's index in its fields' arrays."""

    @property
    def frames(self) -> int:
        return self.fields[0].size("t")

    def read(self, frames: slice) -> np.ndarray:
        """Some of its frames, [frames, channels, *grid], in float32."""
        with explaining_damage(self.file):
            return np.concatenate([field.read(self.number, frames) for field in self.fields], axis=1)


@dataclass(frozen=True)
class Trajectories:
    members: list[Trajectory]
    channels: list[str]
    grid: tuple[int, ...]
    periodic: bool | None
    """Whether the domain is periodic, or None unless the files say."""
    left_out: dict[str, str]
    """The reason for each array that is not read, by its name."""

    @property
    def is_packed(self) -> bool:
        """Whether any stored numbers differ from the values that they stand for."""
        return any(field.packing and field.packing.changes_values for each in self.members for field in each.fields)

    def as_stored(self) -> Self:
        """The same trajectories, with nothing unpacked."""
        members = [
            each._replace(fields=[replace(field, packing=None) for field in each.fields]) for each in self.members
        ]
        return replace(self, members=members)

    def omissions(self, *, with_coordinates: bool) -> str:
        """The arrays that are left out and why, in words. It is empty if there are none."""
        by_reason: dict[str, list[str]] = {}
        for name, reason in self.left_out.items():
            if with_coordinates or reason != COORDINATES:
                by_reason.setdefault(reason, []).append(name)
        return ", ".join(f"{some(names, 20)} ({reason})" for reason, names in by_reason.items())

    def require_finite(self, frames: np.ndarray, index: int, first: int) -> None:
        if not (is_finite := np.isfinite(frames)).all():
            frame, channel, *point = np.unravel_index(is_finite.argmin(), frames.shape)
            member = self.members[index]
            number = sum(other.file == member.file for other in self.members[:index])
            value = frames[frame, channel, *point]
            may_be_marked = np.isnan(value) and any(field.packing for field in member.fields)
            what = "a missing value (NaN, a fill value, or one outside the valid range)" if may_be_marked else value
            raise UserError(
                f"{member.file} has {what} in trajectory {number}, frame {first + frame}, "
                f"channel {self.channels[channel]}, at {[*map(int, point)]}, counting from 0. Fill in such values, or "
                "remove the trajectories that blew up."
            )


def files_in(path: Path) -> list[Path]:
    if not path.exists():
        raise UserError(f"There is no such file or folder as {path}.")
    if not path.is_dir():
        return [path]
    if not (files := [file for file in path.glob("[!.]*") if file.suffix.lower() in SUFFIXES]):
        raise UserError(f"{path} has no file that ends in one of {', '.join(SUFFIXES)}.")
    return sorted(files, key=lambda file: naturally(file.name))


def open_trajectories(
    files: Sequence[Path], names: Sequence[str] | None, axes_of: AxesOf, stated: str | None = None
) -> Trajectories:
    members: list[Trajectory] = []
    kinds = {}
    periodic = set()
    left_out: dict[str, str] = {}
    for file in files:
        contents = read_file(file, names, axes_of, stated)
        periodic.add(contents.periodic)
        left_out |= contents.left_out
        for fields in contents.bundles:
            count = max(field.size("b") for field in fields)
            shapes = {(f.size("b") if "b" in f.axes else count, f.size("t"), f.grid) for f in fields}
            if len(shapes) > 1 or not all(math.prod(field.array.shape) for field in fields):
                listed = ", ".join(f"{field.name} {list(field.array.shape)}" for field in fields)
                raise UserError(f"The fields of {file} are empty or differ in size: {listed}. Choose with data.fields.")
            kinds[tuple(name for field in fields for name in field.channels), fields[0].grid] = file
            members += [Trajectory(file, fields, number) for number in range(count)]
    if len(kinds) > 1:
        listed = "; ".join(
            f"{file} has {', '.join(channels)} on {list(grid)}" for (channels, grid), file in kinds.items()
        )
        raise UserError(f"All trajectories need the same channels and grid, but {listed}.")
    ((channels, grid),) = kinds
    is_periodic = False if False in periodic else None if None in periodic else True
    return Trajectories(members, list(channels), grid, is_periodic, left_out)
