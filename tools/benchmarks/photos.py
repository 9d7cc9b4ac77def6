"""The whole command with which a user asks whether drawn images help to classify a folder of photos."""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.datasets import load_sample_image

from benchmarks.measure import LIMIT, Row, timed

CLASSES = {
    "temple": ("china.jpg", (60, 60), 400),
    "shore": ("china.jpg", (330, 220), 200),
    "flower": ("flower.jpg", (180, 120), 100),
    "sky": ("china.jpg", (360, 110), 50),
    "leaves": ("flower.jpg", (380, 220), 30),
}
"""A photo that scikit-learn carries, the left and top of the part that a class shows, and the class's size."""
SIZE = (1024, 768)
TARGET_SECONDS = 180


def write_photos(folder: Path) -> int:
    """Write random views of each class's part, and return their number. They overlap, so they suit only timing."""
    random = np.random.default_rng(0)
    for name, (file, corner, count) in CLASSES.items():
        photo = Image.fromarray(load_sample_image(file))
        (folder / name).mkdir(parents=True)
        for number in range(count):
            left, top = corner + random.integers(-60, 60, 2)
            width = random.integers(100, 190)
            view = photo.resize(SIZE, Image.Resampling.BILINEAR, box=(left, top, left + width, top + 0.75 * width))
            view.save(folder / name / f"{number}.jpg")
    return sum(count for *_, count in CLASSES.values())


def whole_run() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as scratch:
        count = write_photos(Path(scratch, "photos"))
        command = [
            *(sys.executable, "-m", "lcx", "+experiment=diffusion/auto", f"data.path={scratch}/photos"),
            *(f"output_dir={scratch}/run", f"tracking.uri=sqlite:///{scratch}/mlflow.db"),
        ]
        seconds = timed(lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL))()
    yield Row(f"`diffusion/auto` on {count} JPEGs of {SIZE[0]:,} by {SIZE[1]}", LIMIT, seconds, TARGET_SECONDS, 1)
