"""What Hydra and OmegaConf make of the YAML files."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import hydra
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.sources_registry import SourcesRegistry
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from hydra.plugins.config_source import ConfigResult
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from lcx.config.catalog import BUILT_IN, GROUPS, Catalog
from lcx.config.interpolation import interpolate, is_interpolated, require_simple
from lcx.config.option_types import settle
from lcx.config.overrides import Tree, quoted
from lcx.config.scalars import Ambiguous, map_scalars
from lcx.config.yaml_files import read_package, read_user_yaml
from lcx.core.errors import UserError


def compose_files(choices: Mapping[str, str], catalog: Catalog) -> tuple[Tree, dict[str, str]]:
    """What Hydra makes of the YAML files alone, and the choice that it made in each group."""
    if (key := frozenset(choices.items())) not in catalog.composed:  # Hydra takes a quarter of a second
        catalog.composed[key] = _ask_hydra(choices, catalog)
    return deepcopy(catalog.composed[key])


def _ask_hydra(choices: Mapping[str, str], catalog: Catalog) -> tuple[Tree, dict[str, str]]:
    others = ",".join(quoted(f"{_UserFiles.scheme()}://{quote(bytes(folder))}") for folder in catalog.folders[1:])
    overrides = [f"{'+' * (group == 'experiment')}{group}={quoted(name)}" for group, name in choices.items()]
    with _own_hydra(), _as_user_error():
        composed = hydra.compose("config", [*overrides, f"hydra.searchpath=[{others}]"], return_hydra_config=True)
    tree: Tree = map_scalars(OmegaConf.to_container(composed), _unwrap)
    made = tree.pop("hydra")["runtime"]["choices"]
    tree.pop("_about_", None)
    if "experiment" in tree:
        raise UserError(f"The file of experiment={choices['experiment']} must begin with the line: # @package _global_")
    for group in GROUPS:
        if not isinstance(value := tree.get(group, {}), dict):
            raise UserError(
                f"A file sets `{group}: {value}`. To choose, list `- override /{group}: {value}` under defaults."
            )
    tree = {group: {} for group in GROUPS} | tree
    settled = {key: settle(str(key), value, tree, catalog) for key, value in tree.items()}
    return settled, {group: made[group] for group in GROUPS}


class _UserFiles(FileConfigSource):
    """Gives Hydra the files of a plugin or a --config-dir, as lcx's own reader reads them."""

    def __init__(self, provider: str, path: str) -> None:
        super().__init__(provider, unquote(path, errors="surrogateescape"))

    @staticmethod
    def scheme() -> str:
        return "lcx"

    def load_config(self, config_path: str) -> ConfigResult:
        path = Path(self.path, self._normalize_file_name(config_path))
        node = read_user_yaml(path)
        wrapped = map_scalars(node, _wrap)
        for key in node.keys() & {"defaults", "hydra"}:
            wrapped[key] = map_scalars(node[key], _for_hydra)
        header = {"package": read_package(path)}
        return ConfigResult(self.provider, self.full_path(), OmegaConf.create(wrapped), header)


def _wrap(scalar: Any) -> Any:
    """Bytes pass through Hydra untouched. It would refuse `Ambiguous`, and resolve some `${...}` with no limits."""
    return scalar.encode() if isinstance(scalar, Ambiguous) or is_interpolated(scalar) else scalar


def _unwrap(scalar: Any) -> Any:
    if not isinstance(scalar, bytes):
        return scalar
    text = scalar.decode()
    return text if is_interpolated(text) else Ambiguous(text)


def _for_hydra(scalar: Any) -> Any:
    """What Hydra reads itself, such as the name of a file in a defaults list, is text or null."""
    if is_interpolated(scalar):
        require_simple(scalar)
    if scalar is None or (isinstance(scalar, Ambiguous) and scalar.value is None):
        return None
    return str(scalar)


@contextmanager
def _own_hydra() -> Iterator[None]:
    """Hydra is a singleton, and `lcx.launch` may be called from a program that has its own."""
    SourcesRegistry.instance().register(_UserFiles)
    callers = GlobalHydra.instance().hydra
    GlobalHydra.instance().hydra = None
    try:
        with hydra.initialize_config_dir(str(BUILT_IN), version_base="1.3"):
            yield
    finally:
        GlobalHydra.instance().hydra = callers


@contextmanager
def _as_user_error() -> Iterator[None]:
    try:
        yield
    except RecursionError as error:
        raise UserError("Cannot compose the config: a file includes itself through its defaults.") from error
    except (HydraException, OmegaConfBaseException, ValueError) as error:
        raise UserError(
            f"Cannot compose the config: {str(error).partition('Config search path')[0].strip()}"
        ) from error


def resolved(tree: Tree) -> Tree:
    """A copy of `tree` with each `${...}` replaced by what it stands for."""
    return interpolate(tree)
