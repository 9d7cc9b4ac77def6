"""The points at which a space is checked before any trial."""

import itertools
import math
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from lcx.sweep.space import Point, Range, Space, size

FEW_VALUES = 12  # of a range, all of which are then tried
ALL_UP_TO = 64  # combinations
MAX_POINTS_FOR_PAIRS = 300  # points
DRAWS = 5_000


def sample_points(space: Space) -> list[Point]:
    """Every combination of choices and ends of ranges or, if those are many, enough of them for each pair to meet.

    The first is that of each parameter's first value.
    """
    if size(space, lambda span: len(_sample_values(span))) <= ALL_UP_TO:
        return list(_combinations(space))
    draw = random.Random(0).choice
    drawn = [_point(space, draw) for _ in range(DRAWS)]
    points = _covering([_point(space, lambda values: values[0]), *_each_value(space), *drawn], 1)
    for_pairs = _covering([*points, *drawn], 2)[:MAX_POINTS_FOR_PAIRS]
    return points + [point for point in for_pairs if point not in points]


def _sample_values(span: Range) -> list[float]:
    """A range's ends, and values between them that reveal a key that wants whole numbers or multiples."""
    if math.isinf(span.count):
        return [float(span.low), float(span.high), span.low + (span.high - span.low) / math.e]
    last = int(span.count) - 1
    return [span.at(index) for index in (range(last + 1) if last < FEW_VALUES else (0, last, 1, last // 2))]


def _options(space: Space) -> Iterator[list[tuple[Point, Space]]]:
    for each in space:
        if isinstance(each, Range):
            yield [({each.key: value}, []) for value in _sample_values(each)]
        else:
            yield [({each.key: value}, inner) for value, inner in zip(each.values, each.spaces, strict=True)]


def _combinations(space: Space) -> Iterator[Point]:
    axes = [[own | below for own, inner in axis for below in _combinations(inner)] for axis in _options(space)]
    return ({key: value for part in parts for key, value in part.items()} for parts in itertools.product(*axes))


def _point(space: Space, pick: Callable[[Sequence[Any]], Any]) -> Point:
    picked = map(pick, _options(space))
    return {key: value for own, inner in picked for key, value in (own | _point(inner, pick)).items()}


def _each_value(space: Space) -> Iterator[Point]:
    """Chance could miss a value deep in a branch, so each gets a point, with first values elsewhere."""
    for index, axis in enumerate(_options(space)):
        others = _point([*space[:index], *space[index + 1 :]], lambda values: values[0])
        for own, inner in axis:
            yield from (others | own | below for below in (_each_value(inner) if inner else [{}]))


def _covering(points: list[Point], together: int) -> list[Point]:
    """The points that bring `together` values together for the first time."""
    seen: set[tuple[str, ...]] = set()
    kept = []
    for point in points:
        if new := set(itertools.combinations(sorted(map(repr, point.items())), together)) - seen:
            seen |= new
            kept.append(point)
    return kept
