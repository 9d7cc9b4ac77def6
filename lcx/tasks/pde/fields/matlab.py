"""The fields of a MATLAB file, with the shapes that MATLAB shows.

A file of version 7.3 is HDF5, and is read in parts. SciPy reads an older one an array at a time, into the cache.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from scipy.io import matlab

from lcx.core.errors import UserError
from lcx.data.cache import cached_file, stamp
from lcx.data.damage import explaining_damage, require_proportionate
from lcx.tasks.pde.fields.arrays import NpyFile
from lcx.tasks.pde.fields.choice import FREE_BYTES, plain_contents
from lcx.tasks.pde.fields.contents import Contents, Found, Request
from lcx.tasks.pde.fields.hdf5 import open_hdf5, require_written

NUMERIC = {"double", "single", "logical", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))}
REMEDY = "Save plain arrays with MATLAB's save, or with scipy.io.savemat."

Shapes = Mapping[str, Sequence[int] | None]
Opened = tuple[Shapes, Callable[[str], Found]]


@dataclass(frozen=True)
class ColumnMajor:
    """An array that MATLAB wrote into HDF5, which shows its axes in reverse."""

    stored: h5py.Dataset

    @property
    def shape(self) -> tuple[int, ...]:
        return self.stored.shape[::-1]

    @property
    def dtype(self) -> np.dtype:
        return self.stored.dtype

    def __getitem__(self, index: Any) -> np.ndarray:
        return self.stored[index[::-1]].T


def read_matlab(path: Path, request: Request) -> Contents:
    with explaining_damage(path, REMEDY):
        shapes, open_array = _open_hdf5(path) if h5py.is_hdf5(path) else _open_older(path)

    def axes_of(name: str, shape: Sequence[int]) -> str:
        if len(shape) != 2 or request.stated or request.for_prediction:
            return request.axes_of(name, shape)
        # A matrix has time along its columns as often as along its rows.
        times = math.prod(shapes.get("t") or shapes.get("time") or [0])
        if list(shape).count(times) != 1:
            raise UserError(
                f"The axes of {name}, of shape {list(shape)}, are unclear. Add data.axes=tx or data.axes=xt."
            )
        return "tx" if shape[0] == times else "xt"

    # MATLAB has no array of fewer than two axes, so a vector must not compete with a matrix for being the field.
    ranked = {name: shape if shape is None else _without_padding(shape) for name, shape in shapes.items()}

    def as_vector(name: str) -> Found:
        array = open_array(name).array
        if array.shape == (shape := tuple(ranked[name] or ())):
            return Found(array)
        with explaining_damage(path, REMEDY):
            return Found(array[:, :].reshape(shape))

    return plain_contents(path, ranked, as_vector, replace(request, axes_of=axes_of))


def _without_padding(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(size for size in shape if size != 1 or len(shape) > 2)


def _open_hdf5(path: Path) -> Opened:
    file = open_hdf5(path)

    def shape_of(item: h5py.HLObject) -> tuple[int, ...] | None:
        kind = item.attrs.get("MATLAB_class", b"double")
        is_numeric = (kind.decode() if isinstance(kind, bytes) else kind) in NUMERIC
        return item.shape[::-1] if isinstance(item, h5py.Dataset) and is_numeric else None

    def open_array(name: str) -> Found:
        require_written(path, [file[name]])
        return Found(ColumnMajor(file[name]))

    return {name: shape_of(item) for name, item in file.items() if not name.startswith("#")}, open_array


def _open_older(path: Path) -> Opened:
    listed = _by_scipy(path, lambda: matlab.whosmat(str(path), appendmat=False))
    shapes = {name: shape if kind in NUMERIC else None for name, shape, kind in listed}

    def unpack(name: str, draft: Path) -> None:
        values = _by_scipy(path, lambda: matlab.loadmat(str(path), appendmat=False, variable_names=[name])[name])
        with draft.open("wb") as file:  # row by row, since a frame of a column-major array lies all over its file
            header = {"descr": values.dtype.str, "fortran_order": False, "shape": values.shape}
            np.lib.format.write_array_header_1_0(file, header)
            for row in values:
                file.write(row.tobytes())

    def open_array(name: str) -> Found:
        size = 4 * math.prod(shapes[name] or ())
        require_proportionate(path, size, path.stat().st_size, FREE_BYTES, "Save it with -v6.")
        cached = cached_file("fields", [stamp(path), name], ".npy", lambda draft: unpack(name, draft))
        return Found(NpyFile(cached, f"{name} in {path}"))

    return shapes, open_array


def _by_scipy(path: Path, read: Callable[[], Any]) -> Any:
    with explaining_damage(path, REMEDY):
        try:
            return read()
        except (matlab.MatReadError, TypeError, IndexError) as error:  # what SciPy makes of a damaged header
            raise ValueError(error) from error
