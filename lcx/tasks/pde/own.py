"""A user's own trajectories."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from lcx.core.errors import UserError
from lcx.core.options import Auto, Positive
from lcx.tasks.pde.boundary import Boundary, boundaries_of
from lcx.tasks.pde.fields import axes as guesses
from lcx.tasks.pde.fields.axes import letters_of, no_time_axis, require_axes
from lcx.tasks.pde.fields.checksums import Checksums, checksums_of
from lcx.tasks.pde.fields.contents import Request, Role
from lcx.tasks.pde.fields.coordinates import coordinate_of
from lcx.tasks.pde.fields.files import files_in
from lcx.tasks.pde.fields.trajectories import FIRST, Trajectories, open_trajectories
from lcx.tasks.pde.items import FrameIndex
from lcx.tasks.pde.obstacles import find_masks, require_still
from lcx.tasks.pde.reading import Reader
from lcx.tasks.pde.seen import Span, in_learned_units, second_frame_mark
from lcx.tasks.pde.source import FieldSource, Metadata
from lcx.tasks.pde.spec import MISSING, FieldSpec, GivenArray, Mask
from lcx.tasks.pde.splits import Segment

log = logging.getLogger(__name__)

BOUNDARY_FRAMES = 256  # training frames that show whether the domain is periodic


@dataclass(kw_only=True)
class UserFields(FieldSource):
    """A file, a folder of them, or a folder with train/, valid/ and test/ as The Well has."""

    path: str
    static: list[str] | Auto
    parameters: list[str] | Auto
    forcing: list[str]
    mask: str | None
    masked_value: float | Auto
    periodic: bool | list[bool] | Auto
    vorticity: bool
    solver_seconds: Positive | None

    def __post_init__(self) -> None:
        lists = (self.fields, self.static, self.parameters, self.forcing)
        names = [name for names in lists if isinstance(names, list) for name in names]
        if twice := [name for name in names if names.count(name) > 1]:
            raise UserError(
                f"{twice[0]} is listed twice in data.fields, data.static, data.parameters and data.forcing. An array "
                "is either predicted or given."
            )
        if self.masked_value != "auto" and self.mask in ("auto", None):
            raise UserError("data.masked_value needs the name of the array that has it. Add data.mask=NAME.")

    @cached_property
    def trajectories(self) -> Trajectories:
        request = Request(
            self._axes_of,
            self.fields,
            self.axes and letters_of(self.axes),
            given={
                "static": self._names("static", self.static),
                "forcing": self.forcing,
                "parameters": self._names("parameters", self.parameters),
            },
            mask=None if self.mask == "auto" else self.mask,
            learned_axes=self._saved.axis_names if self._saved else (),
        )
        found = open_trajectories([file for files in self._files for file in files], request)
        if all(member.frames == 1 for member in found.members):
            raise no_time_axis(f"Each trajectory of {self.path} has one frame")
        if request.given["parameters"] is None:
            found = found.without_constant_parameters()
        if omissions := found.omissions(harmless_too=False):
            log.warning("Left out of %s: %s.", self.path, omissions)
        return in_learned_units(found, self._saved) if self._saved else found

    @cached_property
    def checksums(self) -> Checksums:
        return checksums_of(self.trajectories, self.progress, allows_missing=self.mask is not None)

    @cached_property
    def metadata(self) -> Metadata:
        found = self.trajectories
        grid = self.crop or found.grid
        may_be_periodic = all(found.periodic or ()) if self.periodic == "auto" else np.all(self.periodic)
        is_square = len(grid) == 2 and grid[0] == grid[1]
        if self.vorticity and not (may_be_periodic and len(found.channels) == 1 and is_square):
            raise UserError(
                "data.vorticity=true needs one channel on a periodic square. Leave it out, or set data.fields."
            )
        lengths = [member.frames for member in found.members]
        return Metadata(lengths, found.channels, list(found.grid), self.vorticity)

    @cached_property
    def boundaries(self) -> list[Boundary]:
        if self.periodic == "auto":
            return super().boundaries
        grid = self.metadata.grid
        wraps = self.periodic if isinstance(self.periodic, list) else [self.periodic] * len(grid)
        if len(wraps) != len(grid):
            raise UserError(f"data.periodic must be true, false, or a list with one of them for each axis of {grid}.")
        return [Boundary(each, "as data.periodic says") for each in wraps]

    def find_boundaries(self) -> list[Boundary]:
        if self.vorticity:
            return [Boundary(True, "as data.vorticity says")] * 2
        declared = self.trajectories.periodic or [None] * len(self.cropped_axes)
        return [
            self._shown_by_frames[axis]
            if wraps is None or (wraps and is_cropped)
            else Boundary(wraps, "as the file says")
            for axis, (wraps, is_cropped) in enumerate(zip(declared, self.cropped_axes, strict=True))
        ]

    def with_given(self, bare: FieldSpec) -> FieldSpec:
        found = self.trajectories
        saved = self._saved
        training = self.segments["train"]
        has_missing = self.checksums.has_missing
        learns_missing = saved.has_missing if saved else any(has_missing[each.trajectory] for each in training)
        if has_missing.any() and not learns_missing:  # the model would not know what to make of them
            index = int(has_missing.argmax())
            found.require_finite(found.members[index].read(FIRST), index, 0)
        arrays = {
            field.name: GivenArray(role=role, channels=field.size("c"), has_grid=role == "static" or bool(field.grid))
            for role, fields in found.members[0].given.items()
            for field in fields
        }
        times = coordinate_of(found.members[0], "t")
        return replace(
            bare,
            static=found.given_channels("static") + [MISSING] * learns_missing,
            forcing=found.given_channels("forcing"),
            parameters=found.given_channels("parameters"),
            given_arrays=arrays,
            masks=self._learned_masks(saved) if saved else find_masks(found, training, self.mask, self.masked_value),
            has_missing=learns_missing,
            axis_names=found.axis_names,
            time_step=times.step * times.unit[0] if times and times.step and np.isfinite(times.step) else None,
            time_unit=times.unit[1] if times else "",
        )

    def require_sound(self, spec: FieldSpec) -> None:
        reader = Reader(self.trajectories, spec)
        for index in np.flatnonzero(self.checksums.has_gaps).tolist():
            reader.forcing(index, 0)  # which reads, and so checks, all that is given
        for segments in self.segments.values():
            require_still(self.trajectories, segments, spec.masks)
        reader.warn_of_new_parameters([segment.trajectory for segment in self.segments["test"]], "the test")

    def solver_timer(self) -> Callable[[int], float] | None:
        if (seconds := self.solver_seconds) is None:
            return None
        return lambda _batch: seconds * self.frame_stride

    @property
    def summary(self) -> str:
        found = self.trajectories
        axes = dict.fromkeys(field.axes for field in found.members[0].fields)
        over = f" over {', '.join(found.axis_names)}" * bool(found.axis_names)
        parts = [super().summary, f"read as {', '.join(axes)}{over}{', and unpacked' * found.is_packed}"]
        if omissions := found.omissions(harmless_too=True):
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

    @cached_property
    def _shown_by_frames(self) -> list[Boundary]:
        self.prepare()
        members = self.trajectories.members
        kept = (slice(None), *map(slice, self.crop or ()))
        places = FrameIndex(self.segments["train"], 1, 0, 0).spread(BOUNDARY_FRAMES)
        return boundaries_of(members[index].read(slice(at, at + 1))[0][kept] for index, at in places)

    def _learned_masks(self, saved: FieldSpec) -> list[Mask]:
        values = ["auto", *(mask["value"] for mask in saved.masks)]
        if (self.mask is None and saved.has_mask) or self.masked_value not in values:
            raise UserError(
                "A saved model keeps the mask that it learned with. Restore data.mask and data.masked_value."
            )
        return saved.masks

    def _names(self, role: Role, listed: list[str] | Auto) -> list[str] | None:
        """`auto` stands for the arrays that a saved run learned with, or else for those that the layout declares."""
        if listed != "auto":
            return listed
        return self._saved.given_names(role) if self._saved else None

    def _axes_of(self, name: str, shape: Sequence[int]) -> str:
        if self.axes is None:
            return guesses.of_trajectories(name, shape, len(self._saved.grid) if self._saved else None)
        if "t" not in (axes := require_axes(self.axes, name, shape)):
            raise no_time_axis(f"data.axes={self.axes} has no t")
        return axes
