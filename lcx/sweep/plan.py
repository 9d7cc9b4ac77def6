"""A sweep file and the command line, as a checked `Plan`."""

import json
import math
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from lcx.config.catalog import CHOOSABLE, Catalog
from lcx.config.hydra_files import compose_files
from lcx.config.migration import FORMAT
from lcx.config.option_types import as_declared
from lcx.config.options import validated
from lcx.config.overrides import Override, parse
from lcx.config.yaml_files import read_user_yaml
from lcx.core.errors import UserError, suggest
from lcx.core.options import Count, Duration, Natural
from lcx.records.folder import WHERE_RESULTS_GO, RunFolder
from lcx.sweep import space as spaces
from lcx.sweep.space import Choice, Point, Range, Space

MAX_TRIALS = 10_000
NOT_SEARCHED = {"seed": "List seeds under `seeds`.", **dict.fromkeys(["stages", "experiment", *WHERE_RESULTS_GO], "")}
MAY_DIFFER = (*WHERE_RESULTS_GO, "data.path", "data.eval_batch_size", "checkpoint.every_n_steps", "trainer.accelerator")
"""The keys that may differ between the commands of one sweep. None changes a score, given the data's hash."""

Seeds = Annotated[int, Field(gt=0, le=100)] | Annotated[list[Natural], Field(min_length=1)]


@dataclass(frozen=True, kw_only=True)
class Contest:
    key: str
    seeds: Seeds = 3


@dataclass(frozen=True, kw_only=True)
class SweepFile:
    summary: str = ""
    experiment: str | None = None
    overrides: list[str] | dict[str, Any] = field(default_factory=list)
    objective: dict[str, Literal["minimize", "maximize"]]
    trials: Annotated[Count, Field(le=MAX_TRIALS)] | None = None
    max_time: Duration = None
    sampler: Literal["tpe", "random", "grid"] = "tpe"
    pruner: Literal["auto", "median", "hyperband", "none"] | None = "auto"
    seeds: Seeds = 1
    contest: str | dict[str, Any] | None = None
    space: dict[str, Any]


@dataclass(frozen=True)
class StudyPlan:
    """What one Optuna study searches. A contest has one for each contestant, and any other sweep only one."""

    name: str
    """The contestant's name, fit for a folder. It is empty outside a contest."""
    fixed: Point
    space: Space
    budget: int


@dataclass(frozen=True, kw_only=True)
class Plan:
    """A sweep as it will run: its file, the overrides that all trials share, and its studies."""

    name: str
    file: SweepFile
    overrides: list[Override]
    config_dirs: tuple[Path, ...]
    contest: Contest | None
    studies: list[StudyPlan]

    @property
    def pruner(self) -> str:
        if self.file.pruner == "auto":
            return "median" if len(self.file.objective) == 1 and self.file.sampler != "grid" else "none"
        return self.file.pruner or "none"

    @property
    def definition(self) -> dict[str, Any]:
        """What must stay the same for later trials to compare with earlier ones. Budgets are not part of it."""
        parts = {
            "space": [[planned.fixed, [asdict(parameter) for parameter in planned.space]] for planned in self.studies],
            "objective": list(self.file.objective.items()),
            "overrides": {each.key: each.value for each in self.overrides if not _may_differ(each.key)},
            "sampler": self.file.sampler,
            "seeds": self.file.seeds,
        }
        return dict(json.loads(json.dumps(parts)))

    def seeds(self, first: int) -> tuple[list[int], list[int]]:
        """The seeds of each trial, and the fresh ones of a contest's finals. `first` is the config's own."""
        search = _listed(self.file.seeds, first)
        finals = _listed(self.contest.seeds, max(search) + 1) if self.contest else []
        if len({*search, *finals}) < len(search) + len(finals):
            raise UserError(f"The seeds {[*search, *finals]} repeat. Each must be new, in a contest's finals too.")
        return search, finals


def read_plan(name: str, typed: Sequence[Override], catalog: Catalog, began_in: int = FORMAT, **budgets: Any) -> Plan:
    """Read the sweep file or catalog entry `name`. `budgets` that are not None replace the file's.

    A built-in sweep that `began_in` an earlier format keeps the space that it had then.
    """
    known = catalog.sweeps() | catalog.files(f"format_{began_in}", [Path(__file__).parent])
    path = Path(name) if Path(name).is_file() else known.get(name.removesuffix(".yaml"))
    if path is None:
        raise UserError(f"There is no sweep or file {name}. {suggest(name, known)}")
    file = _read(path, {key: value for key, value in budgets.items() if value is not None})
    experiment = [Override("experiment", file.experiment)] if file.experiment else []
    own = [*experiment, *parse(file.overrides)]
    choices = _fixed_choices([*own, *typed])
    own = [_settled(override, choices, catalog) for override in own]
    typed = [_settled(override, choices, catalog) for override in typed]
    space = spaces.parse(
        file.space, lambda key, value, branch: _settled(Override.of(key, value), choices | branch, catalog).value
    )
    _require_consistent(file, own, typed, space)
    for override in typed:  # what the user types is never dropped, so it leaves the search
        space = spaces.pinned(space, override.key, override.value)
    if not space:
        raise UserError(f"{path} has nothing left to search. Give its space a key that the command does not set.")
    contest = _contest(file.contest)
    return Plan(
        name=name if known.get(name) == path else path.stem,
        file=file,
        overrides=[*own, *typed],
        config_dirs=tuple(catalog.user_folders),
        contest=contest,
        studies=_contestants(contest.key, space, file) if contest else [StudyPlan("", {}, space, _budget(space, file))],
    )


