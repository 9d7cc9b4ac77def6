"""The trajectories of one or more files, as one numbered list."""

import hashlib
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lcx.core.errors import UserError
from lcx.core.files import naturally
from lcx.data.cache import cached_file, stamp
from lcx.data.damage import explaining_damage
from lcx.data.fields.arrays import Field
from lcx.data.fields.files import SUFFIXES, AxesOf, read_file

CHUNK_VALUES = 2**23


class Trajectory(NamedTuple):
    file: Path
    fields: list[Field]
    number: int
    """In its fields' arrays."""

    @property
    def frames(self) -> int:
        return self.fields[0].size("t")

    def read(self, frames: slice) -> np.ndarray:
        """[frames, channels, *grid], in float32."""
        with explaining_damage(self.file):
            return np.concatenate([field.read(self.number, frames) for field in self.fields], axis=1)


@dataclass(frozen=True)
class Trajectories:
    members: list[Trajectory]
    channels: list[str]
    grid: tuple[int, ...]
    periodic: bool
    """Unless a file says otherwise."""

    def fingerprint(self, progress: Callable[[int, int], None]) -> str:
        """A hash of the values. Finding it reads them all, and refuses any that is not finite, so it is cached."""
        files = dict.fromkeys(member.file for member in self.members)
        reading = [(field.name, field.axes) for field in self.members[0].fields]

        def survey(draft: Path) -> None:
            digest = hashlib.sha256(repr((len(self.channels), self.grid)).encode())
            for index, member in enumerate(self.members):
                progress(index, len(self.members))
                digest.update(f"{member.frames} frames".encode())
                for chunk in self._checked_chunks(index):
                    digest.update(chunk.tobytes())
            draft.write_text(digest.hexdigest())

        return cached_file("fields", [[*map(stamp, files)], reading], ".sha256", survey).read_text()

    def require_finite(self, frames: np.ndarray, index: int, first: int) -> None:
        if not (is_finite := np.isfinite(frames)).all():
            frame, channel, *point = np.unravel_index(is_finite.argmin(), frames.shape)
            member = self.members[index]
            number = sum(other.file == member.file for other in self.members[:index])
            raise UserError(
                f"{member.file} has {frames[frame, channel, *point]} in trajectory {number}, frame {first + frame}, "
                f"channel {self.channels[channel]}, at {[*map(int, point)]}, counting from 0. Fill in such values, or "
                "remove the trajectories that blew up."
            )

    def _checked_chunks(self, index: int) -> Iterator[np.ndarray]:
        size = max(1, CHUNK_VALUES // (len(self.channels) * math.prod(self.grid)))
        for first in range(0, self.members[index].frames, size):
            self.require_finite(chunk := self.members[index].read(slice(first, first + size)), index, first)
            yield chunk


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
    kinds, periodic = {}, set()
    for file in files:
        contents = read_file(file, names, axes_of, stated)
        periodic.add(contents.periodic)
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
    return Trajectories(members, list(channels), grid, False not in periodic)
