"""Parsing one override with Hydra's parser, within limits, and with unquoted values kept as they were typed."""

import itertools
import re
import shlex
from typing import Any

from antlr4 import CommonTokenStream, InputStream
from hydra._internal.grammar.functions import FunctionCall, Functions
from hydra.core.override_parser.overrides_parser import create_functions
from hydra.core.override_parser.overrides_visitor import HydraErrorListener, HydraOverrideVisitor
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException
from hydra.grammar.gen.OverrideLexer import OverrideLexer
from hydra.grammar.gen.OverrideParser import OverrideParser

from lcx.config.scalars import plain, read_scalar
from lcx.core.bounded_yaml import DEEPEST
from lcx.core.errors import UserError

LONGEST_OVERRIDE = 20_000
_COMPUTING_FUNCTIONS = ("range", "interval", "int", "float", "bool")
# Hydra's lexer knows few characters, and file and column names hold many more.
_PLAIN_TEXT = re.compile(r"""(?P<key>\+{0,2}[\w.]+)=(?P<text>(?!(range|choice|glob)\()[^\[{'",][^,]*)""")


def parse_override(text: str) -> Override:
    """Hydra's own form of an override. Its values may be `Ambiguous`."""
    if len(text) > LONGEST_OVERRIDE:
        raise UserError(f"The override {text[:40]}... is longer than the limit of {LONGEST_OVERRIDE:,} characters.")
    depths = itertools.accumulate((each in "[{(") - (each in "]})") for each in text)
    if max(depths, default=0) > DEEPEST:
        raise UserError(f"The override {text[:40]}... is nested deeper than the limit of {DEEPEST} levels.")
    try:
        return _parse(text)
    except (HydraException, ValueError) as error:
        if found := _PLAIN_TEXT.fullmatch(text):
            return _parse_plain_text(found["key"], found["text"])
        raise UserError(
            f"Cannot read {text!r} as an override. Write key=value, and quote odd text twice: \"key=['a (b)','c']\"."
        ) from error


def quoted(text: str) -> str:
    """`text` as the value of an override, which then means just that text."""
    return QuotedString(text, Quote.single).with_quotes()


def to_paste(key: str, text: str) -> str:
    """`key=text` as one word of a shell command, which lcx reads back as that text."""
    is_plain = re.fullmatch(r"[\w./-]+", text) and type(read_scalar(text)) is str
    return shlex.quote(f"{key}={text if is_plain else quoted(text)}")


def _parse_plain_text(key: str, text: str) -> Override:
    try:
        return _parse(f"{key}={quoted(text)}")
    except HydraException as error:
        raise UserError(f"Cannot read {key!r} as the key of an override.") from error


def _parse(text: str) -> Override:
    """As `OverridesParser.parse_override`, which takes no other visitor."""
    lexer = OverrideLexer(InputStream(text))
    parser = OverrideParser(CommonTokenStream(lexer))
    for recognizer in (lexer, parser):
        recognizer.removeErrorListeners()
        recognizer.addErrorListener(HydraErrorListener())
    override: Override = _Visitor(_Functions(**vars(create_functions()))).visit(parser.override())
    override.input_line = text
    override.validate()
    return override


class _Functions(Functions):
    def eval(self, func: FunctionCall) -> Any:
        if "reverse" in func.kwargs:  # sort's, which must be a boolean
            func.kwargs["reverse"] = plain(func.kwargs["reverse"])
        return super().eval(func)


class _Visitor(HydraOverrideVisitor):
    def visitPrimitive(self, ctx: Any) -> Any:
        value = super().visitPrimitive(ctx)
        if isinstance(value, QuotedString | str) or _is_computed_with(ctx):
            return value
        return read_scalar(ctx.getText().strip())

    def visitDictKey(self, ctx: Any) -> Any:
        return self.visitPrimitive(ctx)


def _is_computed_with(ctx: Any) -> bool:
    """Whether a value stands within a function that needs numbers, such as range()."""
    while ctx := ctx.parentCtx:
        if isinstance(ctx, OverrideParser.FunctionContext) and ctx.getChild(0).getText() in _COMPUTING_FUNCTIONS:
            return True
    return False