def _fixed_choices(overrides: Sequence[Override]) -> dict[str, Any]:
    """The choices that all trials share. A fit that starts from a saved run has that run's task, data and model."""
    choices = {override.key: override.value for override in overrides if override.is_choice}
    sources = [override.value for override in overrides if override.key == "init_from"]
    if sources and sources[-1] and (run := RunFolder(str(sources[-1]))).holds_a_run():
        saved = run.read_config()["choices"]
        return {group: saved[group] for group in ("task", "data", "model")} | choices
    return choices


def _settled(override: Override, choices: dict[str, Any], catalog: Catalog) -> Override:
    """The override with 1.10 as text or as a number, whichever the chosen component takes."""
    if override.spelling is None:
        return override
    known = {
        group: str(name) for group, name in choices.items() if group in CHOOSABLE and str(name) in catalog.files(group)
    }
    return override.settled(compose_files(known, catalog)[0], catalog)


def _may_differ(key: str) -> bool:
    return key in MAY_DIFFER or key.partition(".")[0] == "launcher"


def _read(path: Path, budgets: dict[str, Any]) -> SweepFile:
    try:
        node = read_user_yaml(path)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error}") from error
    kept = {key: node[key] for key in ("overrides", "space") if key in node}  # whose config keys say what is text
    node = as_declared(node, [SweepFile]) | kept
    try:
        return SweepFile(**validated(SweepFile, {"overrides": [], **node, **budgets}, ""))
    except UserError as error:
        raise UserError(f"{path}: {error}") from error


def _require_consistent(file: SweepFile, own: list[Override], typed: Sequence[Override], space: Space) -> None:
    if not file.objective:
        raise UserError("objective names no metric. Write, for instance, objective: {val/mse: minimize}")
    for metric in file.objective:
        split, _, name = metric.partition("/")
        if split in ("test", "baseline"):
            raise UserError(f"The objective {metric} would choose settings on the test split. Use val/{name}.")
    if file.pruner in ("median", "hyperband") and len(file.objective) > 1:
        raise UserError(f"pruner: {file.pruner} follows one objective, and this sweep has several. Leave it out.")
    for key in spaces.keys(space) & NOT_SEARCHED.keys():
        raise UserError(f"space: {key} cannot be searched. {NOT_SEARCHED[key]}")
    for key in spaces.keys(space) & {override.key for override in own}:
        raise UserError(f"{key} is in both overrides and space. Keep it in one.")
    keys = {override.key for override in (*own, *typed)}
    if "stages" in keys:
        raise UserError("A sweep sets stages itself: trials stop after validation, and only the winner is tested.")
    if "seed" in keys and isinstance(file.seeds, list):
        raise UserError(f"seed is set, but the sweep lists its own seeds: {file.seeds}. Keep one of the two.")


def _contest(node: str | dict[str, Any] | None) -> Contest | None:
    if node is None:
        return None
    return Contest(key=node) if isinstance(node, str) else Contest(**validated(Contest, node, "contest."))


def _contestants(key: str, space: Space, file: SweepFile) -> list[StudyPlan]:
    choice = next((each for each in space if each.key == key and isinstance(each, Choice)), None)
    if choice is None or len(choice.values) < 2:
        raise UserError(f"contest: {key} must be a key of the space with two or more choices, and not be overridden.")
    names = [re.sub(r"[^A-Za-z0-9_.-]+", "_", str(value)).strip("_.")[:40] for value in choice.values]
    if len({name.casefold() for name in names if name}) < len(names):
        names = [f"{index}_{name}" for index, name in enumerate(names)]
    rests = [spaces.pinned(space, key.lstrip("+"), value) for value in choice.values]
    return [
        StudyPlan(name, {key: value}, rest, _budget(rest, file))
        for name, value, rest in zip(names, choice.values, rests, strict=True)
    ]


def _budget(space: Space, file: SweepFile) -> int:
    if file.sampler == "grid":
        for span in spaces.parameters(space):
            if isinstance(span, Range) and math.isinf(span.count):
                raise UserError(f"sampler: grid cannot list the values of {span.key}. Give it a step, or a list.")
        if (budget := int(min(spaces.size(space), file.trials or math.inf))) > MAX_TRIALS:
            raise UserError(f"This grid has {budget:,} points, and a sweep may have {MAX_TRIALS:,} trials.")
        return budget
    if file.trials is None and file.max_time is None:
        raise UserError("The sweep needs a budget. Set trials or max_time in its file, or pass --trials.")
    return (file.trials or MAX_TRIALS) if space else 1  # a contestant with nothing to tune


def _listed(seeds: int | list[int], first: int) -> list[int]:
    return seeds if isinstance(seeds, list) else list(range(first, first + seeds))
