"""What passes between a sweep and its workers. None of it needs torch."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from lcx.config.overrides import Override, Tree
from lcx.sweep.plan import Plan


@dataclass(frozen=True)
class CheckRequest:
    plan: Plan
    earlier_config: Tree | None
    """The `PreflightResult.config` with which the sweep began, if it has."""


@dataclass(frozen=True, kw_only=True)
class PreflightResult:
    """What the check before the first trial found. The config and the data are those of the space's first point."""

    points: int
    config: Tree
    data_hash: str
    changed_keys: list[str]
    data_hashes: dict[str, str]
    """The data's hash at each point that was built."""
    source_hashes: dict[str, set[str]]
    """Under each key, the hashes that the outside code and models have anywhere in the space."""
    stamps: dict[str, str]
    """The stamp of each path that the space reads."""


@dataclass(frozen=True)
class RunRequest:
    overrides: list[Override]
    config_dirs: tuple[Path, ...]
    tags: dict[str, str]
    format: int
    """The format of run folders under which the sweep began."""
    stamps: dict[str, str]


@dataclass(frozen=True)
class Outcome:
    status: Literal["finished", "pruned", "failed", "refused", "blocked", "died"]
    """`refused` is for wrong input, `died` for a process that ended, and `blocked` for what is no fault of the run:
    a full disk, a lost store, or inputs that have changed."""
    value: Any = None
    """The `PreflightResult`, or the run's metrics."""
    error: str | None = None
    needs_new_worker: bool = False
