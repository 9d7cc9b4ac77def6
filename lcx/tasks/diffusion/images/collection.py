"""Labelled images in memory."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lcx.core.errors import UserError

MOST_BYTES = 8 * 10**9


@dataclass(frozen=True)
class Images:
    pixels: np.ndarray
    """uint8, [images, channels, height, width], with one channel or three."""
    labels: np.ndarray
    """Each image's place in `classes`."""
    classes: list[str]

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, which: np.ndarray) -> Self:
        return replace(self, pixels=self.pixels[which], labels=self.labels[which])

    @property
    def counts(self) -> np.ndarray:
        return np.bincount(self.labels, minlength=len(self.classes))


def require_room(count: int, size: Sequence[int]) -> None:
    if (needed := 3 * count * size[0] * size[1]) > MOST_BYTES:
        raise UserError(
            f"{count:,} images of {size[0]} by {size[1]} take {needed / 1e9:.0f} GB, and lcx holds at most "
            f"{MOST_BYTES / 1e9:.0f} GB in memory. Lower data.size."
        )
