"""Refusing YAML that would take long to load, or much memory, before anything is built from it."""

import io
import json
from collections.abc import Iterator
from pathlib import Path

import yaml

from lcx.core.errors import UserError

MOST_BYTES = 2 * 10**6
MOST_VALUES = 50_000
DEEPEST = 32


def require_bounded(path: Path) -> None:
    """An alias counts for all that it stands for."""
    if path.stat().st_size > MOST_BYTES:
        raise UserError(f"{path} is larger than the limit of {MOST_BYTES / 1e6:g} MB for YAML.")
    values = 0.0
    opened = list[_Node]()
    anchored = dict[str | None, tuple[float, int]]()
    for event in _events(path):
        size = 1.0
        height = 0
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append(_Node(event.anchor, values))
            anchored[event.anchor] = float("inf"), 0  # until it ends, an alias of it would hold itself
        elif isinstance(event, yaml.CollectionEndEvent):
            node = opened.pop()
            size = 0
            height = node.height + 1
            anchored[node.anchor] = values - node.first, height
        elif isinstance(event, yaml.AliasEvent):
            size, height = anchored.get(event.anchor, (1, 0))
        elif isinstance(event, yaml.ScalarEvent):
            anchored[event.anchor] = (size := 1 + len(event.value) / 100), 0
        if opened:
            opened[-1].height = max(opened[-1].height, height)
        if (values := values + size) > MOST_VALUES:
            raise UserError(f"{path} has more than the limit of {MOST_VALUES:,} values, with its aliases spelt out.")
        if len(opened) + height > DEEPEST:
            raise UserError(f"{path} is nested deeper than the limit of {DEEPEST} levels.")


def _events(path: Path) -> Iterator[yaml.Event]:
    """A fault of syntax is refused here. libyaml looks ahead, so it may hide deep nesting that comes before it."""
    stream = io.BytesIO(_as_utf8(path.read_bytes()))
    stream.name = str(path)
    try:
        yield from yaml.parse(stream, yaml.CSafeLoader)
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {error}") from error


def _as_utf8(raw: bytes) -> bytes:
    """Only the structure matters here, so a byte of some other encoding may be lost."""
    return raw.decode(json.detect_encoding(raw), "replace").encode()


class _Node:
    def __init__(self, anchor: str | None, first: float) -> None:
        self.anchor = anchor
        self.first = first
        self.height = 0
