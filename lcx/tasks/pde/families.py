"""Small generated problems for studying a method. docs/reference/fields.md gives their equations."""

import itertools
import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from lcx.core.errors import UserError
from lcx.core.options import Count, NonNegative, Positive
from lcx.tasks.pde.equations import Convection, GrayScott
from lcx.tasks.pde.etdrk import ETDRK4, on_grid
from lcx.tasks.pde.generated import GeneratedFields, SteppedFields
from lcx.tasks.pde.source import Metadata

RECIPE = 1  # raise it whenever the same settings would give other frames
LARGEST_VALUE = 1e3  # no solution of these equations comes near it
SPOTS = 4  # from which a reaction starts
SPOT_RADIUS = 0.035


@dataclass(kw_only=True)
class SpectralFamily(SteppedFields):
    """The first states do not depend on the solver's grid, so a finer one gives the same solutions."""

    length: Positive

    @property
    @abstractmethod
    def equation(self) -> dict[str, object]:
        """The options that decide the equation and its first states, other than `length`."""

    @abstractmethod
    def solver(self, indices: Sequence[int]) -> ETDRK4: ...

    @abstractmethod
    def first_field(self, index: int) -> np.ndarray:
        """A trajectory at time 0, [channels, *solver's grid]."""

    @property
    def recipe(self) -> dict[str, object]:
        return {"recipe": RECIPE, "length": self.length, **self.equation, **self.sampling}

    @property
    def solution(self) -> object:
        return self.family, self.length, self.equation, self.flow_seed

    def simulate(self, indices: Sequence[int]) -> Iterator[Tensor]:
        fields = torch.from_numpy(np.stack([*map(self.first_field, indices)])).to(self.device)
        return self._frames(self.solver(indices), torch.fft.rfftn(fields, fields.shape[2:]))

    def _frames(self, solver: ETDRK4, state: Tensor) -> Iterator[Tensor]:
        while True:
            state = solver.advance(state, self.steps_a_frame)
            fields = on_grid(state, state.ndim - 2, self.solver_grid, self.grid)
            if not fields.abs().max() < LARGEST_VALUE:
                raise self.unstable("blew up")
            yield fields


@dataclass(kw_only=True)
class ConvectionFamily(SpectralFamily):
    """It starts from the lowest `waves` Fourier modes, with random weights and a mean square of 1."""

    waves: Count

    def __post_init__(self) -> None:
        super().__post_init__()
        if 3 * self.waves >= self.solver_grid:
            raise UserError(f"data.waves={self.waves} must stay below a third of data.solver_grid.")

    @property
    def metadata(self) -> Metadata:
        return Metadata([self.frames] * self.count, ["u"], [self.grid], is_vorticity=False)

    def first_field(self, index: int) -> np.ndarray:
        weights = self.random(index).standard_normal((self.waves, 2)) @ [1, 1j]
        field = np.fft.irfft([0, *weights], self.solver_grid)
        return field[None] / field.std()

    def convection(self, *, viscosity: float, hyperviscosity: float) -> Convection:
        return Convection(
            length=self.length,
            viscosity=viscosity,
            hyperviscosity=hyperviscosity,
            size=self.solver_grid,
            dt=self.dt,
            device=self.device,
        )


@dataclass(kw_only=True)
class Burgers(ConvectionFamily):
    family: ClassVar[str] = "burgers"

    viscosity: Positive

    @property
    def equation(self) -> dict[str, object]:
        return {"viscosity": self.viscosity, "waves": self.waves}

    def solver(self, indices: Sequence[int]) -> ETDRK4:
        return self.convection(viscosity=self.viscosity, hyperviscosity=0)


@dataclass(kw_only=True)
class KuramotoSivashinsky(ConvectionFamily):
    family: ClassVar[str] = "kuramoto_sivashinsky"

    @property
    def equation(self) -> dict[str, object]:
        return {"waves": self.waves}

    def solver(self, indices: Sequence[int]) -> ETDRK4:
        return self.convection(viscosity=-1, hyperviscosity=1)


