"""Opens a file of fields by its ending."""

from pathlib import Path

from lcx.core.errors import UserError
from lcx.core.files import naturally
from lcx.tasks.pde.fields.arrays import Field, NpyFile
from lcx.tasks.pde.fields.contents import Bundle, Contents, Request
from lcx.tasks.pde.fields.hdf5 import read_hdf5
from lcx.tasks.pde.fields.matlab import read_matlab
from lcx.tasks.pde.fields.netcdf import read_netcdf, read_zarr
from lcx.tasks.pde.fields.npz import read_npz
from lcx.tasks.pde.fields.zarr_store import is_zarr


def read_npy(path: Path, request: Request) -> Contents:
    array = NpyFile(path, path)
    return Contents([Bundle([Field("field", array, request.axes_of(str(path), array.shape))])])


READERS = {
    ".npy": read_npy,
    ".npz": read_npz,
    **dict.fromkeys((".h5", ".hdf5", ".hdf"), read_hdf5),
    **dict.fromkeys((".nc", ".nc4"), read_netcdf),
    ".zarr": read_zarr,
    ".mat": read_matlab,
}


def read_file(path: Path, request: Request) -> Contents:
    if (suffix := ".zarr" if is_zarr(path) else path.suffix.lower()) not in READERS:
        raise UserError(f"{path} must end in one of {', '.join(READERS)}.")
    return READERS[suffix](path, request)


def files_in(path: Path) -> list[Path]:
    """A Zarr store is a folder, and counts as one file."""
    if not path.exists():
        raise UserError(f"There is no such file or folder as {path}.")
    if not path.is_dir() or is_zarr(path):
        return [path]
    if not (files := [file for file in path.glob("[!.]*") if file.suffix.lower() in READERS]):
        raise UserError(f"{path} has no file that ends in one of {', '.join(READERS)}.")
    return sorted(files, key=lambda file: naturally(file.name))
