"""What the generated sources share: they are solved once, cached, and known again by their equation and seed."""

import math
import time
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from lcx.core.errors import UserError
from lcx.core.options import Count, Natural, NonNegative, Positive
from lcx.core.seeds import derive_seed
from lcx.data.cache import cached_file
from lcx.tasks.pde.boundary import Boundary
from lcx.tasks.pde.fields import arrays
from lcx.tasks.pde.fields.contents import Request
from lcx.tasks.pde.fields.trajectories import Trajectories, open_trajectories
from lcx.tasks.pde.fields.writing import frame_writer
from lcx.tasks.pde.seen import Span
from lcx.tasks.pde.source import FieldSource
from lcx.tasks.pde.spec import FieldSpec, GivenArray
from lcx.tasks.pde.splits import Segment

TICKS = 10**6  # in a unit of time
CELLS_AT_ONCE = {"cpu": 2**15, "cuda": 2**23}  # a CPU's batch stays in its cache
TIMED_SECONDS = 0.05  # for which the solver runs when its speed is asked for, or for one frame if that takes longer


@dataclass(kw_only=True)
class GeneratedFields(FieldSource):
    """Solutions on a periodic domain. A trajectory's first frame lies one `spacing` after the spin-up."""

    family: ClassVar[str]
    """The name of the folder in the cache."""

    device: str
    grid: Annotated[int, Field(ge=4)]
    spacing: Positive
    count: Count
    frames: Count
    flow_seed: Natural

    @abstractmethod
    def simulate(self, indices: Sequence[int]) -> Iterator[Tensor]:
        """The frames of some trajectories without end, each [batch, channels, *grid]. The call itself sets them up."""

    @property
    @abstractmethod
    def recipe(self) -> dict[str, object]:
        """All that decides the frames' values."""

    @property
    @abstractmethod
    def solution(self) -> object:
        """The part of the recipe that decides the solutions. The rest only samples them."""

    @property
    def dropped_frames(self) -> int:
        return 0

    @property
    def solved_cells(self) -> int:
        return math.prod(self.metadata.grid)

    def parameters_of(self, index: int) -> dict[str, float]:
        """The numbers that differ between trajectories, and that the model is given."""
        return {}

    def find_boundaries(self) -> list[Boundary]:
        cropped = Boundary(False, "since it is cropped")
        return [cropped if is_cropped else Boundary(True, "as it is generated") for is_cropped in self.cropped_axes]

    def with_given(self, bare: FieldSpec) -> FieldSpec:
        arrays = {name: GivenArray(role="parameters", channels=1, has_grid=False) for name in self.parameters_of(0)}
        return replace(bare, parameters=list(arrays), given_arrays=arrays)

    @cached_property
    def trajectories(self) -> Trajectories:
        identity = self.recipe | {"count": self.count, "frames": self.frames}
        path = cached_file(self.family, identity, ".npy", self._generate)
        found = open_trajectories([path], Request(lambda _name, _shape: "".join(self._sizes)))
        members = []
        for index, member in enumerate(found.members):
            parameters = [arrays.Field(name, np.array(value), "") for name, value in self.parameters_of(index).items()]
            members.append(member._replace(given={**member.given, "parameters": parameters}))
        return replace(found, members=members, channels=self.metadata.channels)

    def spans(self, segment: Segment) -> list[Span]:
        """Spans by frames of this recipe, and by time in the solution, which other grids and spacings only sample."""
        first = self.dropped_frames + 1
        start, last = (round((first + frame) * self.spacing * TICKS) for frame in (segment.start, segment.stop - 1))
        return [
            Span(f"{derive_seed(segment.trajectory, repr(self.recipe)):x}", segment.start, segment.stop),
            Span(f"{derive_seed(segment.trajectory, repr(self.solution)):x}", start, last + 1),
        ]

    def solver_timer(self) -> Callable[[int], float]:
        return self._time_solver

    def random(self, index: int, purpose: str = "trajectory") -> np.random.Generator:
        return np.random.default_rng(derive_seed(self.flow_seed, purpose, index))

    @property
    def _sizes(self) -> dict[str, int]:
        """The cached array's size along each axis. A lone channel has no axis."""
        channels = len(self.metadata.channels)
        leading = {"b": self.count, "t": self.frames} | ({"c": channels} if channels > 1 else {})
        return leading | dict(zip("xyz", self.metadata.grid, strict=False))

    @property
    def _largest_batch(self) -> int:
        return max(1, CELLS_AT_ONCE[self.device] // self.solved_cells)

    def _generate(self, path: Path) -> None:
        groups = [group.tolist() for group in torch.arange(self.count).split(self._largest_batch)]
        each = self.dropped_frames + self.frames
        with frame_writer(path, tuple(self._sizes.values())) as write:
            for number, group in enumerate(groups):
                for done, fields in zip(range(each), self.simulate(group), strict=False):
                    self.progress("generating", number * each + done, len(groups) * each)
                    if done >= self.dropped_frames:
                        for index, field in zip(group, fields.cpu(), strict=True):
                            write(index, done - self.dropped_frames, field.numpy())

    def _time_solver(self, batch: int) -> float:
        """It is timed now, and not when the frames were cached, so that it has the model's device and threads."""
        batch = min(batch, self._largest_batch)
        frames = self.simulate(range(batch))
        seconds: list[float] = []
        while sum(seconds) < TIMED_SECONDS and len(seconds) < self.frames:
            start = time.perf_counter()
            next(frames).cpu()
            seconds.append(time.perf_counter() - start)
        return float(np.median(seconds)) * self.frame_stride / batch


@dataclass(kw_only=True)
class SteppedFields(GeneratedFields):
    """Solutions that are found in steps of `dt`, on `solver_grid` cells an axis."""

    solver_grid: Count
    dt: Positive
    spin_up: NonNegative

    def __post_init__(self) -> None:
        if self.grid > self.solver_grid:
            raise UserError(f"data.grid={self.grid} is finer than data.solver_grid={self.solver_grid}. Raise that too.")
        if not math.isclose(self.steps_a_frame * self.dt, self.spacing):
            raise UserError(f"data.spacing={self.spacing} must be a multiple of data.dt={self.dt}.")

    @property
    def steps_a_frame(self) -> int:
        return round(self.spacing / self.dt)

    @property
    def dropped_frames(self) -> int:
        return math.ceil(self.spin_up / self.spacing)

    @property
    def solved_cells(self) -> int:
        return self.solver_grid ** len(self.metadata.grid)

    @property
    def sampling(self) -> dict[str, object]:
        """The part of a recipe that is the same for every equation."""
        return {key: getattr(self, key) for key in ("solver_grid", "grid", "dt", "spacing", "spin_up", "flow_seed")}

    def unstable(self, how: str) -> UserError:
        return UserError(
            f"data.dt={self.dt} is unstable: the flow {how}, and nothing was saved. Try data.dt={self.dt / 2:g}, "
            "or a larger data.solver_grid if the flow is not resolved."
        )
