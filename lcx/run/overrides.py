"""Overrides in Hydra's grammar, applied to a plain tree."""

import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Glob, Quote, QuotedString
from hydra.core.override_parser.types import Override as HydraOverride
from hydra.errors import HydraException

from lcx.core.bounded_yaml import DEEPEST
from lcx.core.errors import UserError, suggest
from lcx.run.catalog import CHOOSABLE, About, Catalog, read_node
from lcx.run.combination import needed

Tree = dict[str, Any]

MOST_GRID_JOBS = 10_000
_HABITS = {"hydra.run.dir": "output_dir", "hydra.sweep.dir": "output_dir"}
# Hydra's lexer knows few characters, and file and column names hold many more.
_PLAIN_TEXT = re.compile(r"""(?P<key>\+{0,2}[\w.]+)=(?P<text>(?!(range|choice|glob)\()[^\[{'",][^,]*)""")


@dataclass(frozen=True)
class Override:
    key: str
    value: Any
    adds: bool = False
    deletes: bool = False

    @property
    def is_choice(self) -> bool:
        return self.key in CHOOSABLE and not isinstance(self.value, dict)

    def __str__(self) -> str:
        return f"{self.key}={self.value}"

    def leaves(self) -> list["Override"]:
        """An override of a whole block, as one for each key in it."""
        if not isinstance(self.value, dict):
            return [self]
        parts = (Override(f"{self.key}.{key}", value, self.adds) for key, value in self.value.items())
        return [leaf for part in parts for leaf in part.leaves()]

    def apply(self, tree: Tree, choices: Mapping[str, str], catalog: Catalog) -> None:
        *parents, leaf = self.key.split(".")
        node: Any = tree
        for parent in parents:
            node = node.get(parent) if isinstance(node, dict) else None
        if not isinstance(node, dict) or not (leaf in node or self.adds):
            raise UserError(_unknown_key(self.key, tree, choices, catalog))
        if self.deletes:
            del node[leaf]
        else:
            node[leaf] = self.value


def parse(texts: Sequence[str] | Mapping[str, Any], several: str = "Add -m for a grid") -> list[Override]:
    """The overrides of one run, as typed or as a mapping from key to value. `several` is the remedy for a,b."""
    if isinstance(texts, Mapping):
        return [
            Override(key.lstrip("+"), str(value) if isinstance(value, PurePath) else value, adds=key.startswith("+"))
            for key, value in texts.items()
        ]
    overrides = []
    for text in texts:
        if (parsed := _parse(text)).is_sweep_override():
            raise UserError(f"{text} has several values. {several}, or write a list as [a,b] and text as \"'a,b'\".")
        overrides.append(_with_value(parsed, parsed.value()))
    return overrides


def expand(texts: Sequence[str], catalog: Catalog) -> list[list[Override]]:
    """The overrides of each job of a grid, with the last key changing fastest."""
    axes = []
    for text in texts:
        parsed = _parse(text)
        if isinstance(value := parsed.value(), Glob):
            values: list[Any] = value.filter(list(catalog.files(parsed.key_or_group)))
        elif parsed.is_discrete_sweep():
            values = list(itertools.islice(parsed.sweep_iterator(), MOST_GRID_JOBS + 1))
        else:
            values = [] if parsed.is_sweep_override() else [value]
        if not values:
            raise UserError(f"{text} lists no values for the grid. Write them as a,b,c or as range(0,3).")
        axes.append([_with_value(parsed, value) for value in values])
    if math.prod(map(len, axes)) > MOST_GRID_JOBS:
        raise UserError(f"A grid may have at most {MOST_GRID_JOBS:,} jobs.")
    return [list(job) for job in itertools.product(*axes)]


def flatten(tree: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Dotted keys and their values, without the blocks whose names start with _."""
    for key, value in tree.items():
        if isinstance(value, dict):
            yield from () if key.startswith("_") else flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def flat_config(saved: Tree) -> Tree:
    """A saved config by dotted key, with each group's choice under the group's name."""
    return saved["choices"] | dict(flatten({key: value for key, value in saved.items() if key != "choices"}))


def quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


def _parse(text: str) -> HydraOverride:
    depths = itertools.accumulate((each in "[{(") - (each in "]})") for each in text)
    if max(depths, default=0) > DEEPEST:
        raise UserError(f"The override {text[:40]}... is nested deeper than the limit of {DEEPEST} levels.")
    parser = OverridesParser.create()
    try:
        return parser.parse_overrides([text])[0]
    except HydraException as error:
        if plain := _PLAIN_TEXT.fullmatch(text):
            return parser.parse_overrides([f"{plain['key']}={quoted(plain['text'])}"])[0]
        raise UserError(
            f"Cannot read {text!r} as an override. Write key=value, and quote odd text twice: \"key=['a (b)','c']\"."
        ) from error


def _with_value(parsed: HydraOverride, value: Any) -> Override:
    key = _HABITS.get(parsed.key_or_group, parsed.key_or_group)
    adds = parsed.is_add() or parsed.is_force_add()
    return Override(key, HydraOverride._convert_value(value) if value is not None else None, adds, parsed.is_delete())


def _unknown_key(key: str, tree: Tree, choices: Mapping[str, str], catalog: Catalog) -> str:
    group, _, option = key.partition(".")
    if group in choices and option:
        options = [name for name, _ in flatten(tree[group]) if not name.startswith("_")]
        owners = [name for name, path in catalog.files(group).items() if option in read_node(group, path)]
        owners = _of_use_in_task(owners, group, choices, catalog) or owners
        if nested := [name for name in options if name.endswith(f".{option}")]:  # in a hybrid's member
            hint = f"Did you mean {group}.{nested[0]}?"
        elif owners:
            hint = f"It belongs to {' and '.join(f'{group}={owner}' for owner in owners)}."
        else:
            hint = suggest(option, options) if options else ""
        return f"{key}: {group}={choices[group]} has no option {option}. {hint}"
    keys = [*CHOOSABLE, *(name for name, _ in flatten(tree))]
    if same_ending := [known for known in keys if known.endswith(f".{key.rpartition('.')[2]}")]:
        return f"There is no key {key}. Did you mean {same_ending[0]}?"
    return f"There is no key {key}. {suggest(key, keys)}"


def _of_use_in_task(names: Sequence[str], group: str, choices: Mapping[str, str], catalog: Catalog) -> list[str]:
    task, model = (catalog.describe(each).get(choices[each], About()) for each in ("task", "model"))
    described = catalog.describe(group)
    return [name for name in names if needed(task, model) & set(described[name].offers)]
