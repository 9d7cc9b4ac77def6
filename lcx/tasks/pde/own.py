"""A user's own trajectories."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from lcx.core.errors import UserError
from lcx.core.options import Auto
from lcx.tasks.pde.boundary import Boundary, boundary_of
from lcx.tasks.pde.fields import axes as guesses
from lcx.tasks.pde.fields.axes import letters_of, require_axes
from lcx.tasks.pde.fields.trajectories import Trajectories, files_in, open_trajectories
from lcx.tasks.pde.items import FrameIndex
from lcx.tasks.pde.seen import Span, in_learned_units, second_frame_mark
from lcx.tasks.pde.source import FieldSource, Metadata
from lcx.tasks.pde.splits import Segment

log = logging.getLogger(__name__)

BOUNDARY_FRAMES = 256  # training frames that show whether the domain is periodic


@dataclass(kw_only=True)
class UserFields(FieldSource):
    """A file, a folder of them, or a folder with train/, valid/ and test/ as The Well has."""

    path: str
    periodic: bool | Auto
    vorticity: bool

    @cached_property
    def trajectories(self) -> Trajectories:
        files = [file for files in self._files for file in files]
        found = open_trajectories(files, self.fields, self._axes_of, self.axes and letters_of(self.axes))
        if omissions := found.omissions(with_coordinates=False):
            log.warning("Left out of %s: %s.", self.path, omissions)
        return in_learned_units(found, self._saved) if self._saved else found

    @cached_property
    def metadata(self) -> Metadata:
        found = self.trajectories
        grid = self.crop or found.grid
        may_be_periodic = found.periodic is not False if self.periodic == "auto" else self.periodic
        is_square = len(grid) == 2 and grid[0] == grid[1]
        if self.vorticity and not (may_be_periodic and len(found.channels) == 1 and is_square):
            raise UserError(
                "data.vorticity=true needs one channel on a periodic square. Leave it out, or set data.fields."
            )
        lengths = [member.frames for member in found.members]
        return Metadata(lengths, found.channels, list(found.grid), self.vorticity)

    @cached_property
    def boundary(self) -> Boundary:
        if self.periodic != "auto":
            return Boundary(self.periodic, "as data.periodic says")
        return super().boundary

    def find_boundary(self) -> Boundary:
        declared = self.trajectories.periodic
        if declared is False or (declared and not self.is_cropped):
            return Boundary(declared, "as the file says")
        if self.vorticity:
            return Boundary(True, "as data.vorticity says")
        self.prepare()
        members = self.trajectories.members
        kept = (slice(None), *map(slice, self.crop or ()))
        places = FrameIndex(self.segments["train"], 1, 0, 0).spread(BOUNDARY_FRAMES)
        return boundary_of(members[index].read(slice(at, at + 1))[0][kept] for index, at in places)

    @property
    def summary(self) -> str:
        found = self.trajectories
        axes = dict.fromkeys(field.axes for field in found.members[0].fields)
        parts = [super().summary, f"read as {', '.join(axes)}{', and unpacked' * found.is_packed}"]
        if omissions := found.omissions(with_coordinates=True):
            parts.append(f"left out {omissions}")
        return "; ".join(parts)

    def spans(self, segment: Segment) -> list[Span]:
        if not self._saved or self._saved.revision > 1:
            return []
        return [Span(second_frame_mark(self.trajectories.members[segment.trajectory]), segment.start, segment.stop)]

    def frame_hashes(self, segment: Segment) -> np.ndarray:
        hashes = self.checksums.frame_hashes[segment.trajectory][segment.start : segment.stop]
        return hashes[hashes != 0]

    def shares(self) -> list[float]:
        if len(self._files) == 1:
            return self.split
        return [sum(member.file in files for member in self.trajectories.members) for files in map(set, self._files)]

    @cached_property
    def _files(self) -> list[list[Path]]:
        """The files of each split, or else of the whole."""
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
