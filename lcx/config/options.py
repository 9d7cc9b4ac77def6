"""Checking config values against type annotations, with messages that name the key."""

import inspect
import re
from collections.abc import Callable, Collection, Mapping
from functools import cache
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict, ValidationError, create_model

from lcx.core.errors import UserError, suggest

_LENIENT = ConfigDict(arbitrary_types_allowed=True, coerce_numbers_to_str=True, protected_namespaces=())


def parameters_of(constructor: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    """A constructor's parameters, with their annotations evaluated, or left out if some name in them is unknown."""
    try:
        return inspect.signature(constructor, eval_str=True).parameters
    except NameError:  # as for one that is imported under TYPE_CHECKING
        return _unannotated(inspect.signature(constructor).parameters)


def _unannotated(parameters: Mapping[str, inspect.Parameter]) -> dict[str, inspect.Parameter]:
    return {name: parameter.replace(annotation=parameter.empty) for name, parameter in parameters.items()}


def validated(
    target: Callable[..., Any],
    values: Mapping[str, Any],
    prefix: str,
    supplied: Collection[str] = (),
    *,
    by_type: bool = True,
) -> dict[str, Any]:
    """`values` as `target`'s parameters declare them.

    Args:
        target: A class or a function.
        values: The config's values for its parameters.
        prefix: What stands before their names in the config, such as "model.".
        supplied: The parameters that are not the user's to set.
        by_type: Whether to check the values against the annotations, and not only the names.
    """
    # A user's class is read anew each time, since a notebook may have reloaded it in place.
    is_own = isinstance(target, type) and target.__module__.startswith("lcx.")
    schema = (_schema_of_own if is_own else _schema)(target, frozenset(supplied), by_type)
    if not schema.takes_any_key:
        for key in values.keys() - schema.names:
            raise UserError(f"There is no key {prefix}{key}. {suggest(str(key), schema.names) if schema.names else ''}")
    try:
        checked = schema.model.model_validate(values)
    except ValidationError as error:
        raise UserError(_explain(error, values, prefix)) from error
    return {key: getattr(checked, key) if key in schema.names else value for key, value in values.items()}


class _Schema(NamedTuple):
    model: type[BaseModel]
    names: list[str]
    takes_any_key: bool


def _schema(target: Callable[..., Any], supplied: frozenset[str], by_type: bool) -> _Schema:
    parameters = (parameters_of(target) if by_type else _unannotated(parameters_of(target))).values()
    fields: dict[str, Any] = {
        parameter.name: (
            Any if parameter.annotation is parameter.empty else parameter.annotation,
            ... if parameter.default is parameter.empty else parameter.default,
        )
        for parameter in parameters
        if parameter.name not in supplied and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    }
    takes_any_key = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters)
    return _Schema(create_model("Options", __config__=_LENIENT, **fields), list(fields), takes_any_key)


_schema_of_own = cache(_schema)  # pydantic takes milliseconds to make a model, and each config needs a dozen


def _explain(error: ValidationError, values: Mapping[str, Any], prefix: str) -> str:
    complaints: dict[str, list[str]] = {}
    for fault in error.errors():
        complaint = fault["msg"].removeprefix("Input ").removeprefix("Value error, ").partition(", unable")[0]
        if fault["type"] == "literal_error":
            hint = suggest(str(fault["input"]), re.findall(r"'(.*?)'", fault["msg"]))
            complaint += f". {hint}" if hint.endswith("?") else ""
        elif fault["type"] == "list_type":
            complaint += f", such as [{fault['input']}]"
        complaints.setdefault(str(fault["loc"][0]), []).append(complaint)
    return "\n".join(
        f"{prefix}{key}={values[key]} {', or '.join(dict.fromkeys(reasons))}"
        if key in values
        else f"{prefix}{key} must be set."
        for key, reasons in complaints.items()
    )
