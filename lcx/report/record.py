"""What a report knows of a run, wherever it is kept."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass

log = logging.getLogger(__name__)

Curves = dict[str, list[tuple[int, float]]]


@dataclass(frozen=True, kw_only=True, eq=False)
class Record(ABC):
    name: str
    note: str = ""
    status: str
    error: str | None
    settings: dict[str, str]
    """By dotted key, with each group's choice under the group's name. They are text, as MLflow keeps them."""
    metrics: dict[str, float]
    headline: str
    higher_is_better: list[str]
    data_hash: str
    is_trial: bool
    started: float

    @property
    def seed(self) -> str:
        return self.settings["seed"]

    @abstractmethod
    def curves(self, metrics: list[str]) -> Curves:
        """The (step, value) points that were logged, in order."""

    @abstractmethod
    def figures(self) -> dict[str, bytes]:
        """PNG files, by name."""


def provenance(source_hashes: Mapping[str, str], *, is_rescored: bool) -> dict[str, str]:
    """What tells runs apart though no config holds it: an edit to a user's code, or weights that `evaluate` reused."""
    sources = {f"{key}.source": digest[:8] for key, digest in source_hashes.items()}
    return sources | {"weights": "reused" if is_rescored else "own"}


def without_stray_trials(runs: list[Record]) -> list[Record]:
    """Beside other runs, a sweep's untested trials would bury them, and force the ranking onto validation."""
    if all(run.is_trial for run in runs):
        return runs
    kept = [run for run in runs if not run.is_trial or f"test/{run.headline}" in run.metrics]
    if len(kept) < len(runs):
        log.warning("Left out %d untested trials. To see them, report on their sweep's folder.", len(runs) - len(kept))
    return kept
