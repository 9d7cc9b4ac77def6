"""A user's own trajectories."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from lcx.core.errors import UserError
from lcx.core.options import Auto
from lcx.data.fields import axes as guesses
from lcx.data.fields.axes import letters_of, require_axes
from lcx.data.fields.trajectories import Trajectories, files_in, open_trajectories
from lcx.tasks.pde.source import FieldSource, Outline


@dataclass(kw_only=True)
class UserFields(FieldSource):
    """A file, a folder of them, or a folder with train/, valid/ and test/ as The Well has."""

    path: str
    periodic: bool | Auto
    vorticity: bool

    @cached_property
    def trajectories(self) -> Trajectories:
        return open_trajectories(
            [file for files in self._files for file in files],
            self.fields,
            self._axes_of,
            self.axes and letters_of(self.axes),
        )

    @cached_property
    def outline(self) -> Outline:
        found = self.trajectories
        periodic, grid = found.periodic if self.periodic == "auto" else self.periodic, self.crop or found.grid
        if self.vorticity and not (periodic and len(found.channels) == 1 and len(grid) == 2 and grid[0] == grid[1]):
            raise UserError(
                "data.vorticity=true needs one channel on a periodic square. Leave it out, or set data.fields."
            )
        lengths = [member.frames for member in found.members]
        return Outline(lengths, found.channels, list(found.grid), periodic, self.vorticity)

    @property
    def summary(self) -> str:
        return (
            f"{super().summary}; read as {', '.join({field.axes: 0 for field in self.trajectories.members[0].fields})}"
        )

    def mark(self, trajectory: int) -> str:
        """By its second frame, since many may start from the same one."""
        return hashlib.sha256(self.trajectories.members[trajectory].read(slice(1, 2)).tobytes()).hexdigest()[:12]

    def shares(self) -> list[float]:
        if len(self._files) == 1:
            return self.split
        return [sum(member.file in files for member in self.trajectories.members) for files in map(set, self._files)]

    @cached_property
    def _files(self) -> list[list[Path]]:
        """Of each split, or else of the whole."""
        top = Path(self.path)
        for middle in ("valid", "val"):
            folders = [top / "train", top / middle, top / "test"]
            if all(folder.is_dir() for folder in folders):
                return [files_in(folder) for folder in folders]
        return [files_in(top)]

    def _axes_of(self, name: str, shape: Sequence[int]) -> str:
        if self.axes is None:
            return guesses.of_trajectories(name, shape)
        if "t" not in (axes := require_axes(self.axes, name, shape)):
            raise UserError(f"data.axes={self.axes} has no t. Training needs frames in time.")
        return axes
