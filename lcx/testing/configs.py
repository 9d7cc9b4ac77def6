"""The small run in which a component is checked."""

from collections.abc import Sequence
from pathlib import Path

from lcx.config.catalog import BUILT_IN, Catalog
from lcx.config.compose import compose
from lcx.config.overrides import Override, parse
from lcx.config.scalars import plain
from lcx.config.schema import Config
from lcx.config.yaml_files import read_user_yaml


def config_for(group: str, name: str, overrides: Sequence[str], catalog: Catalog) -> Config:
    """`group=name` with the overrides, in the experiment that they name, or else in one that suits it."""
    catalog.require(group, name)
    typed = parse(overrides)
    choices = _choices_among(typed)
    start = [] if "experiment" in choices else [_start_for(group, name, choices.get("task"), catalog)]
    return compose([*start, Override(group, name), *typed], catalog)


def where_tried(group: str, name: str, overrides: Sequence[str], catalog: Catalog) -> str:
    """A line for an error, if lcx has picked the task for a user's model or data, and so may have picked wrongly."""
    is_own = name in catalog.files(group, catalog.user_folders) if catalog.user_folders else False
    if group not in ("model", "data") or not is_own or _choices_among(parse(overrides)).keys() & {"experiment", "task"}:
        return ""
    start = _start_for(group, name, None, catalog)
    return f"\n{group}={name} was tried with {start.key}={start.value}. For another, add +experiment=NAME or task=NAME."


def _choices_among(overrides: Sequence[Override]) -> dict[str, str]:
    return {each.key: str(each.value) for each in overrides if each.is_choice}


def _start_for(group: str, name: str, task: str | None, catalog: Catalog) -> Override:
    """An experiment that chooses the component for a user's own task. Failing that, a task's `tiny` experiment."""
    experiments = catalog.files("experiment")
    own_tasks = catalog.files("task").keys() - catalog.files("task", [BUILT_IN]).keys()
    for experiment, path in experiments.items() if own_tasks and not task else ():
        chosen = _choices_in(path)
        if chosen.get(group) == name and chosen.get("task") in own_tasks:
            return Override("experiment", experiment)
    task = task or _task_for(group, name, catalog)
    return Override("experiment", f"{task}/tiny") if f"{task}/tiny" in experiments else Override("task", task)


def _choices_in(path: Path) -> dict[str, str]:
    """What a file's defaults list chooses, by group."""
    entries = [each for each in plain(read_user_yaml(path)).get("defaults", []) if isinstance(each, dict)]
    return {key.removeprefix("override /"): name for entry in entries for key, name in entry.items()}


def _task_for(group: str, name: str, catalog: Catalog) -> str:
    """The task whose default it is, or else one that needs what it offers. If it says nothing, that is forecasting."""
    if task := {"task": name, "attention": "ltsf", "memory": "lm"}.get(group):
        return task
    for task, path in catalog.files("task").items():
        if _choices_in(path).get(group) == name:
            return task
    offers = set(catalog.describe(group)[name].offers) - {"gradient"}
    served = [task for task, about in catalog.describe("task").items() if offers & about.needs.keys()]
    return "ltsf" if "ltsf" in served or not served else served[0]
