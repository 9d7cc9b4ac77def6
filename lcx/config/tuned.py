"""What a config takes from the run of `lm` that its `model.name` names."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lcx.config import hybrid
from lcx.config.catalog import Catalog
from lcx.config.nested import objects_in
from lcx.config.overrides import Override, Tree
from lcx.config.saved import CONFIG_FILE
from lcx.core.errors import UserError

PRETRAINED = "lcx.models.pretrained.Pretrained"


def is_a_run(name: Any) -> bool:
    """Whether an option's value is the folder of a run, and not that of a model or a name on the Hub."""
    if not isinstance(name, str):
        return False
    try:
        return all(Path(name, file).expanduser().is_file() for file in (CONFIG_FILE, "result.json"))
    except (OSError, RuntimeError):  # text that is no path
        return False


def run_named(tree: Tree, overrides: Sequence[Override]) -> str | None:
    """The run that `model.name` will name once the overrides are applied, if it names one."""
    typed = [leaf.value for override in overrides for leaf in override.leaves() if leaf.key == "model.name"]
    name = [tree["model"].get("name"), *typed][-1]
    return name if tree["model"].get("_target_") == PRETRAINED and is_a_run(name) else None


def is_pretrained(saved: Tree) -> bool:
    """Whether a saved run's model is `model=pretrained`, by that name or under one of the user's."""
    target = saved["model"].get("_target_")
    return target == PRETRAINED if target else saved["choices"]["model"] == "pretrained"


def mixer_overrides(run_dir: str, saved: Tree, catalog: Catalog) -> list[Override]:
    """Overrides that choose a saved run's mixer with its options. They name no class that the catalog does not."""
    choice = saved["choices"]["attention"]
    node = saved["attention"]
    for name, options in [(choice, node), *((member, node[member]) for member in hybrid.members(node))]:
        target = options.get("_target_")
        if name not in catalog.files("attention") or target not in (None, _target_of(name, catalog)):
            raise UserError(
                f"model.name={run_dir} was tuned with attention={name}, which belongs neither to lcx nor to an "
                "installed plugin.\nPass the --config-dir that defines it."
            )
    return [Override("attention", choice), *Override("attention", _without_origins(node), adds=True).leaves()]


def require_safe_options(run_dir: str, saved: Tree, catalog: Catalog, *, trust: bool) -> None:
    """Refuse a saved mixer's options that would read the environment, or import code, once they count as typed."""
    options = _without_origins(saved["attention"])
    if "${" in repr(options):
        raise UserError(f"The mixer of model.name={run_dir} has an interpolation among its options. Remove it.")
    if _has_a_dotted_key(options):  # as an override, `dense._target_` would name a class that nothing below sees
        raise UserError(f"The mixer of model.name={run_dir} has an option with a dot in its name. Remove it.")
    files = [catalog.defaults("attention", name) for name in catalog.files("attention")]
    known = [node["_target_"] for node in objects_in(files)]
    for node in () if trust else objects_in(options):
        if node["_target_"] not in known:
            raise UserError(
                f"The mixer of model.name={run_dir} builds {node['_target_']}, so opening the run would execute that "
                "code.\nPass the --config-dir whose files name it, or --trust if you trust the run."
            )


def _has_a_dotted_key(value: Any) -> bool:
    return isinstance(value, dict) and any("." in str(key) or _has_a_dotted_key(each) for key, each in value.items())


def _target_of(mixer: str, catalog: Catalog) -> str | None:
    return catalog.defaults("attention", mixer).get("_target_")


def _without_origins(node: Mapping[str, Any]) -> Tree:
    members = hybrid.members(dict(node))
    options = {key: value for key, value in node.items() if key not in ("_target_", "_about_")}
    return options | {member: _without_origins(node[member]) for member in members}
