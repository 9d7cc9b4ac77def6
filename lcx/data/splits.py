"""Splits that follow from the items' content, and not from their order in a file."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from itertools import groupby
from typing import Any, TypeVar

Item = TypeVar("Item")


def hashed_split(
    items: Iterable[Item], hash_of: Callable[[Item], Any], shares: Sequence[float], *, at_least_one: bool = False
) -> list[list[Item]]:
    """Sorts the items by their hashes, and cuts them into parts. Items with the same hash stay together.

    Args:
        items: What is split. Those with the same hash keep their order.
        hash_of: Gives an item's hash, as any value that can be sorted.
        shares: For each part but the last, its share of the different hashes. The last part has the rest.
        at_least_one: Gives the first part one hash at least, and the last part one if there is another.
    """
    hashed = sorted(((hash_of(item), item) for item in items), key=lambda pair: pair[0])
    groups = [[item for _, item in pairs] for _, pairs in groupby(hashed, key=lambda pair: pair[0])]
    ends = [round(sum(shares[: part + 1]) * len(groups)) for part in range(len(shares))]
    if at_least_one:
        ends = [max(1, min(end, len(groups) - 1)) for end in ends]
    parts: list[list[Item]] = [[] for _ in range(len(shares) + 1)]
    for place, group in enumerate(groups):
        parts[bisect_right(ends, place)] += group
    return parts
