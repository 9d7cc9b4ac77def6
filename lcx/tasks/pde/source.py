"""What the sources of this task share: from stored trajectories to scaled items in three splits."""

import itertools
import logging
import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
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
from lcx.tasks.pde.boundary import Boundary
from lcx.tasks.pde.conditions import ConditionReader
from lcx.tasks.pde.fields.checksums import Checksums, checksums_of
from lcx.tasks.pde.fields.trajectories import Trajectories
from lcx.tasks.pde.initial import InitialStates, read_initial_states
from lcx.tasks.pde.items import EvaluationItems, FrameIndex, RolloutBatch, TrainingItems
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
    def find_boundary(self) -> Boundary:
        """What the data itself shows of its edges, once it is cropped."""

    @abstractmethod
    def spans(self, segment: Segment) -> list[seen.Span]:
        """What a segment is known by, whichever others it is stored with."""

    def solver_timer(self) -> Callable[[int], float] | None:
        """What becomes `EvaluationItems.solver_seconds`."""
        return None

    def frame_hashes(self, segment: Segment) -> np.ndarray:
        """What a segment's frames are known by, if its spans do not tell."""
        return np.empty(0, np.uint64)

    @property
    def is_cropped(self) -> bool:
        return self.crop not in (None, self.metadata.grid)

    @cached_property
    def boundary(self) -> Boundary:
        """Saved weights keep the boundary that they learned."""
        saved = self._saved
        if saved is None:
            return self.find_boundary()
        if saved.periodic and (found := self.find_boundary()).periodic is False:
            conflict = f"The model wraps around, but this domain is not periodic, {found.reason}. Train a new run on it"
            if saved.revision > 1:
                raise UserError(f"{conflict}, or set data.periodic=true if it is periodic.")
            log.warning("%s.", conflict)  # such a run took any domain for periodic, and still opens
        return Boundary(saved.periodic, "as the saved run was trained")

    @property
    def summary(self) -> str:
        spec = self.spec
        counts = f"{len(self.segments['train'])}/{len(self.segments['val'])}/{len(self.tested)} trajectories"
        if len(self.metadata.lengths) < len(SPLIT_NAMES) and self.split != ALL_FOR_TEST:
            counts = f"{'1 trajectory' if len(self.metadata.lengths) == 1 else '2 trajectories'}, split in time,"
        parts = [
            f"{counts} of {', '.join(spec.channels)} on a grid of {spec.grid}",
            f"{'periodic' if spec.periodic else 'not periodic'}, {self.boundary.reason}",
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
        periodic = bool(self.boundary.periodic)
        hashes = [self.frame_hashes(segment) for segment in self._used]
        bare = FieldSpec(
            channels=metadata.channels,
            grid=grid,
            periodic=periodic,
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
        if saved:  # physical units matter to an emulator, so other data keeps the scale that it learned
            _require_same_fields(saved, bare)
            if not self._is_first_revision_as_trained:
                self._require_unseen(saved)
            return replace(bare, mean=saved.mean, std=saved.std)
        self.tested  # noqa: B018  (which may refuse the data, and should before any training)
        mean, std = self.scale(bare)
        return replace(bare, mean=mean, std=std)

    def scale(self, bare: FieldSpec) -> tuple[list[float], list[float]]:
        """Each channel's mean and deviation over training frames. A constant channel keeps its units."""
        self.prepare()
        frames = (self.trajectories.members[index].read(slice(at, at + 1)) for index, at in self._sample(bare.grid, 0))
        each = [torch.var_mean(bare.fitted(frame)[0].flatten(1).double(), 1, correction=0) for frame in frames]
        variances, means = map(torch.stack, zip(*each, strict=True))
        std = (variances.mean(0) + means.var(0, correction=0)).sqrt()
        return means.mean(0).tolist(), std.where(std > 1e-12 * means.mean(0).abs(), 1).tolist()

    def adopt(self, spec: FieldSpec) -> None:
        self._saved = spec

    def require_like(self, spec: FieldSpec, *, same_data: bool) -> None:
        _require_same_fields(spec, self.spec)
        if same_data and (self.frame_stride, self.coarsen) != (spec.frame_stride, spec.coarsen):
            raise UserError(
                f"The model learned at data.frame_stride={spec.frame_stride} and data.coarsen={spec.coarsen}."
            )
        if not same_data:
            self._require_unseen(spec)

    def items(self, name: SplitName) -> TrainingItems | EvaluationItems:
        if name == "train":
            if self.split == ALL_FOR_TEST:
                raise UserError(f"data.split={ALL_FOR_TEST} leaves nothing to train on. It is for `lcx evaluate`.")
            return TrainingItems(self.segments[name], self.frame_stride, self._read, ConditionReader(self.spec))
        segments = self.tested if name == "test" else self.segments[name]
        starts = FrameIndex(segments, self.frame_stride, self.spec.history - 1, self.spec.horizon)
        bundles = self._bundled(starts.spread(self.rollouts), is_long=False)
        if self.long_rollouts and name in self.long_splits:
            bundles += self._bundled(starts.spread(self.long_rollouts), is_long=True)
        return EvaluationItems(bundles, self._training_pairs, self.solver_timer())

    def split_size(self, name: SplitName) -> int:
        segments = self.tested if name == "test" else self.segments[name]
        return sum(segment.stop - segment.start for segment in segments)

    def save_input(self, given: Any, stem: Path) -> Path:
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
        given = ConditionReader(self.spec)
        return [RolloutBatch(group, self.frame_stride, self._read, given, is_long=is_long) for group in groups]

    def _read(self, trajectory: int, first: int, count: int) -> Tensor:
        frames = slice(first, first + (count - 1) * self.frame_stride + 1, self.frame_stride)
        return self.spec.scaled(self.trajectories.members[trajectory].read(frames))

    def _sample(self, grid: list[int], after: int) -> list[tuple[int, int]]:
        wanted = SAMPLE_VALUES // (math.prod(grid) * len(self.metadata.channels))
        frame_index = FrameIndex(self.segments["train"], self.frame_stride, 0, after)
        return frame_index.spread(min(max(wanted, SAMPLE_FRAMES[0]), SAMPLE_FRAMES[1]))

    def _training_pairs(self) -> Iterator[tuple[float, Tensor, Tensor | None]]:
        lengths = {segment.trajectory: segment.stop for segment in self.segments["train"]}
        given = ConditionReader(self.spec)
        for index, frame in self._sample(self.spec.grid, 1):
            mask = next(given([(index, frame)], torch.device("cpu"))).mask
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


def _require_same_fields(saved: FieldSpec, spec: FieldSpec) -> None:
    if (len(saved.channels), saved.grid, saved.periodic) != (len(spec.channels), spec.grid, spec.periodic):
        learned, found = (
            f"{each.channels} on a {'periodic ' * each.periodic}grid of {each.grid}" for each in (saved, spec)
        )
        raise UserError(f"The model learned {learned}, but this data has {found}. Train a new run on it.")
    saved.require_order(spec.channels)
