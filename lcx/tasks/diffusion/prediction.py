"""Which images `predict` draws, and writing them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from PIL import Image
from pydantic import BeforeValidator
from torch import Tensor

from lcx.core.errors import UserError, suggest
from lcx.core.files import atomically, lies_in
from lcx.data.damage import explaining_damage
from lcx.tasks.diffusion.images.collection import require_room
from lcx.tasks.diffusion.images.fitting import picture
from lcx.tasks.diffusion.images.grid import tiled
from lcx.tasks.diffusion.items import Requests
from lcx.tasks.diffusion.spec import ImageSpec

MOST_IMAGES = 10**7
_UNSAFE_IN_NAMES = re.compile(r'^\.|[/\\:*?"<>|\x00-\x1f]')


def _as_list(names: Any) -> Any:
    return names if names is None else [str(name) for name in (names if isinstance(names, list) else [names])]


ClassNames = Annotated[list[str] | None, BeforeValidator(_as_list)]


def counts_wanted(spec: ImageSpec, classes: list[str] | None, count: int, top_up: int | None) -> list[int]:
    """The number of images to draw of each class: `count`, or what its training images lack of `top_up`."""
    chosen = spec.classes if classes is None else [unicodedata.normalize("NFC", name) for name in classes]
    if unknown := sorted(set(chosen) - set(spec.classes)):
        raise UserError(
            f"task.classes: there is no class {unknown[0]}. {suggest(unknown[0], spec.classes)} "
            "A name that reads as a number or as true needs quotes, as in \"task.classes=['007']\"."
        )
    counts = [
        (count if top_up is None else max(0, top_up - has)) * (name in chosen)
        for name, has in zip(spec.classes, spec.counts, strict=True)
    ]
    if not 0 < sum(counts) <= MOST_IMAGES:
        raise UserError(
            f"task.classes and task.{'count' if top_up is None else 'top_up'} ask for {sum(counts):,} images. "
            f"It must be 1 to {MOST_IMAGES:,}."
        )
    return counts


def write_images(images: Iterator[Tensor], requests: Requests, spec: ImageSpec, seed: int, output: Path) -> None:
    places = [output, *(output / _folder_name(name) for name in spec.classes)]
    if spec.origin and any(lies_in(place, Path(spec.origin)) for place in places):
        raise UserError(f"--output {output} lies among the real images, so a later run would test on it. Name another.")
    if output.is_dir() or not output.suffix:
        _write_folder(images, requests, spec, seed, output)
        return
    with atomically(output) as draft, draft.open("wb") as file:
        if output.suffix.lower() == ".png":
            pixels = _stacked(images, requests, spec)
            labels = np.array(requests.labels)
            rows = [pixels[labels == label] for label in spec.head_to_tail if label in labels]
            Image.fromarray(tiled(rows)).save(file, "PNG")
        else:
            arrays = as_arrays(images, requests, spec)
            np.savez_compressed(file, images=arrays["images"], labels=arrays["labels"])


def as_arrays(images: Iterator[Tensor], requests: Requests, spec: ImageSpec) -> dict[str, np.ndarray]:
    """The `images` as image libraries hold them, with any channels last, and their classes' names as `labels`."""
    pixels = _stacked(images, requests, spec)
    as_usual = pixels[:, 0] if spec.shape[0] == 1 else pixels.transpose(0, 2, 3, 1)
    return {"images": as_usual, "labels": np.array(spec.classes)[requests.labels]}


def read_requests(path: Path, spec: ImageSpec) -> Requests:
    """An image for each class name in an .npy file, in that order."""
    if path.suffix.lower() != ".npy":
        raise UserError(
            "A diffusion model's input is the class of each image to generate: a list in Python, or an .npy file. "
            "Without it, task.classes and task.count say what is generated."
        )
    with explaining_damage(path):
        names = np.load(path, mmap_mode="r")
    if names.ndim > 1 or not 0 < names.size <= MOST_IMAGES:
        raise UserError(
            f"{path} must list 1 to {MOST_IMAGES:,} classes, one for each image. Its shape is {names.shape}."
        )
    label_of = {name: label for label, name in enumerate(spec.classes)}
    drawn: Counter[str] = Counter()
    requests = Requests([], [], "predict")
    for name in (unicodedata.normalize("NFC", str(each)) for each in names.flat):
        if name not in label_of:
            raise UserError(f"There is no class {name}. {suggest(name, spec.classes)}")
        requests.labels.append(label_of[name])
        requests.numbers.append(drawn[name])
        drawn[name] += 1
    return requests


def _stacked(images: Iterator[Tensor], requests: Requests, spec: ImageSpec) -> np.ndarray:
    require_room(len(requests), spec.shape[1:])
    return np.stack([image.numpy() for image in images])


def _write_folder(images: Iterator[Tensor], requests: Requests, spec: ImageSpec, seed: int, output: Path) -> None:
    folders = [output / _folder_name(name) for name in spec.classes]
    keys = zip(requests.labels, requests.numbers, strict=True)
    paths = [folders[label] / f"generated_{seed}_{number:05}.png" for label, number in keys]
    if taken := next((path for path in paths if path.exists()), None):
        raise UserError(f"{taken} exists. Name another --output, or add more images with another seed=.")
    for path, image in zip(paths, images, strict=True):
        path.parent.mkdir(parents=True, exist_ok=True)
        picture(image.numpy()).save(path)


def _folder_name(name: str) -> str:
    """A name from an .npz or a checkpoint may be anything, such as ../x."""
    return _UNSAFE_IN_NAMES.sub(lambda match: f"%{ord(match[0]):02X}", name)
