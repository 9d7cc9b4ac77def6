"""Deciding by a key's type annotation whether an ambiguous value, such as 1.10 or true, is text."""

from collections.abc import Mapping
from dataclasses import is_dataclass
from pathlib import PurePath
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from lcx.config.catalog import GROUPS, Catalog
from lcx.config.options import parameters_of
from lcx.config.outside_code import import_target
from lcx.config.scalars import Ambiguous, as_key, is_ambiguous

# By name, since importing these takes seconds and most values need neither.
_SETTINGS = "lcx.config.settings.Settings"
_SLURM = "lcx.launcher.slurm.Slurm"


def settle(key: str, value: Any, tree: Mapping[str, Any], catalog: Catalog) -> Any:
    """The value of a dotted config key, with nothing ambiguous left in it. `tree` names the components' classes."""
    return _settle(key.split("."), value, tree, catalog)


def _settle(path: list[str], value: Any, tree: Mapping[str, Any], catalog: Catalog) -> Any:
    if not is_ambiguous(value):
        return value
    if isinstance(value, dict):
        return {as_key(name): _settle([*path, str(name)], inner, tree, catalog) for name, inner in value.items()}
    owners, names = _owners(path, tree, catalog)
    types = [each for owner in owners for each in _parameter_types(owner, names[0])] if names else []
    return as_declared(value, _types_inside(types, names[1:]))


def is_parameter(key: str, tree: Mapping[str, Any], catalog: Catalog) -> bool:
    """Whether a key such as `model.width` names a parameter of a user's own class, which its file need not list."""
    group, _, option = key.partition(".")
    target = tree[group].get("_target_") if group in GROUPS else None
    if not isinstance(target, str) or target.startswith("lcx."):
        return False
    return any(option in parameters_of(owner) for owner in _imported(target, catalog))


def settle_setting(key: str, value: Any) -> Any:
    """The value, with nothing ambiguous left in it, of a key that belongs to the runner and not to a component."""
    return settle(key, value, {}, Catalog())


def as_declared(value: Any, annotations: list[Any]) -> Any:
    """`value` with each ambiguous part as text if its annotation takes only that, and otherwise as what it reads as."""
    types = [each for annotation in annotations for each in _alternatives(annotation)]
    if isinstance(value, dict):
        return {as_key(name): as_declared(inner, _types_inside(types, [name])) for name, inner in value.items()}
    if isinstance(value, list):
        item_types = [item_type for each in types for item_type in get_args(each)]
        return [as_declared(item, item_types) for item in value]
    if not isinstance(value, Ambiguous):
        return value
    takes_text = any(_takes(each, str(value)) for each in types)
    takes_value = any(_takes(each, value.value) for each in types)
    return str(value) if takes_text and not takes_value else value.value


def _owners(names: list[str], tree: Mapping[str, Any], catalog: Catalog) -> tuple[list[Any], list[str]]:
    """The classes that may declare a key, and the key's parts from the name of their parameter on."""
    group, *inner = names
    if group not in GROUPS:
        return _imported(_SETTINGS, catalog), names
    if group == "launcher":
        return _imported(_SLURM, catalog), inner
    node = tree.get(group, {})
    target = node.get("_target_")
    if group == "attention" and not target and len(inner) > 1:  # a hybrid's member
        member, *inner = inner
        own = node[member] if isinstance(node.get(member), dict) else {}
        target = (catalog.defaults(group, member) | own).get("_target_")
    owners = _imported(target, catalog)
    if group == "task":  # some of whose options go to the data's constructor
        owners += _imported(tree.get("data", {}).get("_target_"), catalog)
    return owners, inner


def _imported(target: Any, catalog: Catalog) -> list[Any]:
    """The classes that a `_target_` names. One that cannot be imported is reported when the run is built."""
    if not isinstance(target, str):
        return []
    try:
        found = import_target(target, catalog.user_folders)
    except (ImportError, AttributeError, ValueError, SyntaxError):
        return []
    return list(found.values()) if isinstance(found, Mapping) else [found]


def _parameter_types(owner: Any, name: str) -> list[Any]:
    """The parameter's annotation, and the type of its default, which is all that an unannotated one tells."""
    parameter = parameters_of(owner).get(name)
    return [] if parameter is None else [parameter.annotation, type(parameter.default)]


def _types_inside(annotations: list[Any], names: list[str]) -> list[Any]:
    """The annotations of what lies under `names` in nested dataclasses and mappings."""
    if not names:
        return annotations
    inner: list[Any] = []
    for each in (each for annotation in annotations for each in _alternatives(annotation)):
        inner += _parameter_types(each, names[0]) if is_dataclass(each) else get_args(each)[1:]
    return _types_inside(inner, names[1:])


def _alternatives(annotation: Any) -> list[Any]:
    if get_origin(annotation) is Annotated:
        return _alternatives(get_args(annotation)[0])
    if get_origin(annotation) in (Union, UnionType):
        return [each for member in get_args(annotation) for each in _alternatives(member)]
    return [annotation]


def _takes(annotation: Any, scalar: Any) -> bool:
    if get_origin(annotation) is Literal:
        return scalar in get_args(annotation)
    if isinstance(scalar, str):
        return isinstance(annotation, type) and issubclass(annotation, str | PurePath)
    if scalar is None:
        return annotation in (None, NoneType)
    return annotation is type(scalar) or (annotation is float and type(scalar) is int)
