"""A folder with a folder of images for each class."""

import logging
import os
import unicodedata
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from lcx.core.data import Progress
from lcx.core.errors import UserError, some
from lcx.core.files import naturally
from lcx.core.seeds import digest
from lcx.data.cache import cached_file, stamp
from lcx.tasks.diffusion.images.collection import Images, require_room
from lcx.tasks.diffusion.images.fitting import Channels, Size, chosen_size, fitted, with_channels

log = logging.getLogger(__name__)

FORMATS = ("PNG", "JPEG", "WEBP", "AVIF", "BMP", "GIF", "TIFF", "PPM")
CLUTTER = {"thumbs.db", "desktop.ini", "icon\r", "__macosx", "@eadir"}
SPLIT_NAMES = {"train", "training", "val", "valid", "validation", "test", "testing"}
DIM = 64


def read_folder(top: Path, size: Size, channels: Channels, progress: Progress) -> Images:
    """What is decoded is cached until a file changes."""
    by_class = _files_by_class(top)
    files = [file for each in by_class.values() for file in each]
    state = digest([stamp(file) for file in files])

    def decode(path: Path) -> None:
        np.save(path, with_channels(_decode_all(files, chosen_size(size, _sizes(files)), progress), channels))

    pixels = np.load(cached_file("images", [str(top), state, size, channels], ".npy", decode), mmap_mode="r")
    if not any(image.max() >= DIM for image in pixels):
        log.warning(
            "All images are nearly black. If they hold 12 bits in 16, stretch them, or give an .npz and data.range."
        )
    return Images(pixels, np.repeat(range(len(by_class)), [len(each) for each in by_class.values()]), list(by_class))


def _files_by_class(top: Path) -> dict[str, list[Path]]:
    folders = [entry for entry in _entries(top) if entry.is_dir()] or [top]
    if len(folders) > 1 and {folder.name.casefold() for folder in folders} <= SPLIT_NAMES:
        raise UserError(
            f"{top} holds {' and '.join(folder.name for folder in folders)}, which look like splits and not classes. "
            "Point data.path at the training folder. lcx holds images out of it by itself."
        )
    if len(folders) == 1 and len(inner := _entries(folders[0])) > 1 and all(entry.is_dir() for entry in inner):
        raise UserError(f"The classes' folders seem to lie in {folders[0]}. Point data.path there.")
    endings = {ending for ending, format in Image.registered_extensions().items() if format in FORMATS}
    by_class: dict[str, list[Path]] = {}
    others = [] if folders == [top] else [entry for entry in _entries(top) if not entry.is_dir()]
    for folder in folders:
        files = list(_walk(folder, {top.resolve()}))
        images = [file for file in files if file.suffix.lower() in endings]
        if not images:
            raise UserError(f"{folder} holds no images ({', '.join(FORMATS)}). Add some, or remove the folder.")
        name = os.fsencode(folder.name).decode(errors="backslashreplace")
        by_class.setdefault(unicodedata.normalize("NFC", name), []).extend(images)  # macOS stores accents apart
        others += [file for file in files if file.suffix.lower() not in endings]
    if others:
        log.warning("Left out, as no images of a class: %s.", some([str(file.relative_to(top)) for file in others]))
    return by_class


def _entries(folder: Path) -> list[Path]:
    try:
        names = [entry.name for entry in folder.iterdir()]
    except OSError as error:
        raise UserError(f"Cannot read {folder}: {error.strerror}.") from error
    return [folder / name for name in sorted(names, key=naturally) if name[0] != "." and name.casefold() not in CLUTTER]


def _walk(folder: Path, above: set[Path]) -> Iterator[Path]:
    for entry in _entries(folder):
        if not entry.exists():
            raise UserError(f"{entry} is a link to nothing. Mend or remove it.")
        if not entry.is_dir():
            yield entry
        elif entry.resolve() not in (inside := above | {folder.resolve()}):  # or a link would lead round in circles
            yield from _walk(entry, inside)


def _sizes(files: Sequence[Path]) -> Iterator[tuple[int, int]]:
    for file in files:
        try:
            with Image.open(file, formats=FORMATS) as image:
                is_on_its_side = image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation, 1) > 4
                yield image.size if is_on_its_side else (image.height, image.width)
        except Exception:  # decoding names the file
            yield 1, 1


def _decode_all(files: Sequence[Path], size: tuple[int, int], progress: Progress) -> np.ndarray:
    require_room(len(files), size)
    pixels = np.empty((len(files), 3, *size), np.uint8)
    faults = []
    pool = ThreadPoolExecutor(min(8, os.cpu_count() or 1))
    try:
        for index, outcome in enumerate(pool.map(lambda file: _decode(file, size), files)):
            if isinstance(outcome, str):
                faults.append(outcome)
            else:
                pixels[index] = outcome
            progress("reading images", index + 1, len(files))
    finally:
        pool.shutdown(cancel_futures=True)
    if faults:
        raise UserError(f"Cannot read {some(faults)}. Mend or remove {'them' if len(faults) > 1 else 'it'}.")
    return pixels


def _decode(file: Path, size: tuple[int, int]) -> np.ndarray | str:
    """The pixels, or what is wrong."""
    try:
        # Given a path, Pillow maps a plain TIFF into memory, and scrambles one that lies on its side.
        with file.open("rb") as stream, Image.open(stream, formats=FORMATS) as opened:
            opened.draft(None, (4 * max(size),) * 2)  # a large JPEG decodes far faster at a fraction of its size
            return fitted(_in_eight_bits(ImageOps.exif_transpose(opened)), size)
    except Image.UnidentifiedImageError:
        return f"{file} (not an image)"
    except Exception as error:  # a decoder fed the wrong bytes can raise anything
        return f"{file} ({getattr(error, 'strerror', None) or error})"


def _in_eight_bits(image: Image.Image) -> Image.Image:
    """Pillow's own conversion would cut deeper pixels off at 255."""
    if image.mode not in ("I", "F") and not image.mode.startswith("I;16"):
        return image
    values = np.asarray(image) / (1 if image.mode == "F" else 65_535)
    if not ((values >= 0) & (values <= 1)).all():
        raise ValueError("its values have no known range; save it with 8 or 16 bits")
    return Image.fromarray((255 * values).round().astype(np.uint8))
