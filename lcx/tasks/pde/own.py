"""A user's own trajectories."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from lcx.core.errors import UserError
from lcx.core.options import Auto
from lcx.data.fields import axes as guesses
from lcx.data.fields.arrays import require_axes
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
        return open_trajectories([file for files in self._files for file in files], self.fields, self._axes_of)

    @cached_property
    def outline(self) -> Outline:
        found = self.trajectories
        if self.vorticity and (len(found.channels), len(found.grid)) != (1, 2):
            raise UserError("data.vorticity=true needs one channel in two dimensions. Choose it with data.fields.")
        periodic = found.periodic is not False if self.periodic == "auto" else self.periodic
        lengths = [member.frames for member in found.members]
        return Outline(lengths, found.channels, list(found.grid), periodic, self.vorticity)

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
