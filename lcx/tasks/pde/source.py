"""What the sources of this task share: from stored trajectories to scaled items in three splits."""

import itertools
import logging
import math
import sys
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from lcx.core.data import SPLIT_NAMES, Data, Progress, SplitName
from lcx.core.errors import UserError
from lcx.core.in_memory import save_arrays
from lcx.core.options import Auto, Count, Natural, NonNegative
from lcx.tasks.pde import seen
from lcx.tasks.pde.boundary import Boundary, described
from lcx.tasks.pde.conditions import Conditions
from lcx.tasks.pde.fields.checksums import Checksums, checksums_of
from lcx.tasks.pde.fields.contents import ROLES, Role
from lcx.tasks.pde.fields.netcdf import save_netcdf
from lcx.tasks.pde.fields.trajectories import Trajectories
from lcx.tasks.pde.initial import InitialStates, read_initial_states
from lcx.tasks.pde.items import EvaluationItems, FrameIndex, RolloutBatch, TrainingItems
from lcx.tasks.pde.likeness import require_same_fields
from lcx.tasks.pde.reading import Reader
from lcx.tasks.pde.scaling import Scale, parameter_scales, scales_of
from lcx.tasks.pde.spec import REVISION, FieldSpec
from lcx.tasks.pde.splits import Segment, divide

log = logging.getLogger(__name__)

USUAL_HORIZON = 50
USUAL_HISTORY = 4  # as The Well's baselines have
ALL_FOR_TEST = [0, 0, 1]
SAMPLE_VALUES = 2**24  # how much of the training split gives the scale and the statistics
SAMPLE_FRAMES = (64, 2048)  # the bounds on that sample


class Metadata(NamedTuple):
    """What is known of trajectories without reading, or generating, a value."""

    lengths: list[int]
    channels: list[str]
    grid: list[int]
    is_vorticity: bool


