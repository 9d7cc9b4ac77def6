"""The classes that a config's components name, and what those declare of their options. This imports them."""

from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

from lcx.config import outside_code
from lcx.config.capabilities import needed
from lcx.config.catalog import Catalog
from lcx.config.nested import import_nested, objects_in
from lcx.config.options import parameters_of
from lcx.config.schema import Config
from lcx.core.errors import UserError
from lcx.core.options import Role

Constructor = Callable[..., Any]


def import_class(choice: str, target: str | None, capabilities: Collection[str], catalog: Catalog) -> Constructor:
    """What a `_target_` names.

    Args:
        choice: The component, as in "model=unet", for messages.
        target: Its `_target_`. One that serves several tasks maps capabilities to classes.
        capabilities: Those that the run needs, which pick among such classes.
        catalog: Its user folders are searched.
    """
    if target is None:
        raise UserError(f"{choice} has no _target_. Name its class there, as package.module.Class.")
    found = import_nested(choice, target, catalog.user_folders)
    if not isinstance(found, Mapping):
        return found
    for capability, constructor in found.items():
        if capability in capabilities:
            return constructor
    group = choice.partition("=")[0]
    raise UserError(f"{choice} serves only tasks that need {' or '.join(found)}. Choose another {group}.")


def class_of(config: Config, key: str) -> Constructor:
    """The class of one of `config.buildable`."""
    component = config.buildable[key]
    capabilities = needed(config.components["task"].about, config.components["model"].about)
    return import_class(f"{component.group}={component.name}", component.target, capabilities, config.catalog)


def outside_files(config: Config) -> dict[str, list[Path]]:
    """The source files from outside lcx, by the key of the component, or of the callback, that runs them."""
    folders = config.catalog.user_folders
    own = [key for key, component in config.buildable.items() if not component.built_in]
    files = {key: outside_code.source_files(class_of(config, key), folders) for key in own}
    for key, value in config.nested.items():
        owner = next((each for each in config.buildable if key.startswith(f"{each}.")), key)
        for node in objects_in(value):
            found = outside_code.source_files(import_nested(key, str(node["_target_"]), folders), folders)
            known = files.setdefault(owner, [])
            known += [file for file in found if not (outside_code.is_installed(file) or file in known)]
    return files


def task_options_for_data(config: Config) -> list[str]:
    """The task's options that shape its items. Those are the ones that only the data's constructor takes."""
    task, data = (parameters_of(class_of(config, key)) for key in ("task", "data"))
    return [option for option in config.components["task"].options if option in data and option not in task]


def has_role(config: Config, key: str, option: str, role: Role) -> bool:
    """Whether an option of the component under `key` is declared with `role`."""
    owner = "data" if key == "task" and option in task_options_for_data(config) else key
    parameter = parameters_of(class_of(config, owner)).get(option)
    return parameter is not None and role in _roles_in(parameter.annotation)


def keys_with_role(config: Config, role: Role) -> list[str]:
    """The dotted keys of all options that are declared with `role`."""
    return [
        f"{key}.{option}"
        for key, component in config.buildable.items()
        for option in component.options
        if component.target and has_role(config, key, option, role)
    ]


def is_named_as_a_path(option: str) -> bool:
    """Whether an option is a path by its name alone, as `path` and `test_path` are."""
    return option == "path" or option.endswith("_path")


def local_paths(config: Config, key: str) -> list[str]:
    """The files, folders and patterns on this machine that the options of the component under `key` name."""
    return [
        value
        for option, value in config.buildable[key].options.items()
        if isinstance(value, str) and Path(value).is_absolute() and is_path(config, key, option)
    ]


def is_path(config: Config, key: str, option: str) -> bool:
    """Whether an option can hold a path, by its name or by its annotation."""
    if is_named_as_a_path(option):
        return True
    is_declared = (has_role(config, key, option, role) for role in (Role.PATH, Role.NAME_OR_FOLDER))
    return config.buildable[key].target is not None and any(is_declared)


def _roles_in(annotation: Any) -> set[Role]:
    if annotation is Path:
        return {Role.PATH}
    arguments = get_args(annotation)
    if get_origin(annotation) is Annotated:
        return {each for each in arguments[1:] if isinstance(each, Role)} | _roles_in(arguments[0])
    is_union = type(None) in arguments
    return {role for member in arguments for role in _roles_in(member)} if is_union else set()


def unlisted_defaults(config: Config) -> dict[str, str]:
    """The defaults in the constructors of a user's components that the config leaves out, as text by key.

    Only numbers, booleans and None are taken. A default that is text may be a password, and a run's record is shared.
    """
    return {
        f"{key}.{name}": str(parameter.default)
        for key, component in config.buildable.items()
        if not component.built_in
        for name, parameter in parameters_of(class_of(config, key)).items()
        if name not in component.options and isinstance(parameter.default, int | float | None)
    }
