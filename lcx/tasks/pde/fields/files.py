"""Opens a file of fields by its ending."""

from collections.abc import Sequence
from pathlib import Path

from lcx.core.errors import UserError
from lcx.tasks.pde.fields.arrays import Field, NpyFile
from lcx.tasks.pde.fields.choice import AxesOf
from lcx.tasks.pde.fields.contents import Contents
from lcx.tasks.pde.fields.hdf5 import read_hdf5
from lcx.tasks.pde.fields.npz import read_npz

SUFFIXES = (".npy", ".npz", ".h5", ".hdf5", ".hdf")


def read_file(path: Path, names: Sequence[str] | None, axes_of: AxesOf, stated: str | None) -> Contents:
    """`axes_of` is asked only about an array whose file does not say. `stated` axes overrule a look of PDEBench."""
    if (suffix := path.suffix.lower()) not in SUFFIXES:
        raise UserError(f"{path} must end in one of {', '.join(SUFFIXES)}.")
    if suffix == ".npy":
        array = NpyFile(path, path)
        return Contents([[Field("field", array, axes_of(str(path), array.shape))]])
    if suffix == ".npz":
        return read_npz(path, names, axes_of)
    return read_hdf5(path, names, axes_of, stated)
