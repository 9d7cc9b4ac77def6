"""Overrides in Hydra's grammar, applied to a plain tree."""

import itertools
import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any

from hydra.core.override_parser.types import ChoiceSweep, Glob, RangeSweep, Sweep
from hydra.core.override_parser.types import Override as HydraOverride
from hydra.errors import HydraException
from pydantic import TypeAdapter, ValidationError

from lcx.config.capabilities import needed
from lcx.config.catalog import CHOOSABLE, GROUPS, About, Catalog, read_node
from lcx.config.option_types import is_parameter, settle, settle_setting
from lcx.config.override_grammar import parse_override
from lcx.config.override_grammar import quoted as quoted
from lcx.config.scalars import Ambiguous, is_ambiguous, map_scalars, plain
from lcx.core.errors import UserError, suggest

Tree = dict[str, Any]

MOST_GRID_JOBS = 10_000
_HABITS = {"hydra.run.dir": "output_dir", "hydra.sweep.dir": "output_dir"}


@dataclass(frozen=True)
class Override:
    key: str
    value: Any
    adds: bool = False
    deletes: bool = False
    spelling: Any = None
    """The value as it was typed, where only the component's class can tell whether it is text."""

    @classmethod
    def of(cls, key: str, value: Any, *, adds: bool = False, deletes: bool = False) -> "Override":
        """The override for a value that may be, or hold, `Ambiguous` text."""
        if not is_ambiguous(value):
            return cls(key, value, adds, deletes)
        if key in CHOOSABLE and isinstance(value, Ambiguous):
            return cls(key, str(value), adds, deletes)
        if key.partition(".")[0] in GROUPS:
            return cls(key, plain(value), adds, deletes, spelling=value)
        return cls(key, settle_setting(key, value), adds, deletes)

    @property
    def is_choice(self) -> bool:
        return self.key in CHOOSABLE and not isinstance(self.value, dict)

    def __str__(self) -> str:
        return f"{self.key}={self._as_typed}"

    @property
    def _as_typed(self) -> Any:
        return self.value if self.spelling is None else self.spelling

    def leaves(self) -> list["Override"]:
        """An override of a whole block, as one for each key in it."""
        if not isinstance(self.value, dict):
            return [self]
        parts = (Override.of(f"{self.key}.{key}", value, adds=self.adds) for key, value in self._as_typed.items())
        return [leaf for part in parts for leaf in part.leaves()]

    def settled(self, tree: Tree, catalog: Catalog) -> "Override":
        """This override with its value as the components that `tree` names will take it."""
        return replace(self, value=settle(self.key, self._as_typed, tree, catalog), spelling=None)

    def _is_unlisted_option(self, tree: Tree, catalog: Catalog) -> bool:
        return not self.deletes and is_parameter(self.key, tree, catalog)

    def apply(self, tree: Tree, choices: Mapping[str, str], catalog: Catalog) -> None:
        *parents, leaf = self.key.split(".")
        node: Any = tree
        for parent in parents:
            if self.adds and isinstance(node, dict) and node is not tree:
                node.setdefault(parent, {})
            node = node.get(parent) if isinstance(node, dict) else None
        if not isinstance(node, dict) or not (leaf in node or self.adds or self._is_unlisted_option(tree, catalog)):
            raise UserError(_unknown_key(self.key, tree, choices, catalog))
        if self.deletes:
            del node[leaf]
            return
        value = self.settled(tree, catalog).value
        if isinstance(node.get(leaf), bool) and isinstance(value, str):
            with suppress(ValidationError):  # or the runner would take `no` for true, and the component for false
                value = TypeAdapter(bool).validate_python(value)
        node[leaf] = value


def parse(texts: Sequence[str] | Mapping[str, Any], several: str = "Add -m for a grid") -> list[Override]:
    """The overrides of one run, as typed or as a mapping from key to value. `several` is the remedy for a,b."""
    if isinstance(texts, Mapping):
        return [
            Override.of(key.lstrip("+"), str(value) if isinstance(value, PurePath) else value, adds=key.startswith("+"))
            for key, value in texts.items()
        ]
    overrides = []
    for text in texts:
        if (parsed := parse_override(text)).is_sweep_override():
            raise UserError(f"{text} has several values. {several}, or write a list as [a,b] and text as \"'a,b'\".")
        overrides.append(_with_value(parsed, parsed.value()))
    return overrides


def expand(texts: Sequence[str], catalog: Catalog) -> list[list[Override]]:
    """The overrides of each job of a grid, with the last key changing fastest."""
    axes = []
    jobs = 1
    for text in texts:
        parsed = parse_override(text)
        if not (values := _grid_values(parsed, catalog)):
            raise UserError(f"{text} lists no values for the grid. Write them as a,b,c or as range(0,3).")
        if (jobs := jobs * len(values)) > MOST_GRID_JOBS:
            raise UserError(f"A grid may have at most {MOST_GRID_JOBS:,} jobs.")
        axes.append([_with_value(parsed, value) for value in values])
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


def _grid_values(parsed: HydraOverride, catalog: Catalog) -> list[Any]:
    """The values that an override lists, up to one more than a grid may have."""
    value = parsed.value()
    if isinstance(value, Glob):
        return value.filter(list(catalog.files(parsed.key_or_group)))
    if not isinstance(value, ChoiceSweep | RangeSweep):
        return [] if parsed.is_sweep_override() else [value]
    try:  # Hydra's own iterator would list a whole range before it shuffled it
        listed = value.list if isinstance(value, ChoiceSweep) else value.range()
        values = list(itertools.islice(listed, MOST_GRID_JOBS + 1))
    except (HydraException, ValueError, ArithmeticError):  # a step of 0, or an end that is nan
        return []
    if value.shuffle:
        random.shuffle(values)
    return values


def _with_value(parsed: HydraOverride, value: Any) -> Override:
    def require_single(scalar: Any) -> Any:
        if isinstance(scalar, Sweep | Glob):
            raise UserError(f"{parsed.input_line} has a range or a choice within a list. Write its values out.")
        return scalar

    key = _HABITS.get(parsed.key_or_group, parsed.key_or_group)
    value = map_scalars(HydraOverride._convert_value(value), require_single)
    return Override.of(key, value, adds=parsed.is_add() or parsed.is_force_add(), deletes=parsed.is_delete())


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
    if group in ("callbacks", "scorers") or key == "optimizer._target_":
        return f"There is no key {key} yet. To add it, write +{key}=..."
    keys = [*CHOOSABLE, *(name for name, _ in flatten(tree))]
    if same_ending := [known for known in keys if known.endswith(f".{key.rpartition('.')[2]}")]:
        return f"There is no key {key}. Did you mean {same_ending[0]}?"
    return f"There is no key {key}. {suggest(key, keys)}"


def _of_use_in_task(names: Sequence[str], group: str, choices: Mapping[str, str], catalog: Catalog) -> list[str]:
    task, model = (catalog.describe(each).get(choices[each], About()) for each in ("task", "model"))
    described = catalog.describe(group)
    return [name for name in names if needed(task, model) & set(described[name].offers)]
