"""Trajectories that go to disk as they are made."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

Write = Callable[[int, int, np.ndarray], None]
"""Takes a trajectory, a frame and its values."""


@contextmanager
def frame_writer(path: Path, shape: tuple[int, ...]) -> Iterator[Write]:
    """Fills a float32 .npy by trajectory and frame. It is not mapped, since a full disk would then kill the process."""
    with path.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": shape})
        begins = file.tell()

        def write(trajectory: int, frame: int, values: np.ndarray) -> None:
            file.seek(begins + 4 * values.size * (trajectory * shape[1] + frame))
            file.write(values.astype("<f4").tobytes())

        yield write
