"""Bringing images of any size and mode to one shape."""

from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np
from PIL import Image, ImageOps

from lcx.core.options import Auto, Count

Size = Count | tuple[Count, Count] | Auto
Channels = Literal[1, 3] | Auto

LARGEST_KEPT = 64
USUAL_SIZE = 32


def chosen_size(wanted: Size, found: Iterable[tuple[int, int]]) -> tuple[int, int]:
    """Height and width. `found` is read only as far as is needed."""
    if wanted != "auto":
        return (wanted, wanted) if isinstance(wanted, int) else wanted
    first = next(sizes := iter(found))
    return first if max(first) <= LARGEST_KEPT and all(size == first for size in sizes) else (USUAL_SIZE, USUAL_SIZE)


def fitted(image: Image.Image, size: Sequence[int]) -> np.ndarray:
    """The pixels, [3, height, width]: on white, scaled to cover `size`, and cut to it about the centre."""
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(ImageOps.fit(image.convert("RGB"), (size[1], size[0]))).transpose(2, 0, 1)


def with_channels(pixels: np.ndarray, wanted: Channels) -> np.ndarray:
    """Pixels of [images, 3, height, width] with the wanted channels. `auto` is grey if every image is."""
    if wanted == 3 or (wanted == "auto" and any((image != image[0]).any() for image in pixels)):
        return pixels
    return np.stack([np.asarray(picture(image).convert("L"))[None] for image in pixels])


def picture(pixels: np.ndarray) -> Image.Image:
    """The Pillow image of pixels of [channels, height, width]."""
    return Image.fromarray(pixels[0] if len(pixels) == 1 else pixels.transpose(1, 2, 0))
