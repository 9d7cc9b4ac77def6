"""Many small games, each with its own samples of Gaussian classes."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, ClassVar, NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from lcx.core.data import Data, SplitName
from lcx.core.errors import UserError
from lcx.core.options import Count, NonNegative, Positive
from lcx.core.seeds import derive_seed, digest
from lcx.tasks.nash.process import TIMES, sigma


@dataclass(frozen=True, kw_only=True)
class GameSpec:
    offsets: list[float]
    counts: list[int]
    deviation: float
    draws: int

    @property
    def games(self) -> int:
        return len(self.offsets) * self.draws

    @property
    def players(self) -> int:
        return len(self.counts)

    def offset(self, game: int) -> float:
        return self.offsets[game // self.draws]

    def means(self, game: int) -> list[float]:
        return np.linspace(-self.offset(game), self.offset(game), self.players).tolist()


class Noised(NamedTuple):
    """One class's samples, each at every time, along one axis."""

    x: Tensor
    time: Tensor
    noise: Tensor


GameBatch = list[tuple[int, list[Noised]]]


class Games:
    """An item is a game's number, with each class's points."""

    def __init__(self, spec: GameSpec, counts: list[int], seed: int) -> None:
        self.spec = spec
        self.counts = counts
        self.seed = seed

    def __len__(self) -> int:
        return self.spec.games

    def __getitem__(self, ids: Tensor) -> GameBatch:
        return [(game, self.classes(game)) for game in ids.tolist()]

    def classes(self, game: int) -> list[Noised]:
        random = np.random.default_rng(derive_seed(self.seed, game))
        classes = []
        for mean, count in zip(self.spec.means(game), self.counts, strict=True):
            clean = torch.from_numpy(random.normal(mean, self.spec.deviation, count)).repeat_interleave(len(TIMES))
            time = TIMES.repeat(count)
            noise = torch.from_numpy(random.standard_normal(len(clean)))
            classes.append(Noised((-time).exp() * clean + sigma(time) * noise, time, noise))
        return classes


@dataclass(frozen=True, kw_only=True)
class Gaussians(Data[GameSpec, Games]):
    """The classes' means lie evenly from minus to plus an offset. Each offset is played `draws` times."""

    spec_type: ClassVar[type] = GameSpec
    size_unit: ClassVar[str] = "games"

    seed: int
    offsets: Annotated[list[NonNegative], Field(min_length=1)]
    counts: Annotated[list[Count], Field(min_length=2)]
    deviation: Positive
    draws: Count
    eval_samples: Count

    @property
    def spec(self) -> GameSpec:
        return GameSpec(offsets=sorted({*self.offsets}), counts=self.counts, deviation=self.deviation, draws=self.draws)

    @property
    def fingerprint(self) -> str:
        """A hash without the seed, so that a report takes runs of several seeds for repeats of one experiment."""
        return digest((asdict(self.spec), self.eval_samples))

    def items(self, name: SplitName) -> Games:
        counts = self.counts if name == "train" else [self.eval_samples] * len(self.counts)
        return Games(self.spec, counts, derive_seed(self.seed, name))

    def require_like(self, spec: GameSpec, *, same_data: bool) -> None:
        if spec != self.spec:
            raise UserError("The saved players belong to their own games. Of data.*, change only data.eval_samples.")

    def new_input(self, spec: GameSpec, source: Path | None) -> Games:
        if source is not None:
            raise UserError("The players draw samples from noise, and take no --input.")
        return self.items("test")
