"""What Hydra and OmegaConf make of the YAML files."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from typing import cast

import hydra
import yaml
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from lcx.core.errors import UserError
from lcx.run.catalog import BUILT_IN, GROUPS, Catalog
from lcx.run.overrides import Tree, quoted


def compose_files(choices: Mapping[str, str], catalog: Catalog) -> tuple[Tree, dict[str, str]]:
    """What Hydra makes of the YAML files alone, and the choice that it made in each group."""
    if (key := frozenset(choices.items())) not in catalog.composed:  # Hydra takes a quarter of a second
        catalog.composed[key] = _ask_hydra(choices, catalog)
    return cast(tuple[Tree, dict[str, str]], deepcopy(catalog.composed[key]))


def _ask_hydra(choices: Mapping[str, str], catalog: Catalog) -> tuple[Tree, dict[str, str]]:
    others = ",".join(quoted(f"file://{folder}") for folder in catalog.folders[1:])
    overrides = [f"{'+' * (group == 'experiment')}{group}={quoted(name)}" for group, name in choices.items()]
    with _own_hydra(), _as_user_error():
        composed = hydra.compose("config", [*overrides, f"hydra.searchpath=[{others}]"], return_hydra_config=True)
    tree = cast(Tree, OmegaConf.to_container(composed))
    made = tree.pop("hydra")["runtime"]["choices"]
    tree.pop("_about_", None)
    if "experiment" in tree:
        raise UserError(f"The file of experiment={choices['experiment']} must begin with the line: # @package _global_")
    for group in GROUPS:
        if not isinstance(value := tree.get(group, {}), dict):
            raise UserError(
                f"A file sets `{group}: {value}`. To choose, list `- override /{group}: {value}` under defaults."
            )
    return {group: {} for group in GROUPS} | tree, {group: made[group] for group in GROUPS}


@contextmanager
def _own_hydra() -> Iterator[None]:
    """Hydra is a singleton, and `lcx.launch` may be called from a program that has its own."""
    callers, GlobalHydra.instance().hydra = GlobalHydra.instance().hydra, None
    try:
        with hydra.initialize_config_dir(str(BUILT_IN), version_base="1.3"):
            yield
    finally:
        GlobalHydra.instance().hydra = callers


@contextmanager
def _as_user_error() -> Iterator[None]:
    try:
        yield
    except (HydraException, OmegaConfBaseException, yaml.YAMLError, UnicodeError) as error:
        raise UserError(
            f"Cannot compose the config: {str(error).partition('Config search path')[0].strip()}"
        ) from error


def resolved(tree: Tree) -> Tree:
    with _as_user_error():
        return cast(Tree, OmegaConf.to_container(OmegaConf.create(tree), resolve=True))
