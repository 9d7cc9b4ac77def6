"""What every source of this task gives."""

import hashlib
from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Literal, Self

import numpy as np
import pandas as pd
from torch import Tensor

from lcx.core.data import Data, SplitName
from lcx.core.errors import UserError

Weighting = Literal["sqrt_family", "equal_task"]


@dataclass(frozen=True, kw_only=True)
class HorizonSpec:
    models: list[str]
    dates: list[str | None]
    has_attempts: bool


class Evidence:
    """The one item of every split: a study that describes a table holds none of it out.

    `cells` has a row for each task that each model tried: model, family, task, minutes, runs and wins. `given` holds
    horizons by model where they are known: in place of attempts, or as the truth behind simulated ones.
    """

    def __init__(self, cells: pd.DataFrame | None, given: pd.Series | None, dates: pd.Series) -> None:
        self.cells, self.given, self.dates = cells, given, dates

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
    """Of one run in each cell. A model's runs weigh 1 in all, and a family of n tasks as sqrt(n), or as n."""
    tasks = cells.groupby(["model", "family"]).task.transform("size")
    of_task = tasks**-0.5 if weighting == "sqrt_family" else tasks**0.0
    return (of_task / of_task.groupby(cells.model).transform("sum") / cells.runs).to_numpy()


class HorizonSource(Data):
    spec_type: ClassVar[type] = HorizonSpec

    @abstractmethod
    def read(self) -> Evidence: ...

    def prepare(self) -> None:
        self.read()

    @cached_property
    def evidence(self) -> Evidence:
        return self.read()

    @property
    def spec(self) -> HorizonSpec:
        dates = self.evidence.dates
        written = [None if pd.isna(date) else date.isoformat() for date in dates]
        return HorizonSpec(models=dates.index.tolist(), dates=written, has_attempts=self.evidence.cells is not None)

    @property
    def fingerprint(self) -> str:
        parts = (self.evidence.cells, self.evidence.given, self.evidence.dates)
        return hashlib.sha256("".join(part.to_csv() for part in parts if part is not None).encode()).hexdigest()

    @property
    def summary(self) -> str:
        cells, dates = self.evidence.cells, self.evidence.dates
        models = f"{len(dates)} models, {dates.count()} of them with a date"
        if cells is None:
            return f"the horizons of {models}"
        tasks = f"{cells.task.nunique():,} tasks in {cells.family.nunique():,} families"
        return f"{cells.runs.sum():,} attempts at {tasks}, by {models}"

    def items(self, name: SplitName) -> Evidence:
        return self.evidence

    def require_like(self, spec: HorizonSpec, *, same_data: bool) -> None:
        if not same_data:
            raise UserError("A fit describes its own table. For another, start a new run.")

    def new_input(self, spec: HorizonSpec, source: Path | None) -> Evidence:
        if source is not None:
            raise UserError("This study takes no --input. It writes each model's horizons.")
        return Evidence(None, None, pd.Series())
