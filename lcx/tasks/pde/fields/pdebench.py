"""The HDF5 layouts of PDEBench (Takamoto et al., 2022)."""

from pathlib import Path

import h5py

from lcx.core.errors import UserError
from lcx.tasks.pde.fields.arrays import Field
from lcx.tasks.pde.fields.axes import MOST_CHANNELS, SPACE
from lcx.tasks.pde.fields.contents import Role
from lcx.tasks.pde.fields.packing import Packing

# Its training files hold many trajectories, and its test files one. Where the coordinates fit two readings equally
# well, the first is taken.
READINGS = ("btx", "btxy", "btxyz", "tx", "txy", "txyz")
PARAMETERS = ("beta", "Nu", "rho", "eta", "zeta", "M")  # the attributes that its Data_Merge.py writes


def samples(groups: list[h5py.Group]) -> list[Field]:
    """Empty unless the groups are PDEBench's, whose last axis holds a few channels."""
    arrays = [group.get("data") for group in groups]
    if all(isinstance(array, h5py.Dataset) and array.ndim > 2 and array.shape[-1] <= MOST_CHANNELS for array in arrays):
        return [_with_channels("data", array, "t") for array in arrays]
    return []


def fields(file: h5py.File, stated: str | None) -> list[Field]:
    """Empty unless the file is in one of PDEBench's other forms. `stated` axes overrule the layout's."""
    fewest_axes = 2 if "t-coordinate" in file and "y-coordinate" not in file else 3
    arrays = {name: item for name, item in file.items() if isinstance(item, h5py.Dataset) and item.ndim >= fewest_axes}
    if is_flow := _is_incompressible(file):
        arrays = {name: arrays[name] for name in ("velocity", "particles")}
    elif "x-coordinate" not in file and arrays.keys() != {"tensor"}:
        return []
    found = []
    for name, array in arrays.items():
        if stated and len(stated) == array.ndim:
            found.append(_field(name, array, stated))
        elif is_flow:
            found.append(_with_channels(name, array, "bt"))
        else:
            found.append(_field(name, array, _axes_by_coordinates(array)))
    return found


def declared(file: h5py.File) -> dict[Role, list[str]]:
    """The incompressible flow has a force that is constant in time."""
    static = ["force"] if _is_incompressible(file) and "force" in file else []
    return {"static": static, "parameters": [name for name in PARAMETERS if name in file.attrs]}


def periodic(path: Path, dimensions: int) -> tuple[bool, ...] | None:
    """The files of compressible flow name their boundary: periodic, or trans for outflow."""
    words = path.stem.split("_")
    if "CFD" not in words or not {"trans", "periodic"} & set(words):
        return None
    return ("trans" not in words,) * dimensions


def _is_incompressible(file: h5py.File) -> bool:
    arrays = [file.get(name) for name in ("velocity", "particles")]
    return "x-coordinate" not in file and all(isinstance(each, h5py.Dataset) and each.ndim > 2 for each in arrays)


def _axes_by_coordinates(array: h5py.Dataset) -> str:
    """The reading of an array that the lengths of its file's coordinates fit best."""
    coordinates = {axis: array.file.get(f"{axis}-coordinate") for axis in "txyz"}
    lengths = {axis: each.size for axis, each in coordinates.items() if isinstance(each, h5py.Dataset) and each.shape}
    named_space = {axis for axis in "xyz" if lengths.get(axis, 0) > 1}

    def fit(axes: str) -> tuple[int, bool]:
        # The times run one past the last frame, and a grid's coordinates may be its cells' edges.
        agreeing = sum(lengths.get(axis, -1) - size in (0, 1) for axis, size in zip(axes, array.shape, strict=True))
        return agreeing, set(axes) & set("xyz") == named_space

    readings = [axes for axes in READINGS if len(axes) == array.ndim]
    if array.ndim == 4 and array.shape[0] == 1 and "y" not in named_space and "t" in lengths:
        readings.append("cbtx")  # older generators of 1D data left an axis for their one device
    if not readings:
        raise _misfit(array)
    return max(readings, key=fit)


def _with_channels(name: str, array: h5py.Dataset, leading: str) -> Field:
    dimensions = array.ndim - len(leading) - 1
    if not 1 <= dimensions <= len(SPACE):
        raise _misfit(array)
    return _field(name, array, leading + SPACE[:dimensions] + "c")


def _misfit(array: h5py.Dataset) -> UserError:
    return UserError(f"{array.name} in {array.file.filename} has shape {list(array.shape)}, against PDEBench's layout.")


def _field(name: str, array: h5py.Dataset, axes: str) -> Field:
    return Field(name, array, axes, Packing.of(array))
