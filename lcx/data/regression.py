"""Prompts for in-context linear regression: y = w.x, with w standard normal and new in every prompt."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from lcx.core.data import Data, SplitName
from lcx.core.errors import UserError
from lcx.core.options import Count, ForFit, Positive
from lcx.core.seeds import derive_seed, digest
from lcx.core.transfer import upload


@dataclass(frozen=True, kw_only=True)
class RegressionSpec:
    dim: int
    shots: int
    variances: list[float]
    """The variances of the inputs' entries, which are independent."""


class Problems(NamedTuple):
    """Drawn prompts: x [batch, pairs, dim], y [batch, pairs], query and weights [batch, dim], and target [batch]."""

    x: Tensor
    y: Tensor
    query: Tensor
    target: Tensor
    weights: Tensor


class Prompts:
    """A split, or a batch of one. A prompt follows from its split and number alone, and is drawn when it is wanted."""

    def __init__(self, spec: RegressionSpec, name: SplitName, ids: Tensor | range) -> None:
        self.spec = spec
        self.name = name
        self.ids = ids

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, ids: Tensor) -> "Prompts":
        return Prompts(self.spec, self.name, ids)

    def draw(self, like: Tensor, more_pairs: int = 0) -> Problems:
        """The prompts, in the type of `like` and on its device. More pairs leave the first ones as they are."""
        key = derive_seed(0, self.name)
        shape = (2 + self.spec.shots + more_pairs, self.spec.dim)
        streams = (np.random.Generator(np.random.Philox(key=[key, int(number)])) for number in self.ids)
        normal = torch.from_numpy(np.stack([stream.standard_normal(shape) for stream in streams]))
        weights = normal[:, 0]
        inputs = normal[:, 1:] * normal.new_tensor(self.spec.variances).sqrt()
        labels = (inputs * weights[:, None]).sum(-1)
        parts = inputs[:, 1:], labels[:, 1:], inputs[:, 0], labels[:, 0], weights
        return Problems(*(upload(each, like.device, like.dtype) for each in parts))


@dataclass(frozen=True, kw_only=True)
class LinearPrompts(Data[RegressionSpec, "Prompts"]):
    spec_type: ClassVar[type] = RegressionSpec
    size_unit: ClassVar[str] = "prompts"

    dim: Count
    shots: Count
    variances: list[Positive] | None
    train_items: ForFit[Count]
    val_items: Count
    test_items: Count

    def __post_init__(self) -> None:
        if len(self.spec.variances) != self.dim:
            raise UserError(f"data.variances needs one number for each of data.dim={self.dim}.")

    @property
    def spec(self) -> RegressionSpec:
        return RegressionSpec(dim=self.dim, shots=self.shots, variances=self.variances or [1.0] * self.dim)

    @property
    def fingerprint(self) -> str:
        return digest(asdict(self.spec))

    def items(self, name: SplitName) -> Prompts:
        counts = {"train": self.train_items, "val": self.val_items, "test": self.test_items}
        return Prompts(self.spec, name, range(counts[name]))

    def require_like(self, spec: RegressionSpec, *, same_data: bool) -> None:
        if (self.dim, self.shots) != (spec.dim, spec.shots):
            raise UserError(f"The saved model is for data.dim={spec.dim} and data.shots={spec.shots}. Keep those.")

    def new_input(self, spec: RegressionSpec, source: Path | None) -> Prompts:
        if source is not None:
            raise UserError("This study takes no --input. It writes what it makes of each test prompt.")
        self.require_like(spec, same_data=True)
        return self.items("test")
