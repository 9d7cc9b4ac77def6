"""A search space: ranges and choices, where each value of a choice may open a space of its own."""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Any

from optuna import Trial
from pydantic import Field

from lcx.config.catalog import GROUPS
from lcx.config.options import validated
from lcx.config.scalars import plain
from lcx.core.errors import UserError

Point = dict[str, Any]
Settle = Callable[[str, Any, Point], Any]
Number = int | Annotated[float, Field(allow_inf_nan=False)]

FORMS = "Write a list of choices, a range such as {low: 1.0e-4, high: 1.0e-2, log: true}, or {choices: {VALUE: SPACE}}."


@dataclass(frozen=True)
class Range:
    key: str
    low: Number
    high: Number
    log: bool = False
    step: Number | None = None

    def __post_init__(self) -> None:
        faults = {
            "low must be below high": self.low >= self.high,
            "a log range must start above 0": self.log and self.low <= 0,
            "a log range takes no step": self.log and self.step is not None,
            "step must be above 0, and no wider than the range": self.step is not None and self._steps < 1,
        }
        for fault in (fault for fault, applies in faults.items() if applies):
            raise UserError(f"space: {self.key} runs from {self.low} to {self.high}, but {fault}.")

    @property
    def is_whole(self) -> bool:
        return all(isinstance(number, int) for number in (self.low, self.high, self.step or 1))

    @property
    def count(self) -> float:
        return self._steps + 1 if self.step or self.is_whole else math.inf

    def at(self, index: int) -> float:
        return _tidy(self.low + index * (self.step or 1))

    def suggest(self, trial: Trial, name: str) -> float:
        high = self.high if math.isinf(self.count) else self.at(self._steps)
        if self.is_whole:
            return trial.suggest_int(name, int(self.low), int(high), step=int(self.step or 1), log=self.log)
        value = trial.suggest_float(name, self.low, high, step=self.step, log=self.log)
        return _tidy(value) if self.step else value

    @property
    def _steps(self) -> int:
        step = 1 if self.step is None else self.step
        return math.floor((self.high - self.low) / step + 1e-9) if step > 0 else 0


@dataclass(frozen=True)
class Choice:
    key: str
    values: list[Any]
    spaces: list["Space"]
    """What else is searched under each value."""

    @property
    def labels(self) -> list[Any]:
        """The values as Optuna stores them, which is only as scalars."""
        return [json.dumps(value) if isinstance(value, list | dict) else value for value in self.values]


Space = list[Range | Choice]


def parse(node: Any, settle: Settle = lambda _key, value, _branch: plain(value), branch: Point | None = None) -> Space:
    """The space that a sweep file's `space` describes.

    `settle(key, value, branch)` turns a listed value, which may be `Ambiguous`, into what its key takes. `branch`
    holds the choices that apply to it.
    """
    if not isinstance(node, dict):
        raise UserError(f"space: {node} must map config keys to their ranges or choices.")
    # An option beside a searched choice has to suit all of its values, so the first stands for them.
    firsts = {key: _listed_values(spec)[0] for key, spec in node.items() if key in GROUPS and _listed_values(spec)}
    branch = (branch or {}) | firsts
    space = [_parse_one(str(key), spec, settle, branch) for key, spec in node.items()]
    drawn: set[str] = set()
    for parameter in space:
        if twice := drawn & keys([parameter]):
            raise UserError(f"space: a trial could draw {min(twice)} twice. Keep one of its entries.")
        drawn |= keys([parameter])
    return space


def parameters(space: Space) -> Iterator[Range | Choice]:
    """A space's ranges and choices, at any depth."""
    for parameter in space:
        yield parameter
        for inner in parameter.spaces if isinstance(parameter, Choice) else ():
            yield from parameters(inner)


def keys(space: Space) -> set[str]:
    return {parameter.key.lstrip("+") for parameter in parameters(space)}


def pinned(space: Space, key: str, value: Any) -> Space:
    """What is left to search once `key` is fixed."""
    rest: Space = []
    for parameter in space:
        is_it = parameter.key.lstrip("+") == key
        if isinstance(parameter, Range):
            rest += [] if is_it else [parameter]
        elif not is_it:
            rest += [Choice(parameter.key, parameter.values, [pinned(inner, key, value) for inner in parameter.spaces])]
        elif value in parameter.values:
            rest += parameter.spaces[parameter.values.index(value)]
    return rest


def suggest(space: Space, trial: Trial, given: str = "") -> Point:
    """Draw a point. A conditional parameter's name holds its condition, since each branch may have another range."""
    point = {}
    for parameter in space:
        if isinstance(parameter, Range):
            point[parameter.key] = parameter.suggest(trial, parameter.key + given)
        else:
            index = parameter.labels.index(trial.suggest_categorical(parameter.key + given, parameter.labels))
            point[parameter.key] = parameter.values[index]
            point |= suggest(parameter.spaces[index], trial, given + _condition(parameter, index))
    return point


def size(space: Space, count: Callable[[Range], float] = lambda span: span.count) -> float:
    return math.prod(
        count(each) if isinstance(each, Range) else sum(size(inner, count) for inner in each.spaces) for each in space
    )


def grid_point(space: Space, number: int, given: str = "") -> dict[str, Any]:
    """The point of that number, under Optuna's names, with the last key changing fastest."""
    point: dict[str, Any] = {}
    for parameter in reversed(space):
        number, own = divmod(number, int(size([parameter])))
        if isinstance(parameter, Range):
            point[parameter.key + given] = parameter.at(own)
            continue
        for index, inner in enumerate(parameter.spaces):
            if own < size(inner):
                point[parameter.key + given] = parameter.labels[index]
                point |= grid_point(inner, own, given + _condition(parameter, index))
                break
            own -= int(size(inner))
    return point


def _parse_one(key: str, spec: Any, settle: Settle, branch: Point) -> Range | Choice:
    inner = spec["choices"] if _is_choices(spec) else spec
    if isinstance(inner, dict) and inner is spec:
        try:
            options = validated(Range, plain(spec), "", supplied=["key"])
        except UserError as error:
            raise UserError(f"space: {key} is not a range. {error}\n{FORMS}") from error
        return Range(key, **options)
    values = [settle(key.lstrip("+"), value, branch) for value in _listed_values(spec)]
    if not isinstance(inner, dict):
        return _choice(key, values, [[] for _ in values])
    nodes: list[Any] = [node if plain(node) else {} for node in inner.values()]
    opened = [parse(node, settle, branch | {key: value}) for value, node in zip(values, nodes, strict=True)]
    return _choice(key, values, opened)


def _is_choices(spec: Any) -> bool:
    return isinstance(spec, dict) and spec.keys() == {"choices"}


def _listed_values(spec: Any) -> list[Any]:
    listed = spec["choices"] if _is_choices(spec) else spec
    return list(listed) if isinstance(listed, list | dict) else [listed]


def _choice(key: str, values: list[Any], spaces: Sequence[Space]) -> Choice:
    choice = Choice(key, values, list(spaces))
    if not values or len(set(choice.labels)) < len(values):
        raise UserError(f"space: {key} must list one or more values, and each of them once.")
    return choice


def _condition(choice: Choice, index: int) -> str:
    return f" ({choice.key}={choice.labels[index]})"


def _tidy(number: float) -> float:
    """A number without its round-off, such as 0.3 for 0.1 + 0.2."""
    return number if isinstance(number, int) else float(f"{number:.12g}")
