"""Images and their labels in an .npz file."""

import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from lcx.core.errors import UserError
from lcx.core.files import naturally
from lcx.data.damage import explaining_damage, require_proportionate
from lcx.tasks.diffusion.images.collection import Images, require_room
from lcx.tasks.diffusion.images.fitting import Channels, Size, chosen_size, fitted, picture, with_channels

NAME_ARRAYS = ("classes", "class_names", "label_names", "target_names")
CHANNEL_COUNTS = (1, 3, 4)
ANY_COMPRESSION_UP_TO = 10**8  # bytes, once unpacked

Range = tuple[float, float]


def read_archive(
    path: Path, size: Size, channels: Channels, arrays: tuple[str, str] | None, value_range: Range | None
) -> Images:
    """`arrays` names the images and the labels. `value_range` holds the values of black and of white."""
    stored = _load(path)
    images_key, labels_key = arrays or _find_pair(path, stored)
    if not _is_pair(stored.get(images_key), stored.get(labels_key)):
        raise UserError(f"data.arrays must name images, and then one label for each. {_contents(path, stored)}")
    images = _channels_first(stored[images_key], f"{images_key} in {path}")
    shape = chosen_size(size, [images.shape[2:]])
    require_room(len(images), shape)
    black, white = _range_of(images, value_range, f"{images_key} in {path}")
    pixels = np.empty((len(images), 3, *shape), np.uint8)
    for index, image in enumerate(images):
        scaled = (image.astype(np.float64) - black) * (255 / (white - black))
        pixels[index] = fitted(picture(scaled.round().astype(np.uint8)), shape)
    if key := next((key for key in NAME_ARRAYS if key in stored and stored[key].dtype == object), None):
        raise UserError(f"{key} in {path} holds Python objects, which are unsafe to read. Save it after .astype(str).")
    names = next((stored[key] for key in NAME_ARRAYS if key in stored and 0 < stored[key].size < len(images)), None)
    return Images(with_channels(pixels, channels), *_classes(stored[labels_key], names, f"{labels_key} in {path}"))


def _load(path: Path) -> dict[str, np.ndarray]:
    """An array of Python objects would run code as it is read, so it stands as an empty one."""
    if not zipfile.is_zipfile(path):
        raise UserError(f"{path} is not a whole .npz file. Save it with numpy.savez(path, images=..., labels=...).")
    stored = {}
    with explaining_damage(path), np.load(path) as archive:
        unpacked = sum(member.file_size for member in archive.zip.infolist())
        require_proportionate(path, unpacked, path.stat().st_size, ANY_COMPRESSION_UP_TO, "Save it with numpy.savez.")
        for key in archive:
            try:
                stored[key] = np.asarray(archive[key])
            except MemoryError as error:  # NumPy allocates what the header declares before it reads anything
                raise UserError(f"{path} is damaged, or its array {key} does not fit in memory.") from error
            except ValueError:
                stored[key] = np.empty(0, object)
    return stored


def _is_pair(images: np.ndarray | None, labels: np.ndarray | None) -> bool:
    if images is None or labels is None or images.ndim not in (3, 4) or images.dtype.kind not in "buif":
        return False
    return images.size > 0 and labels.shape in ((len(images),), (len(images), 1))


def _find_pair(path: Path, stored: Mapping[str, np.ndarray]) -> tuple[str, str]:
    pairs = [(images, labels) for images in stored for labels in stored if _is_pair(stored[images], stored[labels])]
    if len(pairs) > 1:
        raise UserError(f"{_contents(path, stored)} Choose a pair, as with data.arrays=[{','.join(pairs[0])}].")
    if not pairs:
        raise UserError(
            f"{_contents(path, stored)} It needs images, [n, height, width] or with an axis of channels, and n labels."
        )
    return pairs[0]


def _contents(path: Path, stored: Mapping[str, np.ndarray]) -> str:
    unread = "(Python objects, which are not read; save names as labels.astype(str))"
    listed = [f"{key} {unread if array.dtype == object else list(array.shape)}" for key, array in stored.items()]
    return f"{path} holds {', '.join(listed) or 'no arrays'}."


def _channels_first(images: np.ndarray, where: str) -> np.ndarray:
    if images.ndim == 3:
        return images[:, None]
    first, last = images.shape[1], images.shape[3]
    if last in CHANNEL_COUNTS and (first not in CHANNEL_COUNTS or last <= first):
        return images.transpose(0, 3, 1, 2)
    if first not in CHANNEL_COUNTS:
        raise UserError(f"{where} is {list(images.shape)}. Its second or its last axis must have 1, 3 or 4 channels.")
    return images


def _range_of(images: np.ndarray, given: Range | None, where: str) -> Range:
    low = float(images.min())
    high = float(images.max())
    if not np.isfinite([low, high]).all():
        first = next(index for index, image in enumerate(images) if not np.isfinite(image).all())
        raise UserError(f"Image {first} of {where} has values that are not finite. Mend or remove it.")
    usual = [(0, 1), (-1, 1), (0, 255)] + ([(0, 65_535)] if images.dtype == np.uint16 else [])
    # A usual range is believed only if the values fill a quarter of it.
    likely = [(black, white) for black, white in usual if 4 * (high - low) > white - black]
    for black, white in [given] if given else likely:
        slack = (white - black) / 1000  # for round-off; it is less than half a level of 255
        if black - slack <= low and high <= white + slack and slack > 0:
            return black, white
    raise UserError(
        f"{where} has values from {low:g} to {high:g}. Give those of black and white, which must hold them all, as "
        f"with data.range=[{np.floor(low):g},{np.ceil(high):g}]."
    )


def _classes(labels: np.ndarray, names: np.ndarray | None, where: str) -> tuple[np.ndarray, list[str]]:
    labels = labels.ravel()
    if labels.dtype.kind == "f":
        if len(odd := np.flatnonzero(~np.isfinite(labels) | (labels != labels.round()))):
            raise UserError(f"Label {odd[0]} of {where} is {labels[odd[0]]}. Labels must be whole numbers or names.")
        labels = labels.astype(np.int64)
    if names is not None and labels.dtype.kind in "ui":
        return labels.astype(np.int64), _named(labels, _as_text(names.ravel()), where)
    texts = _as_text(labels)
    if "" in texts:
        raise UserError(f"Label {texts.index('')} of {where} is empty. Give it a class, or remove its image.")
    places = {name: place for place, name in enumerate(sorted(set(texts), key=naturally))}
    return np.array([places[text] for text in texts]), list(places)


def _named(labels: np.ndarray, names: list[str], where: str) -> list[str]:
    if labels.min() < 0 or labels.max() >= len(names) or len(set(names) - {""}) < len(names):
        raise UserError(
            f"{where} goes from {labels.min()} to {labels.max()}, and the file has {len(names)} names of classes. "
            "Labels must count from 0, and each needs a name of its own."
        )
    if empty := sorted(set(range(len(names))) - set(labels.tolist())):
        raise UserError(f"The class {names[empty[0]]} has no image among {where}. Add some, or remove the class.")
    return names


def _as_text(values: np.ndarray) -> list[str]:
    return [
        value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value) for value in values.tolist()
    ]
