"""Objects inside a config, written as Hydra's users write them: a mapping with a `_target_` and arguments.

Hydra's own `instantiate` would resolve `${...}` in them, which must never be done to a saved config.
"""

import inspect
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from lcx.config.outside_code import import_target
from lcx.core.errors import UserError, first_line, suggest

HYDRAS_KEYS = ("_target_", "_partial_", "_args_", "_recursive_", "_convert_")


def objects_in(value: Any) -> Iterator[dict[str, Any]]:
    """Every mapping with a `_target_` in a value, however deep."""
    if isinstance(value, dict) and "_target_" in value:
        yield value
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    for each in inner:
        yield from objects_in(each)


def import_nested(key: str, target: str, user_folders: Sequence[Path]) -> Any:
    """What a `_target_` under the config key `key` names."""
    try:
        return import_target(target, user_folders)
    except SyntaxError as error:
        raise UserError(f"{key}: cannot import {target}. SyntaxError: {error}") from error
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"{key}: cannot import {target} ({error}). {_remedy(target, error)}") from error


def _remedy(target: str, error: Exception) -> str:
    if isinstance(error, AttributeError) and error.name and inspect.ismodule(error.obj):
        names = {*dir(error.obj), *vars(error.obj).get("__all__", ())}
        return suggest(error.name, sorted(name for name in names if not name.startswith("_")))
    if isinstance(error, ModuleNotFoundError) and error.name == "lightning":
        return "lcx runs the classes of pytorch_lightning, so import from that in place of lightning."
    if isinstance(error, ModuleNotFoundError) and not f"{target}.".startswith(f"{error.name}."):
        return f"Its module imports {error.name}. Install that, or mend the import."
    return "Its module must be installed, or lie in the current folder or in a --config-dir."


def instantiate(key: str, value: Any, user_folders: Sequence[Path]) -> Any:
    """`value`, with a new object in the place of each mapping that has a `_target_`. `key` is for messages."""
    if isinstance(value, list):
        return [instantiate(key, each, user_folders) for each in value]
    if not isinstance(value, dict):
        return value
    arguments = {name: each for name, each in value.items() if name not in HYDRAS_KEYS}
    if value.get("_recursive_", True):
        arguments = {name: instantiate(f"{key}.{name}", each, user_folders) for name, each in arguments.items()}
    if "_target_" not in value:
        return arguments
    target = import_nested(key, str(value["_target_"]), user_folders)
    call = partial(target, *instantiate(key, value.get("_args_", []), user_folders), **arguments)
    if value.get("_partial_"):
        return call
    try:
        return call()
    except (TypeError, ValueError) as error:
        raise UserError(f"{key}: {value['_target_']} cannot be built with these keys: {first_line(error)}") from error
