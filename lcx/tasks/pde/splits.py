"""Dividing trajectories between training, validation and test."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from lcx.core.data import SPLIT_NAMES, SplitName
from lcx.core.errors import UserError


class Segment(NamedTuple):
    trajectory: int
    start: int
    stop: int


def divide(lengths: Sequence[int], split: Sequence[float]) -> dict[SplitName, list[Segment]]:
    """Splits the data by trajectory, in order. With fewer than three, each is cut in time instead."""
    if len(lengths) >= len(SPLIT_NAMES):
        parts = _parts(len(lengths), split, "trajectories")
        return {
            name: [Segment(index, 0, lengths[index]) for index in part]
            for name, part in zip(SPLIT_NAMES, parts, strict=True)
        }
    cuts = [_parts(length, split, "frames") for length in lengths]
    return {
        name: [Segment(index, parts[place].start, parts[place].stop) for index, parts in enumerate(cuts)]
        for place, name in enumerate(SPLIT_NAMES)
    }


def _parts(total: int, split: Sequence[float], unit: str) -> list[range]:
    if not all(split):
        raise UserError(f"data.split={list(split)} leaves a split empty. Only `lcx evaluate` takes [0,0,1].")
    if math.isclose(sum(split), 1):
        val, test = (max(1, round(total * share)) for share in split[1:])
        train = total - val - test
    elif all(float(count).is_integer() for count in split):
        train, val, test = map(int, split)
    else:
        raise UserError(f"data.split={list(split)} must be three shares that add up to 1, or three counts of {unit}.")
    if train < 1 or train + val + test > total:
        raise UserError(f"data.split={list(split)} does not fit the {total} {unit} that there are. Change it.")
    return [range(train), range(train, train + val), range(train + val, train + val + test)]
