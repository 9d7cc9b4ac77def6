"""How good a written answer is."""

import re
from decimal import Decimal
from difflib import SequenceMatcher

from lcx.generation.model import Tokens
from lcx.metrics.answers import occurs

NUMBER = re.compile(r"(?:(?<![\w)])-)?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?")
CAPITAL = re.compile(r"\b[A-Z]\b(?![+#'])")


def is_right(text: str, answer: str) -> bool:
    """A number or a lone capital must be the last one in the text. Any other answer must occur in it."""
    if NUMBER.fullmatch(answer):
        return list(map(_value, NUMBER.findall(text)[-1:])) == [_value(answer)]
    if CAPITAL.fullmatch(answer):
        return CAPITAL.findall(text)[-1:] == [answer]
    return occurs(answer, text)


def overlap(tokens: Tokens, reference: Tokens) -> float:
    """The share of both texts' tokens that lie in matching runs."""
    return SequenceMatcher(None, tokens, reference, autojunk=False).ratio()


def _value(number: str) -> Decimal:
    return Decimal(number.replace(",", ""))
