"""What passes between a sweep and its workers. None of it needs torch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from lcx.run.overrides import Override, Tree
from lcx.sweep.plan import Plan


@dataclass(frozen=True)
class CheckOrder:
    plan: Plan
    earlier_config: Tree | None
    """The `Survey.config` with which the sweep began, if it has."""


@dataclass(frozen=True, kw_only=True)
class Survey:
    """What a check found. The config and the data are those of the space's first point."""

    points: int
    config: Tree
    data_hash: str
    changed_keys: list[str]


@dataclass(frozen=True)
class RunOrder:
    overrides: list[Override]
    config_dirs: tuple[Path, ...]
    tags: dict[str, str]


@dataclass(frozen=True)
class Outcome:
    status: Literal["finished", "pruned", "failed", "refused", "blocked", "died"]
    """`refused` is for wrong input, `blocked` for a full disk or a lost store, and `died` for a process that ended."""
    value: Any = None
    """The survey, or the run's metrics."""
    error: str | None = None
    spoils_worker: bool = False