@dataclass(kw_only=True)
class FieldSource(Data[FieldSpec, TrainingItems | EvaluationItems]):
    """A source of trajectories. `axes` and `fields` also apply to the file that `predict` is given."""

    spec_type: ClassVar[type] = FieldSpec
    size_unit: ClassVar[str] = "frames"

    progress: Progress
    horizon: Count | Auto
    rollouts: Count
    long_rollouts: Natural
    long_splits: list[Literal["val", "test"]]
    together: Count
    split: Annotated[list[NonNegative], Field(min_length=3, max_length=3)]
    frame_stride: Count
    history: Count | Auto
    crop: list[Count] | None
    coarsen: Count
    axes: str | None
    fields: list[str] | None
    _saved: FieldSpec | None = field(default=None, init=False)

    @property
    @abstractmethod
    def metadata(self) -> Metadata: ...

    @property
    @abstractmethod
    def trajectories(self) -> Trajectories: ...

    @abstractmethod
    def find_boundaries(self) -> list[Boundary]:
        """What the data itself shows of each axis's edges, once it is cropped."""

    @abstractmethod
    def spans(self, segment: Segment) -> list[seen.Span]:
        """What a segment is known by, whichever others it is stored with."""

    def with_given(self, bare: FieldSpec) -> FieldSpec:
        """The spec with its static fields, forcing, parameters and masks, which have no scales yet."""
        return bare

    def require_sound(self, spec: FieldSpec) -> None:
        """Refuses, before any training, what would otherwise be found only when it is read."""

    def solver_timer(self) -> Callable[[int], float] | None:
        """What becomes `EvaluationItems.solver_seconds`."""
        return None

    def frame_hashes(self, segment: Segment) -> np.ndarray:
        """What a segment's frames are known by, if its spans do not tell."""
        return np.empty(0, np.uint64)

    @property
    def cropped_axes(self) -> list[bool]:
        return [size * self.coarsen != stored for size, stored in zip(self._grid(), self.metadata.grid, strict=True)]

    @cached_property
    def boundaries(self) -> list[Boundary]:
        """Saved weights keep the boundaries that they learned."""
        saved = self._saved
        if saved is None or len(saved.grid) != len(self.metadata.grid):
            return self.find_boundaries()
        found = self.find_boundaries() if any(saved.wraps) else []
        if walls := [each for wraps, each in zip(saved.wraps, found, strict=False) if wraps and each.periodic is False]:
            conflict = (
                f"The model wraps around, but this domain is not periodic, {walls[0].reason}. Train a new run on it"
            )
            if saved.revision > 1:
                raise UserError(f"{conflict}, or say with data.periodic which axes are periodic.")
            log.warning("%s.", conflict)  # such a run took any domain for periodic, and still opens
        return [Boundary(wraps, "as the saved run was trained") for wraps in saved.wraps]

    @property
    def summary(self) -> str:
        spec = self.spec
        counts = f"{len(self.segments['train'])}/{len(self.segments['val'])}/{len(self.tested)} trajectories"
        if len(self.metadata.lengths) < len(SPLIT_NAMES) and self.split != ALL_FOR_TEST:
            counts = f"{'1 trajectory' if len(self.metadata.lengths) == 1 else '2 trajectories'}, split in time,"
        parts = [
            f"{counts} of {', '.join(spec.channels)} on a grid of {spec.grid}",
            described(self.boundaries),
            *spec.given_in_words(),
        ]
        if repeats := len(self.segments["test"]) - len(self.tested):
            parts.append(f"{repeats} left out of the test for repeating frames of training or validation")
        return "; ".join(parts)

    @cached_property
    def segments(self) -> dict[SplitName, list[Segment]]:
        if self._saved and self.split == ALL_FOR_TEST:
            everything = [Segment(index, 0, length) for index, length in enumerate(self.metadata.lengths)]
            return {name: list(everything) for name in SPLIT_NAMES}
        return divide(self.metadata.lengths, self.shares())

    @cached_property
    def tested(self) -> list[Segment]:
        """The test's segments, less those that share a frame with training or validation."""
        hashes = [self.frame_hashes(segment) for segment in self.segments["test"]]
        used = np.concatenate([np.empty(0, np.uint64), *map(self.frame_hashes, self._used)])
        repeats = seen.overlaps(hashes, used)
        if any(repeats) and self._is_first_revision_as_trained:
            log.warning("%d of the test's trajectories repeat frames that this run saw. Train a new run.", sum(repeats))
            return self.segments["test"]
        if not (kept := list(itertools.compress(self.segments["test"], np.logical_not(repeats)))):
            raise UserError(
                "Every trajectory of the test repeats frames of training or validation, value for value. "
                "Remove the copies, or change data.split."
            )
        return kept

    def shares(self) -> list[float]:
        return self.split

    def prepare(self) -> None:
        self.fingerprint  # noqa: B018  (which generates, unpacks and checks the data)

    @cached_property
    def checksums(self) -> Checksums:
        return checksums_of(self.trajectories, self.progress)

    @property
    def fingerprint(self) -> str:
        return self.checksums.fingerprint

    @cached_property
    def spec(self) -> FieldSpec:
        metadata = self.metadata
        saved = self._saved
        grid = self._grid()
        history = self._history()
        horizon = self._horizon(history)
        wraps = [bool(boundary.periodic) for boundary in self.boundaries]
        periodic = all(wraps)
        hashes = [self.frame_hashes(segment) for segment in self._used]
        bare = FieldSpec(
            channels=metadata.channels,
            grid=grid,
            periodic=periodic,
            periodic_axes=wraps if len(set(wraps)) > 1 else None,
            is_vorticity=metadata.is_vorticity and periodic,
            mean=[],
            std=[],
            stored_grid=metadata.grid,
            split=self.split,
            coarsen=self.coarsen,
            frame_stride=self.frame_stride,
            history=history,
            horizon=horizon,
            training_frames=self._fewest_frames("train"),
            seen=seen.with_spans(saved.seen if saved else {}, self._used_spans),
            seen_frames=seen.with_frames(saved.seen_frames if saved else "", hashes),
            revision=saved.revision if saved else REVISION,
        )
        bare = self.with_given(bare)
        if saved:  # physical units matter to an emulator, so other data keeps the scale that it learned
            require_same_fields(saved, bare)
            if not self._is_first_revision_as_trained:
                self._require_unseen(saved)
            first_grid = None if grid == saved.trained_grid else saved.trained_grid
            if grid != saved.grid:
                log.info("The grid of %s is taken to cover the same domain as the model's %s.", grid, saved.grid)
            spec = replace(bare, mean=saved.mean, std=saved.std, scales=saved.scales, first_grid=first_grid)
        else:
            self.tested  # noqa: B018  (which may refuse the data, and should before any training)
            mean, std = self.scale(bare)
            scales = {role: self._given_scales(bare, role) for role in ROLES if bare.given_channels(role)}
            spec = replace(bare, mean=mean, std=std, scales=scales)
        self.require_sound(spec)
        return spec

    def scale(self, bare: FieldSpec) -> tuple[list[float], list[float]]:
        """Each channel's mean and deviation over unmasked training cells. A constant channel keeps its units."""
        self.prepare()
        reader = Reader(self.trajectories, bare)

        def unmasked(index: int, at: int) -> Tensor:
            frame = reader.frames(index, slice(at, at + 1))[0]
            mask = reader.constants(index).mask
            return frame if mask is None else frame.masked_fill(mask, torch.nan)

        scales = scales_of(itertools.starmap(unmasked, self._sample(bare.grid, 0)))
        return [each["mean"] for each in scales], [each["std"] or 1.0 for each in scales]

    def adopt(self, spec: FieldSpec) -> None:
        self._saved = spec

    def require_like(self, spec: FieldSpec, *, same_data: bool) -> None:
        require_same_fields(spec, self.spec)
        is_recoarsened = self.coarsen != spec.coarsen and self.spec.grid == spec.grid
        if same_data and (self.frame_stride != spec.frame_stride or is_recoarsened):
            raise UserError(
                f"The model learned at data.frame_stride={spec.frame_stride} and data.coarsen={spec.coarsen}."
            )
        if not same_data:
            self._require_unseen(spec)

    def items(self, name: SplitName) -> TrainingItems | EvaluationItems:
        if name == "train":
            if self.split == ALL_FOR_TEST:
                raise UserError(f"data.split={ALL_FOR_TEST} leaves nothing to train on. It is for `lcx evaluate`.")
            return TrainingItems(self.segments[name], self.frame_stride, self._read, self._conditions)
        segments = self.tested if name == "test" else self.segments[name]
        starts = FrameIndex(segments, self.frame_stride, self.spec.history - 1, self.spec.horizon)
        bundles = self._bundled(starts.spread(self.rollouts), is_long=False)
        if self.long_rollouts and name in self.long_splits and not self.spec.forcing:  # which ends with the truth
            bundles += self._bundled(starts.spread(self.long_rollouts), is_long=True)
        return EvaluationItems(bundles, self._training_pairs, self.solver_timer())

    def split_size(self, name: SplitName) -> int:
        segments = self.tested if name == "test" else self.segments[name]
        return sum(segment.stop - segment.start for segment in segments)

    def save_input(self, given: Any, stem: Path) -> Path:
        xarray = sys.modules.get("xarray")  # whoever has such an object has imported it
        if xarray and isinstance(given, xarray.Dataset | xarray.DataArray):
            return save_netcdf(given, stem)
        return save_arrays(given, stem)

    def new_input(self, spec: FieldSpec, source: Path | None) -> InitialStates:
        if source is None:
            own = [self.trajectories.members[segment.trajectory] for segment in self.segments["test"]]
            return InitialStates(replace(self.trajectories, members=own), spec, self.frame_stride)
        return read_initial_states(source, spec, self.fields, self.axes, self.frame_stride)

    @property
    def _used(self) -> list[Segment]:
        """The segments that are trained or selected on."""
        return [] if self.split == ALL_FOR_TEST else [*self.segments["train"], *self.segments["val"]]

    @cached_property
    def _used_spans(self) -> list[seen.Span]:
        return [span for segment in self._used for span in self.spans(segment)]

    @property
    def _is_first_revision_as_trained(self) -> bool:
        """Such a run keeps the test that it had, even where its data holds a trajectory twice."""
        saved = self._saved
        if saved is None or saved.revision > 1 or saved.split != self.split:
            return False
        return seen.with_spans({}, self._used_spans) == saved.seen

    def _require_unseen(self, saved: FieldSpec) -> None:
        """Refuses a test that the saved weights, or those that they started from, have met."""
        has_seen_frames = seen.overlaps([*map(self.frame_hashes, self.tested)], seen.decoded(saved.seen_frames))
        for segment, has_seen_frame in zip(self.tested, has_seen_frames, strict=True):
            has_seen_span = any(span.start < saved.seen.get(span.mark, 0) for span in self.spans(segment))
            if has_seen_frame or has_seen_span:
                raise UserError(
                    f"Trajectory {segment.trajectory} would be tested, but the run was trained or selected on it. "
                    "Change data.split, or the data."
                )

    def _bundled(self, places: list[tuple[int, int]], *, is_long: bool) -> list[RolloutBatch]:
        groups = (places[first : first + self.together] for first in range(0, len(places), self.together))
        return [
            RolloutBatch(group, self.frame_stride, self._read, self._conditions, is_long=is_long) for group in groups
        ]

    @cached_property
    def _reader(self) -> Reader:
        return Reader(self.trajectories, self.spec)

    def _conditions(self, places: Sequence[tuple[int, int]], device: torch.device) -> Iterator[Conditions]:
        return self._reader.conditions(places, self.frame_stride, device)

    def _given_scales(self, bare: FieldSpec, role: Role) -> list[Scale]:
        reader = Reader(self.trajectories, bare)
        places = self._sample(bare.grid, 0)
        if role == "forcing":
            return scales_of(itertools.starmap(reader.forcing, places))
        if role == "static":
            return scales_of(reader.constants(index).static for index in dict(places))
        training = [self.trajectories.members[segment.trajectory] for segment in self.segments["train"]]
        return parameter_scales(torch.from_numpy(np.stack([member.read_given(role) for member in training])))

    def _read(self, trajectory: int, first: int, count: int) -> Tensor:
        frames = slice(first, first + (count - 1) * self.frame_stride + 1, self.frame_stride)
        return self._reader.scaled_frames(trajectory, frames)

    def _sample(self, grid: list[int], after: int) -> list[tuple[int, int]]:
        wanted = SAMPLE_VALUES // (math.prod(grid) * len(self.metadata.channels))
        frame_index = FrameIndex(self.segments["train"], self.frame_stride, 0, after)
        return frame_index.spread(min(max(wanted, SAMPLE_FRAMES[0]), SAMPLE_FRAMES[1]))

    def _training_pairs(self) -> Iterator[tuple[float, Tensor, Tensor | None]]:
        lengths = {segment.trajectory: segment.stop for segment in self.segments["train"]}
        for index, frame in self._sample(self.spec.grid, 1):
            mask = next(self._conditions([(index, frame)], torch.device("cpu"))).mask
            yield frame / (lengths[index] - self.frame_stride), self._read(index, frame, 2), mask

    def _grid(self) -> list[int]:
        stored = self.metadata.grid
        kept = self.crop or stored
        if len(kept) != len(stored) or any(size > most for size, most in zip(kept, stored, strict=True)):
            raise UserError(f"data.crop={kept} must give a size for each axis of the grid, {stored}, and none larger.")
        if any(size % self.coarsen for size in kept):
            fitting = [size // self.coarsen * self.coarsen for size in kept]
            raise UserError(f"data.coarsen={self.coarsen} does not divide the grid of {kept}. Add data.crop={fitting}.")
        return [size // self.coarsen for size in kept]

    def _fewest_frames(self, *names: SplitName) -> int:
        spans = (each.stop - each.start for name in names for each in self.segments[name])
        return math.ceil(min(spans) / self.frame_stride)

    def _history(self) -> int:
        """It does not depend on the model, so that all models are scored on the same starts."""
        if self.history != "auto":
            return self.history
        frames = self._fewest_frames("val", "test")
        room = frames - (1 if self.horizon == "auto" else self.horizon)
        return USUAL_HISTORY if room >= USUAL_HISTORY else max(2, room)

    def _horizon(self, history: int) -> int:
        room = self._fewest_frames("val", "test") - history
        if room < (horizon := max(1, min(room, USUAL_HORIZON)) if self.horizon == "auto" else self.horizon):
            raise UserError(
                f"Rollouts of task.horizon={horizon} need {horizon + history} frames, but at data.frame_stride="
                f"{self.frame_stride} the shortest trajectory of validation or test has {room + history}. Lower one "
                "of them or data.history, or check data.split and data.axes."
            )
        return horizon