@dataclass(kw_only=True)
class ReactionDiffusion(SpectralFamily):
    """Gray and Scott's model. Each trajectory draws its two rates from their ranges, and the model is given them."""

    family: ClassVar[str] = "reaction_diffusion"

    diffusivities: tuple[Positive, Positive]
    feed: tuple[NonNegative, NonNegative]
    kill: tuple[NonNegative, NonNegative]

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, (low, high) in {"feed": self.feed, "kill": self.kill}.items():
            if low > high:
                raise UserError(f"data.{name}=[{low},{high}] is a range. Put its lower end first.")

    @property
    def metadata(self) -> Metadata:
        return Metadata([self.frames] * self.count, ["u", "v"], [self.grid] * 2, is_vorticity=False)

    @property
    def equation(self) -> dict[str, object]:
        return {"diffusivities": self.diffusivities, "feed": self.feed, "kill": self.kill}

    def parameters_of(self, index: int) -> dict[str, float]:
        random = self.random(index, "rates")
        return {"feed": random.uniform(*self.feed), "kill": random.uniform(*self.kill)}

    def solver(self, indices: Sequence[int]) -> ETDRK4:
        rates = [list(self.parameters_of(index).values()) for index in indices]
        feed, kill = torch.tensor(rates, dtype=torch.float64, device=self.device).T
        return GrayScott(
            length=self.length,
            diffusivities=self.diffusivities,
            feed=feed,
            kill=kill,
            size=self.solver_grid,
            dt=self.dt,
        )

    def first_field(self, index: int) -> np.ndarray:
        """The state u = 1, v = 0, but for some smooth spots at random places."""
        centres = self.random(index).uniform(size=(2, SPOTS, 1))
        chords = np.sin(math.pi * (np.arange(self.solver_grid) / self.solver_grid - centres)) * self.length / math.pi
        along_x, along_y = np.exp(-((chords / SPOT_RADIUS) ** 2))
        spots = np.tanh(2 * along_x.T @ along_y)
        return np.stack([1 - 0.5 * spots, 0.25 * spots])


@dataclass(kw_only=True)
class Wave(GeneratedFields):
    """The exact solution of u_tt = u_xx on a circle of length 2 pi, with some wavenumbers running both ways.

    The displacement does not show the velocity, so one frame of it does not decide the next.
    """

    family: ClassVar[str] = "wave"

    wavenumbers: Annotated[list[Count], Field(min_length=1)]
    observed: Literal["displacement", "both"]

    def __post_init__(self) -> None:
        if 2 * max(self.wavenumbers) >= self.grid:
            raise UserError(f"data.wavenumbers={self.wavenumbers} must stay below half of data.grid={self.grid}.")

    @property
    def metadata(self) -> Metadata:
        channels = ["displacement", "velocity"] if self.observed == "both" else ["displacement"]
        return Metadata([self.frames] * self.count, channels, [self.grid], is_vorticity=False)

    @property
    def recipe(self) -> dict[str, object]:
        keys = ("wavenumbers", "observed", "grid", "spacing", "flow_seed")
        return {"recipe": RECIPE, **{key: getattr(self, key) for key in keys}}

    @property
    def solution(self) -> object:
        return self.family, self.wavenumbers, self.flow_seed

    def simulate(self, indices: Sequence[int]) -> Iterator[Tensor]:
        k = np.array([*self.wavenumbers, *np.negative(self.wavenumbers)])
        draws = np.stack([self.random(index).standard_normal((len(k), 2)) @ [1, 1j] for index in indices])
        amplitudes = draws / math.sqrt(len(k))  # so that the displacement's mean square is 1, on average
        rates = -1j * np.abs(k)
        derivatives = np.stack([rates**order for order in range(len(self.metadata.channels))])
        modes = np.exp(2j * math.pi * k[:, None] * np.arange(self.grid) / self.grid)

        def frame(number: int) -> Tensor:
            now = amplitudes * np.exp(rates * number * self.spacing)
            return torch.from_numpy(((now[:, None] * derivatives) @ modes).real)

        return map(frame, itertools.count(1))
