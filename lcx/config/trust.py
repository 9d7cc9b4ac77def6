"""Which classes a saved config may name. It may be a stranger's, and building a class runs its code."""

import re
from collections.abc import Sequence
from typing import Any

from lcx.config.catalog import CHOOSABLE, Catalog
from lcx.config.nested import objects_in
from lcx.config.overrides import Override
from lcx.config.scalars import plain
from lcx.config.schema import Config
from lcx.config.yaml_files import read_user_yaml
from lcx.core.errors import UserError

_TORCHS_OPTIMIZER = re.compile(r"torch\.optim\.[A-Z]\w*")


def require_known_component(group: str, name: str, target: str | None, catalog: Catalog, *, trust: bool) -> None:
    """Refuse a saved component whose class none of the catalog's files names, unless the run is trusted."""
    if target is None:
        catalog.require(group, name)
    elif not trust and target not in catalog.targets(group):
        raise UserError(
            f"This run's {group}={name} is {target}, which belongs neither to lcx nor to an installed plugin. Opening "
            "the run would execute that code.\nPass the --config-dir that defines it, or --trust if you trust the run."
        )


def require_known_objects(config: Config, overrides: Sequence[Override]) -> None:
    """Refuse a saved callback, scorer, optimiser or nested object that the user has neither typed nor put in a file.

    Its numbers may differ from the file's, as they do after a sweep. Its text may not, since that can name a place to
    write to, or something to load.
    """
    typed = {leaf.key: leaf.value for override in overrides for leaf in override.leaves()}
    for key, value in config.nested.items():
        for node in objects_in(value):
            target = str(node["_target_"])
            is_typed = any(each.startswith(f"{key}.") and typed[each] == target for each in typed)
            if is_typed or _TORCHS_OPTIMIZER.fullmatch(target):
                continue
            known = (_decisive(each) for each in _in_users_files(config.catalog))
            if not any(_decisive(node) <= each for each in known):
                raise UserError(
                    f"This run's {key} builds {target}, so opening the run would execute that code.\n"
                    "Pass the --config-dir whose files name it with the same text, or --trust if you trust the run."
                )


def _decisive(value: Any, key: str = "") -> set[tuple[str, str]]:
    """The dotted keys and values of all text in `value`, and of any consent to remote code."""
    if isinstance(value, dict | list):
        inner = value.items() if isinstance(value, dict) else enumerate(value)
        return {pair for name, each in inner for pair in _decisive(each, f"{key}.{name}")}
    is_consent = key.endswith(".trust_remote_code") and value
    return {(key, str(value))} if is_consent or not isinstance(value, int | float | None) else set()


def _in_users_files(catalog: Catalog) -> list[dict[str, Any]]:
    groups = (*CHOOSABLE, "callbacks", "scorers", "optimizer")
    files = [path for folder in catalog.folders[1:] for group in groups for path in (folder / group).rglob("*.yaml")]
    return [node for path in files for node in objects_in(plain(read_user_yaml(path)))]
