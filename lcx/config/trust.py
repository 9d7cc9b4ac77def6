"""Which classes a saved config may name. It may be a stranger's, and building a class runs its code."""

import re
from typing import Any

from lcx.config.catalog import CHOOSABLE, Catalog
from lcx.config.nested import targets_in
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


def require_known_objects(saved: dict[str, Any], config: Config) -> None:
    """The same for the callbacks, scorers, optimiser and nested objects that `config` has taken from `saved`."""
    from_saved = set(targets_in(saved))
    for key, value in config.nested.items():
        for target in from_saved.intersection(targets_in(value)):
            if not (_TORCHS_OPTIMIZER.fullmatch(target) or target in _in_users_files(config.catalog)):
                raise UserError(
                    f"This run's {key} builds {target}, so opening the run would execute that code.\n"
                    "Pass the --config-dir whose files name it, or --trust if you trust the run."
                )


def _in_users_files(catalog: Catalog) -> set[str]:
    groups = (*CHOOSABLE, "callbacks", "scorers", "optimizer")
    files = [path for folder in catalog.folders[1:] for group in groups for path in (folder / group).rglob("*.yaml")]
    return {target for path in files for target in targets_in(read_user_yaml(path))}
