"""What an unquoted value means. The rules are the same on the command line and in a YAML file.

`1.10` is a number where its key takes one, and is the text "1.10" where its key takes text. Until the key's type is
known, such a value is held as `Ambiguous`.
"""

import re
from collections.abc import Callable
from typing import Any

# The numbers of Hydra's override grammar. Unlike YAML 1.1, it has no octal, hexadecimal or base-60 ones.
_DIGITS = r"[0-9](_?[0-9])*"
_WHOLE = r"(0|[1-9](_?[0-9])*)"
_INTEGER = re.compile(rf"[+-]?{_WHOLE}")
_FLOAT = re.compile(rf"[+-]?(({_WHOLE}\.?|{_WHOLE}?\.{_DIGITS})(e[+-]?{_DIGITS})?|\.?inf|\.?nan)", re.IGNORECASE)
_WORDS = {"null": None, "true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_LONGEST_NUMBER = 1000  # characters; Python refuses to convert much longer integers


class Ambiguous(str):
    """Text as it was typed, which also reads as a number, a boolean or null."""

    @property
    def value(self) -> Any:
        return _interpret(str(self))

    # Hydra's sort() orders numbers by value.
    def __lt__(self, other: Any) -> bool:
        return bool(self.value < plain(other))

    def __gt__(self, other: Any) -> bool:
        return bool(self.value > plain(other))


def read_scalar(text: str) -> Any:
    """An unquoted value as text, as a number that prints as it was typed, or else as `Ambiguous`."""
    value = _interpret(text)
    if isinstance(value, str) or (type(value) in (int, float) and str(value) == text):
        return value
    return Ambiguous(text)


def plain(node: Any) -> Any:
    """`node` with each ambiguous value in it read as a number, a boolean or null."""
    return map_scalars(node, lambda scalar: scalar.value if isinstance(scalar, Ambiguous) else scalar)


def is_ambiguous(node: Any) -> bool:
    """Whether `node` is ambiguous, or holds a value that is."""
    if isinstance(node, dict):
        return any(map(is_ambiguous, [*node, *node.values()]))
    if isinstance(node, list):
        return any(map(is_ambiguous, node))
    return isinstance(node, Ambiguous)


def map_scalars(node: Any, change: Callable[[Any], Any]) -> Any:
    """A copy of nested lists and dicts, with `change` applied to each value. An ambiguous key becomes text."""
    if isinstance(node, dict):
        return {as_key(key): map_scalars(value, change) for key, value in node.items()}
    if isinstance(node, list):
        return [map_scalars(item, change) for item in node]
    return change(node)


def as_key(key: Any) -> Any:
    return str(key) if isinstance(key, Ambiguous) else key


def _interpret(text: str) -> Any:
    if len(text) > _LONGEST_NUMBER:
        return text
    if _INTEGER.fullmatch(text):
        return int(text)
    if _FLOAT.fullmatch(text):
        return float(text.lower().replace(".inf", "inf").replace(".nan", "nan"))
    return _WORDS.get(text.lower(), text)
