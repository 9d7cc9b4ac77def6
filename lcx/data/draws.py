"""Keeping generated splits apart where there are so few different items that independent draws would repeat."""

import itertools
from collections.abc import Callable

from lcx.core.errors import UserError
from lcx.core.seeds import derive_seed

FEW_ITEMS = 10**9
"""Among more items than this, a test item repeats one of a million training items less than once in a thousand."""
MOST_DRAWS = 10_000
OWNERS = ("val", "test", *["train"] * 8)

NOT_KEPT_APART = (
    "These settings allow so few different items that the saved run, which an earlier lcx made, was trained on many of "
    "those in the test. Train a new run, or leave the test out of stages."
)


def item_seed(name: str, number: int, different_items: int, content: Callable[[int], object]) -> int:
    """The seed of one generated item.

    Among few items, a hash of its content gives each to one split: a tenth to validation, a tenth to the test and the
    rest to training. An item that belongs to another split is drawn again.

    Args:
        name: The split. Any name but "val" and "test" draws from training's items.
        number: The item's number in that split.
        different_items: About how many different items there are.
        content: Gives the item that a seed yields, as plain values.
    """
    first = derive_seed(0, name, number)
    if different_items >= FEW_ITEMS:
        return first
    wanted = name if name in OWNERS else "train"
    further = (derive_seed(first, attempt) for attempt in range(MOST_DRAWS))
    for seed in itertools.chain([first], further):
        if OWNERS[derive_seed(0, repr(content(seed))) % len(OWNERS)] == wanted:
            return seed
    raise UserError(f"These settings allow too few different items to give the {wanted} split any. Make them larger.")
