"""Generated turbulence."""

import math
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from lcx.core.errors import UserError
from lcx.core.options import Count, Natural, NonNegative, Positive
from lcx.core.seeds import derive_seed
from lcx.data.cache import cached_file
from lcx.tasks.pde.boundary import Boundary
from lcx.tasks.pde.fields.trajectories import Trajectories, open_trajectories
from lcx.tasks.pde.fields.writing import frame_writer
from lcx.tasks.pde.seen import Span
from lcx.tasks.pde.solver import Flow, Solver
from lcx.tasks.pde.source import FieldSource, Metadata
from lcx.tasks.pde.spec import FieldSpec
from lcx.tasks.pde.splits import Segment

RECIPE = 1  # raise it whenever the same settings would give other frames
TICKS = 10**6  # in a unit of time
MOST_COURANT = 1.0  # the scheme holds to about 1.35 along an axis
CELLS_AT_ONCE = {"cpu": 2**15, "cuda": 2**23}  # a CPU's batch stays in its cache


@dataclass(kw_only=True)
class Turbulence(FieldSource):
    """A flow that is solved once and cached. Its scale is a setting, so that a run can be checked before it exists."""

    device: str
    reynolds: Positive
    drag: NonNegative
    beta: Annotated[float, Field(allow_inf_nan=False)]
    forcing: tuple[Natural, Natural]
    solver_grid: Count
    grid: Annotated[int, Field(ge=4)]
    dt: Positive
    spacing: Positive
    spin_up: NonNegative
    count: Count
    frames: Count
    flow_seed: Natural
    unit: Positive

    def __post_init__(self) -> None:
        if self.grid > self.solver_grid:
            raise UserError(f"data.grid={self.grid} is finer than data.solver_grid={self.solver_grid}. Raise that too.")
        if 3 * max(self.forcing) >= self.solver_grid:
            raise UserError(f"data.forcing={list(self.forcing)} must stay below a third of data.solver_grid.")
        if not math.isclose(self._steps_a_frame * self.dt, self.spacing):
            raise UserError(f"data.spacing={self.spacing} must be a multiple of data.dt={self.dt}.")

    @property
    def metadata(self) -> Metadata:
        return Metadata([self.frames] * self.count, ["vorticity"], [self.grid] * 2, is_vorticity=True)

    def find_boundary(self) -> Boundary:
        return Boundary(False, "since it is cropped") if self.is_cropped else Boundary(True, "as it is generated")

    def scale(self, bare: FieldSpec) -> tuple[list[float], list[float]]:
        return [0.0], [self.unit]

    @cached_property
    def trajectories(self) -> Trajectories:
        path = cached_file(
            "turbulence", self._recipe | {"count": self.count, "frames": self.frames}, ".npy", self._generate
        )
        return open_trajectories([path], None, lambda _name, _shape: "btxy")

    def spans(self, segment: Segment) -> list[Span]:
        """Spans by frames of this recipe, and by time in the solution, which other grids and spacings only sample."""
        solution = repr((self._flow, self.solver_grid, self.flow_seed))
        first = math.ceil(self.spin_up / self.spacing) + 1
        start, last = (round((first + frame) * self.spacing * TICKS) for frame in (segment.start, segment.stop - 1))
        return [
            Span(f"{derive_seed(segment.trajectory, repr(self._recipe)):x}", segment.start, segment.stop),
            Span(f"{derive_seed(segment.trajectory, solution):x}", start, last + 1),
        ]

    @property
    def _recipe(self) -> dict[str, object]:
        keys = ("solver_grid", "grid", "dt", "spacing", "spin_up", "flow_seed")
        return {"recipe": RECIPE, **asdict(self._flow), **{key: getattr(self, key) for key in keys}}

    @property
    def _flow(self) -> Flow:
        return Flow(reynolds=self.reynolds, drag=self.drag, beta=self.beta, forcing=self.forcing)

    @property
    def _steps_a_frame(self) -> int:
        return round(self.spacing / self.dt)

    def _generate(self, path: Path) -> None:
        solver = Solver(self._flow, self.solver_grid, self.dt, self.device)
        dropped = math.ceil(self.spin_up / self.spacing)
        groups = torch.arange(self.count).split(max(1, CELLS_AT_ONCE[self.device] // self.solver_grid**2))
        each = dropped + self.frames
        with frame_writer(path, (self.count, self.frames, self.grid, self.grid)) as write:
            for number, group in enumerate(groups):
                state = torch.stack([self._first_state(solver, index) for index in group.tolist()])
                for frame in range(-dropped, self.frames):
                    self.progress("generating", number * each + dropped + frame, len(groups) * each)
                    state = self._advance(solver, state)
                    if frame >= 0:
                        for index, field in zip(group, solver.to_vorticity(state, self.grid).cpu(), strict=True):
                            write(int(index), frame, field.numpy())

    def _first_state(self, solver: Solver, index: int) -> Tensor:
        """Smooth noise of unit variance."""
        random = np.random.default_rng(derive_seed(self.flow_seed, "trajectory", index))
        noise = torch.from_numpy(random.standard_normal((self.solver_grid,) * 2)).to(self.device)
        state = solver.to_state(noise) * solver.squared * torch.exp(-solver.squared / 16)
        return state / solver.to_vorticity(state).std()

    def _advance(self, solver: Solver, state: Tensor) -> Tensor:
        for _ in range(self._steps_a_frame):
            state = solver.step(state)
        if not (courant := solver.courant(state)) <= MOST_COURANT:
            how = f"crosses {courant:.2f} cells in a step" if courant < 100 else "blew up"
            raise UserError(
                f"data.dt={self.dt} is unstable: the flow {how}, and nothing was saved. Try data.dt={self.dt / 2:g}, "
                "or a larger data.solver_grid if the flow is not resolved."
            )
        return state
