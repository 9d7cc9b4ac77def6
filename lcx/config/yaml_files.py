"""Reading YAML: the files that users write, and the configs that runs save."""

import json
import re
from collections.abc import Hashable
from pathlib import Path
from typing import Any, ClassVar

import yaml
from yaml.constructor import ConstructorError

from lcx.config.scalars import read_scalar
from lcx.core.bounded_yaml import require_bounded
from lcx.core.errors import UserError

_STANDARD = "tag:yaml.org,2002:"
_UNQUOTED = "!unquoted"
_PACKAGE = re.compile(r"(---\s+)?#\s*@package\s+(?P<name>\S+)")
_ABOVE_CONTENT = re.compile(r"$|#|%|---\s*(#|$)")


class _UserLoader(yaml.CSafeLoader):
    """Reads an unquoted value as the command line does, and refuses a repeated key."""

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        "": [(f"{_STANDARD}null", re.compile("$"))],
        "~": [(f"{_STANDARD}null", re.compile("~$"))],
        "<": [(f"{_STANDARD}merge", re.compile("<<$"))],
        None: [(_UNQUOTED, re.compile(""))],
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    raise ConstructorError(problem=f"found duplicate key {key.value}", problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


class _SavedLoader(yaml.CSafeLoader):
    """Reads what `yaml.safe_dump` writes as PyYAML does. A number in any other spelling was typed, and stays text."""


def _number_as_dumped(loader: _SavedLoader, node: yaml.ScalarNode) -> Any:
    number = yaml.CSafeLoader.yaml_constructors[node.tag](loader, node)
    return number if yaml.SafeDumper(None).represent_data(number).value == node.value else node.value  # type: ignore[arg-type]


def _refuse_tag(loader: _UserLoader | _SavedLoader, node: yaml.Node) -> None:
    loader.construct_undefined(node)


_UserLoader.add_constructor(_UNQUOTED, lambda _, node: read_scalar(node.value))
for _name in ("binary", "set", "omap", "pairs", "timestamp"):  # a config holds none of these
    _UserLoader.add_constructor(_STANDARD + _name, _refuse_tag)
    _SavedLoader.add_constructor(_STANDARD + _name, _refuse_tag)
for _name in ("int", "float"):
    _SavedLoader.add_constructor(_STANDARD + _name, _number_as_dumped)
_SavedLoader.add_constructor(f"{_STANDARD}timestamp", lambda _, node: node.value)


def read_user_yaml(path: Path) -> dict[Any, Any]:
    """An experiment, a component or a sweep. Some of its keys and values may be `Ambiguous`."""
    node = _load(path, _UserLoader)
    if not isinstance(node, dict | None):
        raise UserError(f"{path} must hold keys and values.")
    return node or {}


def read_yaml(path: Path) -> Any:
    """A file that lcx saved."""
    return _load(path, _SavedLoader)


def read_package(path: Path) -> str | None:
    """What a `# @package` line names. It may stand anywhere above the file's first key."""
    raw = path.read_bytes()
    for line in raw.decode(json.detect_encoding(raw)).splitlines():
        if found := _PACKAGE.match(line.strip()):
            return found["name"]
        if not _ABOVE_CONTENT.match(line.strip()):
            break
    return None


def _load(path: Path, loader: type[yaml.CSafeLoader]) -> Any:
    require_bounded(path)
    try:
        with path.open("rb") as stream:
            return yaml.load(stream, loader)  # libyaml is ten times as fast, and a report reads thousands of files
    except (yaml.YAMLError, ValueError) as error:
        raise UserError(f"{path} is not valid YAML: {error}") from error
