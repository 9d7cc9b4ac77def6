"""What every source of this task gives."""

import hashlib
from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd
from pydantic import Field
from torch import Tensor

from lcx.core.data import Data, SplitName
from lcx.core.errors import UserError
from lcx.core.seeds import digest

Weighting = Literal["sqrt_family", "equal_task"]
TestShare = Annotated[float, Field(ge=0, le=0.5)]


@dataclass(frozen=True, kw_only=True)
class HorizonSpec:
    models: list[str]
    dates: list[str | None]
    has_attempts: bool
    test_share: float = 0.0
    """The test's share of the families. Validation has seen all the others."""


@dataclass(eq=False)
class Observations:
    """The one item of a split.

    `cells` has a row for each task that each model tried: model, family, task, minutes, runs and wins. `given` holds
    horizons by model where they are known: in place of attempts, or as the truth behind simulated ones.
    `test_families` are those among the cells that are kept for the test.
    """

    cells: pd.DataFrame | None
    given: pd.Series | None
    dates: pd.Series
    test_families: tuple[Any, ...] = ()

    @classmethod
    def of_attempts(cls, attempts: pd.DataFrame, dates: pd.Series, truth: pd.Series | None = None) -> Self:
        cells = attempts.groupby(["model", "family", "task", "minutes"]).success.agg(runs="size", wins="sum")
        models = cells.index.unique("model")
        return cls(cells.reset_index(), None if truth is None else truth[models], dates.reindex(models))

    def __len__(self) -> int:
        return 1

    def __getitem__(self, ids: Tensor) -> Self:
        return self


def run_weights(cells: pd.DataFrame, weighting: Weighting) -> np.ndarray:
    """The weight of one run in each cell. A model's runs weigh 1 in all, and a family of n tasks as sqrt(n) or n."""
    tasks = cells.groupby(["model", "family"]).task.transform("size")
    of_task = tasks**-0.5 if weighting == "sqrt_family" else tasks**0.0
    return (of_task / of_task.groupby(cells.model).transform("sum") / cells.runs).to_numpy()


def with_weights(cells: pd.DataFrame, weighting: Weighting) -> pd.DataFrame:
    """The cells, with the `weight` of one run in each."""
    return cells.assign(weight=run_weights(cells, weighting))


class HorizonSource(Data[HorizonSpec, Observations]):
    """The horizons describe the whole table, which is the `train` split. `val` lacks the families of the test."""

    spec_type: ClassVar[type] = HorizonSpec
    size_unit: ClassVar[str] = "attempts"

    test_share: float = 0.0

    @abstractmethod
    def read(self) -> Observations: ...

    def prepare(self) -> None:
        self.read()

    @cached_property
    def observations(self) -> Observations:
        return self.read()

    @property
    def spec(self) -> HorizonSpec:
        dates = self.observations.dates
        written = [None if pd.isna(date) else date.isoformat() for date in dates]
        return HorizonSpec(
            models=dates.index.tolist(),
            dates=written,
            has_attempts=self.observations.cells is not None,
            test_share=self.test_share,
        )

    @property
    def fingerprint(self) -> str:
        parts = (self.observations.cells, self.observations.given, self.observations.dates)
        return hashlib.sha256("".join(part.to_csv() for part in parts if part is not None).encode()).hexdigest()

    @property
    def summary(self) -> str:
        cells = self.observations.cells
        dates = self.observations.dates
        models = f"{len(dates)} models, {dates.count()} of them with a date"
        if cells is None:
            return f"the horizons of {models}"
        tasks = f"{cells.task.nunique():,} tasks in {cells.family.nunique():,} families"
        tasks += f" ({len(self._test_families):,} of them kept for the test)"
        return f"{cells.runs.sum():,} attempts at {tasks}, by {models}"

    def items(self, name: SplitName) -> Observations:
        cells = self.observations.cells
        if name == "train" or cells is None:
            return self.observations
        if name == "val":
            return replace(self.observations, cells=cells[~cells.family.isin(self._test_families)])
        return replace(self.observations, test_families=self._test_families)

    def split_size(self, name: SplitName) -> int:
        if (cells := self.items(name).cells) is None:  # a table of horizons, of which nothing is held out
            return len(self.observations.dates) if name == "train" else 0
        return int((cells[cells.family.isin(self._test_families)] if name == "test" else cells).runs.sum())

    @cached_property
    def _test_families(self) -> tuple[Any, ...]:
        """The test's families follow from their names alone, so that every seed and trial has the same."""
        families = [] if self.observations.cells is None else self.observations.cells.family.unique().tolist()
        count = int(self.test_share * len(families) + 1e-9)
        return tuple(sorted(families, key=digest)[:count])

    def require_like(self, spec: HorizonSpec, *, same_data: bool) -> None:
        if not same_data:
            raise UserError("A fit describes its own table. For another, start a new run.")
        if self.test_share > spec.test_share:
            raise UserError(
                f"data.test_share={self.test_share} would test families that the saved run was validated on. "
                f"Keep it at {spec.test_share} or less, or start a new run."
            )

    def new_input(self, spec: HorizonSpec, source: Path | None) -> Observations:
        if source is not None:
            raise UserError("This study takes no --input. It writes each model's horizons.")
        return Observations(None, None, pd.Series())
