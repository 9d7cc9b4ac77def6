"""Which images train, and which are held out. It follows from their content, not from their names or order."""

import hashlib
from collections.abc import Iterable

import numpy as np

from lcx.core.data import SplitName
from lcx.core.seeds import derive_seed
from lcx.tasks.diffusion.images.collection import Images

FEWEST_HELD = 2
MOST_HELD = 1000
"""The bounds on a class's images in each of validation and test. A covariance needs two."""
FEWEST_SCORED = 4 * FEWEST_HELD


def marks(pixels: Iterable[np.ndarray]) -> np.ndarray:
    return np.array([hashlib.blake2b(image.tobytes(), digest_size=8).hexdigest() for image in pixels], dtype="U16")


def shared_marks(marked: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each image, the least mark in its group. `groups` numbers them from 0."""
    order = np.lexsort((marked, groups))
    firsts = order[np.unique(groups[order], return_index=True)[1]]
    return marked[firsts][groups]


def long_tail(head: int, imbalance: float, classes: int) -> list[int]:
    """The counts of Cui et al., "Class-Balanced Loss Based on Effective Number of Samples", 2019."""
    return [max(1, int(head * imbalance ** (label / max(1, classes - 1)))) for label in range(classes)]


def hold_out(
    images: Images, marked: np.ndarray, held_out: int | float, seed: int, reserved: np.ndarray | None
) -> dict[SplitName, list[np.ndarray]]:
    """The places of each split's images, by class and shuffled. No image that is held out has a copy in another split.

    Images are copies if they are `marked` alike. Validation and test get equal numbers, and at least half of a class
    trains. If a publisher has `reserved` images for testing, they alone are held out, and none of them trains.
    """
    shuffled = np.array([derive_seed(seed, mark) for mark in marked.tolist()])
    order = np.lexsort((marks(images.pixels), images.labels, shuffled))
    may_train = np.ones(len(images), bool) if reserved is None else ~reserved
    may_be_held = np.zeros(len(images), bool)
    may_be_held[order[np.unique(marked[order], return_index=True)[1]]] = True
    if reserved is not None:
        may_be_held &= ~np.isin(marked, marked[may_train])
    by_class = np.split(order[np.argsort(images.labels[order], kind="stable")], images.counts.cumsum()[:-1])
    val = []
    test = []
    for members in by_class:
        candidates = members[may_be_held[members]]
        wanted = held_out if isinstance(held_out, int) else max(FEWEST_HELD, round(held_out * len(candidates)))
        count = min(wanted, MOST_HELD, len(candidates) // (4 if reserved is None else 2))
        count = count if count >= FEWEST_HELD else 0
        test.append(candidates[:count])
        val.append(candidates[count : 2 * count])
    may_train &= ~np.isin(marked, marked[np.concatenate([*val, *test])])
    return {"train": [members[may_train[members]] for members in by_class], "val": val, "test": test}
