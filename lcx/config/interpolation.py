"""Resolving `${...}` with OmegaConf, within limits.

OmegaConf resolves a reference anew at each use, so ten lines that each repeat the one before can ask for gigabytes.
Here each is resolved once, and every use counts against a budget.
"""

import itertools
from types import NoneType
from typing import Any, NoReturn, cast

from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from lcx.config.scalars import map_scalars
from lcx.core.errors import UserError, first_line

MOST_REFERENCES = 200
LONGEST_CHAIN = 10
LONGEST_TEXT = 2_000
"""Characters of a value that holds a reference."""
MOST_CHARACTERS = 100_000
"""Of all that the references of one config stand for."""
_LEAST_SIZE = 100  # what one use counts for, since even a short one takes OmegaConf time
_RESOLVER = "lcx.resolve_once"
_TOO_LARGE = f"The config's ${{...}} stand for more than the limit of {MOST_CHARACTERS:,} characters."
_TOO_DEEP = f"The config's ${{...}} are nested deeper than the limit of {LONGEST_CHAIN} levels."


def is_interpolated(value: Any) -> bool:
    return isinstance(value, str) and "${" in value


def require_simple(text: str) -> None:
    """Refuse a value that OmegaConf would take long even to parse."""
    if len(text) > LONGEST_TEXT:
        raise UserError(f"{text[:40]}... holds ${{...}} and is longer than the limit of {LONGEST_TEXT:,} characters.")
    depths = itertools.accumulate((mark in "{[") - (mark in "}]") for mark in text)
    if max(depths) > LONGEST_CHAIN:
        raise UserError(_TOO_DEEP)
    if "oc.create" in text:  # which loads YAML with no limits
        raise UserError(f"{text[:40]} calls oc.create, which lcx does not allow. Write the value as YAML.")


def interpolate(tree: dict[str, Any]) -> dict[str, Any]:
    """A copy of `tree` with each `${...}` replaced by what it stands for."""
    tree = map_scalars(tree, lambda scalar: scalar)
    if _is_plain(tree):  # as most configs are, and OmegaConf is slow to copy one
        return tree
    resolver = _Resolver(tree)
    OmegaConf.register_new_resolver(_RESOLVER, resolver.resolve)
    try:
        return cast(dict[str, Any], OmegaConf.to_container(OmegaConf.create(tree), resolve=True))
    except OmegaConfBaseException as error:
        raise UserError(resolver.refusal or f"Cannot compose the config: {first_line(error)}") from error
    finally:
        OmegaConf.clear_resolver(_RESOLVER)


def _is_plain(node: Any) -> bool:
    """Whether OmegaConf would find nothing here to resolve, convert or refuse."""
    if type(node) is dict:
        return all(type(key) is str and _is_plain(value) for key, value in node.items())
    if type(node) is list:
        return all(map(_is_plain, node))
    return type(node) in (str, int, float, bool, NoneType) and not is_interpolated(node)


class _Resolver:
    """Replaces each interpolated value of a tree by a call of `resolve`, through which OmegaConf then reaches it."""

    def __init__(self, tree: dict[str, Any]) -> None:
        self.places: list[tuple[Any, str]] = []
        """Each such value's key in its container, and its text."""
        self.results: dict[int, tuple[Any, int]] = {}
        """What each stands for, and its size in characters."""
        self.depth = 0
        self.characters = 0
        self.refusal: str | None = None
        """Kept here, since OmegaConf wraps whatever a resolver raises."""
        size = len(str(tree))
        self._replace(tree)
        references = sum(text.count("${") for _, text in self.places)
        if references > MOST_REFERENCES:
            raise UserError(f"The config has more than the limit of {MOST_REFERENCES} ${{...}}.")
        if references * size > MOST_REFERENCES * MOST_CHARACTERS:  # one value is built whole before it is counted
            raise UserError(_TOO_LARGE)

    def resolve(self, number: int, *, _parent_: Any) -> Any:
        if number not in self.results:
            self.results[number] = self._evaluate(number, _parent_)
        result, size = self.results[number]
        self.characters += max(size, _LEAST_SIZE)
        if self.characters > MOST_CHARACTERS:
            self._refuse(_TOO_LARGE)
        return result

    def _evaluate(self, number: int, parent: Any) -> tuple[Any, int]:
        key, text = self.places[number]
        if self.depth >= LONGEST_CHAIN:
            self._refuse(_TOO_DEEP)
        self.depth += 1
        try:
            parent[key] = text  # back in its place for a moment, so that a relative reference starts from there
            result = parent[key]
            whole = OmegaConf.to_container(result, resolve=True) if OmegaConf.is_config(result) else result
            return result, len(str(whole))
        except OmegaConfBaseException as error:
            self._refuse(f"Cannot compose the config: {key}={text}: {first_line(error)}")
        finally:
            self.depth -= 1
            parent[key] = _call(number)

    def _replace(self, node: Any) -> None:
        for key, value in list(node.items() if isinstance(node, dict) else enumerate(node)):
            if isinstance(value, dict | list):
                self._replace(value)
            elif is_interpolated(value):
                require_simple(value)
                node[key] = _call(len(self.places))
                self.places.append((key, value))

    def _refuse(self, reason: str) -> NoReturn:
        self.refusal = self.refusal or reason
        raise UserError(self.refusal)


def _call(number: int) -> str:
    return f"${{{_RESOLVER}:{number}}}"
