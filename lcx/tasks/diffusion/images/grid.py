"""Many images as one."""

from collections.abc import Sequence

import numpy as np


def tiled(rows: Sequence[np.ndarray]) -> np.ndarray:
    """A sheet, [height, width] or with 3 channels last, of rows of [images, channels, height, width]."""
    channels, height, width = rows[0].shape[1:]
    sheet = np.full((len(rows), height + 1, max(map(len, rows)), width + 1, channels), 255, np.uint8)
    for strip, images in zip(sheet, rows, strict=True):
        strip[:height, : len(images), :width] = images.transpose(2, 0, 3, 1)
    whole = sheet.reshape(len(rows) * (height + 1), -1, channels)[:-1, :-1]
    return whole[..., 0] if channels == 1 else whole
