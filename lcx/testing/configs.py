"""The small run in which a component is checked."""

from collections.abc import Sequence

from lcx.config.catalog import Catalog
from lcx.config.compose import compose
from lcx.config.overrides import Override, parse
from lcx.config.scalars import plain
from lcx.config.schema import Config
from lcx.config.yaml_files import read_user_yaml


def config_for(group: str, name: str, overrides: Sequence[str], catalog: Catalog) -> Config:
    """`group=name` with the overrides, in a task that it serves, and in that task's `tiny` experiment if it has one."""
    catalog.require(group, name)
    chosen = [Override(group, name), *parse(overrides)]
    choices = {each.key: str(each.value) for each in chosen if each.is_choice}
    if "experiment" not in choices:
        task = choices.get("task") or _task_for(group, name, catalog)
        is_tiny = f"{task}/tiny" in catalog.files("experiment")
        chosen.insert(0, Override("experiment", f"{task}/tiny") if is_tiny else Override("task", task))
    return compose(chosen, catalog)


def _task_for(group: str, name: str, catalog: Catalog) -> str:
    """The task whose default it is, or else one that needs what it offers. If it says nothing, that is forecasting."""
    if group == "attention":
        return "ltsf"
    if group == "memory":
        return "lm"
    for task, path in catalog.files("task").items():
        if {f"override /{group}": name} in plain(read_user_yaml(path)).get("defaults", []):
            return task
    offers = set(catalog.describe(group)[name].offers) - {"gradient"}
    served = [task for task, about in catalog.describe("task").items() if offers & about.needs.keys()]
    return "ltsf" if "ltsf" in served or not served else served[0]
