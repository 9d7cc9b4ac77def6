"""Generated turbulence."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Annotated, ClassVar

import torch
from pydantic import Field
from torch import Tensor

from lcx.core.errors import UserError
from lcx.core.options import Natural, NonNegative, Positive
from lcx.tasks.pde.generated import SteppedFields
from lcx.tasks.pde.solver import Flow, Solver
from lcx.tasks.pde.source import Metadata
from lcx.tasks.pde.spec import FieldSpec

RECIPE = 1  # raise it whenever the same settings would give other frames
MOST_COURANT = 1.0  # the scheme holds to about 1.35 along an axis


@dataclass(kw_only=True)
class Turbulence(SteppedFields):
    """A forced flow in two dimensions. Its scale is a setting, so that a run can be checked before it exists."""

    family: ClassVar[str] = "turbulence"

    reynolds: Positive
    drag: NonNegative
    beta: Annotated[float, Field(allow_inf_nan=False)]
    forcing: tuple[Natural, Natural]
    unit: Positive

    def __post_init__(self) -> None:
        super().__post_init__()
        if 3 * max(self.forcing) >= self.solver_grid:
            raise UserError(f"data.forcing={list(self.forcing)} must stay below a third of data.solver_grid.")

    @property
    def metadata(self) -> Metadata:
        return Metadata([self.frames] * self.count, ["vorticity"], [self.grid] * 2, is_vorticity=True)

    def scale(self, bare: FieldSpec) -> tuple[list[float], list[float]]:
        return [0.0], [self.unit]

    @property
    def recipe(self) -> dict[str, object]:
        return {"recipe": RECIPE, **asdict(self._flow), **self.sampling}

    @property
    def solution(self) -> object:
        return self._flow, self.solver_grid, self.flow_seed

    def simulate(self, indices: Sequence[int]) -> Iterator[Tensor]:
        solver = Solver(self._flow, self.solver_grid, self.dt, self.device)
        return self._frames(solver, torch.stack([self._first_state(solver, index) for index in indices]))

    @property
    def _flow(self) -> Flow:
        return Flow(reynolds=self.reynolds, drag=self.drag, beta=self.beta, forcing=self.forcing)

    def _first_state(self, solver: Solver, index: int) -> Tensor:
        """Smooth noise of unit variance."""
        noise = torch.from_numpy(self.random(index).standard_normal((self.solver_grid,) * 2)).to(self.device)
        state = solver.to_state(noise) * solver.squared * torch.exp(-solver.squared / 16)
        return state / solver.to_vorticity(state).std()

    def _frames(self, solver: Solver, state: Tensor) -> Iterator[Tensor]:
        while True:
            state = solver.advance(state, self.steps_a_frame)
            if not (courant := solver.courant(state)) <= MOST_COURANT:
                raise self.unstable(f"crosses {courant:.2f} cells in a step" if courant < 100 else "blew up")
            yield solver.to_vorticity(state, self.grid)[:, None]
