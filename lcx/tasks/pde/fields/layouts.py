"""The HDF5 layouts of The Well (Ohana et al., 2024) and of PDEBench (Takamoto et al., 2022)."""

from pathlib import Path

import h5py
import numpy as np

from lcx.core.errors import UserError
from lcx.core.files import naturally
from lcx.tasks.pde.fields.arrays import Field
from lcx.tasks.pde.fields.axes import MOST_CHANNELS
from lcx.tasks.pde.fields.packing import Packing

THREE_DIMENSIONS = "{} has three dimensions. lcx emulates fields in one or two."
# PDEBench's training files hold many trajectories, and its test files one. Where the coordinates fit two readings
# equally well, the first is taken.
PDEBENCH_AXES = ("btx", "btxy", "btxyz", "tx", "txy", "txyz")


def field_of(name: str, array: h5py.Dataset, axes: str) -> Field:
    return Field(name, array, axes, Packing.of(array))


def datasets(file: h5py.Group) -> dict[str, h5py.Dataset]:
    found = {}
    file.visititems(
        lambda name, item: found.update({name: item}) if isinstance(item, h5py.Dataset) and item.shape else None
    )
    return found


def is_a_rollout(file: h5py.File) -> bool:
    """Whether the file is one that `lcx predict` wrote."""
    return "rollout" in file and str(file["rollout"].attrs.get("axes")) in ("btcx", "btcxy")


def is_the_well(file: h5py.File) -> bool:
    return "t0_fields" in file or "t1_fields" in file


def the_well(file: h5py.File) -> list[Field]:
    """The fields that vary in time and along every axis: scalars, then vectors, then tensors."""
    if (dimensions := int(file.attrs.get("n_spatial_dims", 2))) > 2:
        raise UserError(THREE_DIMENSIONS.format(file.filename))
    fields = []
    for order in range(3):
        for name, array in file.get(f"t{order}_fields", {}).items():
            if well_is_constant(array):
                continue
            axes = "b" * bool(array.attrs.get("sample_varying", True)) + "t" + "xy"[:dimensions]
            if not order <= 2 * (components := array.ndim - len(axes)) <= 2 * order:
                raise UserError(
                    f"{array.name} in {file.filename} has shape {list(array.shape)}, against The Well's layout."
                )
            fields.append(field_of(name, array, axes + "c" * components))
    return fields


def well_is_constant(array: h5py.Dataset) -> bool:
    return not array.attrs.get("time_varying", True) or not np.all(array.attrs.get("dim_varying", True))


def well_is_periodic(file: h5py.File) -> bool | None:
    """Whether every boundary is periodic. As in The Well's own reader, an axis with no boundary is open."""
    boundaries = [group.attrs for group in file.get("boundary_conditions", {}).values()]
    if not boundaries:
        return None
    if not all("periodic" in str(boundary.get("bc_type")).lower() for boundary in boundaries):
        return False
    if not all("associated_dims" in boundary for boundary in boundaries):
        return None
    periodic_axes = {axis for boundary in boundaries for axis in np.ravel(boundary["associated_dims"])}
    return len(periodic_axes) >= int(file.attrs.get("n_spatial_dims", 2))


def numbered_groups(file: h5py.File) -> list[h5py.Group]:
    """A group for each trajectory, such as 0023 or run_7. Empty unless there are such groups."""
    names = sorted((name for name in file if name[-1].isdecimal()), key=naturally)
    groups = [file[name] for name in names]
    is_series = len({name.rstrip("0123456789") for name in names}) == 1
    return groups if is_series and all(isinstance(group, h5py.Group) for group in groups) else []


def pdebench_samples(groups: list[h5py.Group]) -> list[Field]:
    """Empty unless the groups are PDEBench's, whose last axis holds a few channels."""
    arrays = [group.get("data") for group in groups]
    if all(isinstance(array, h5py.Dataset) and array.ndim > 2 and array.shape[-1] <= MOST_CHANNELS for array in arrays):
        return [_with_channels("data", array, "t") for array in arrays]
    return []


def pdebench_fields(file: h5py.File, stated: str | None) -> list[Field]:
    """Empty unless the file is in one of PDEBench's other forms. `stated` axes overrule the layout's."""
    fewest_axes = 2 if "t-coordinate" in file and "y-coordinate" not in file else 3
    arrays = {name: item for name, item in file.items() if isinstance(item, h5py.Dataset) and item.ndim >= fewest_axes}
    is_flow = {"velocity", "particles"} <= arrays.keys() and "x-coordinate" not in file
    if is_flow:  # incompressible, with a force that is constant
        arrays = {name: arrays[name] for name in ("velocity", "particles")}
    elif "x-coordinate" not in file and arrays.keys() != {"tensor"}:
        return []
    fields = []
    for name, array in arrays.items():
        if stated and len(stated) == array.ndim:
            fields.append(field_of(name, array, stated))
        elif is_flow:
            fields.append(_with_channels(name, array, "bt"))
        else:
            fields.append(field_of(name, array, _axes_by_coordinates(array)))
    return fields


def pdebench_is_periodic(path: Path) -> bool | None:
    """The files of compressible flow name their boundary: periodic, or trans for outflow."""
    words = path.stem.split("_")
    if "CFD" not in words:
        return None
    return False if "trans" in words else True if "periodic" in words else None


def _axes_by_coordinates(array: h5py.Dataset) -> str:
    """The reading of an array that the lengths of its file's coordinates fit best."""
    coordinates = {axis: array.file.get(f"{axis}-coordinate") for axis in "txyz"}
    lengths = {axis: each.size for axis, each in coordinates.items() if isinstance(each, h5py.Dataset) and each.shape}
    named_space = {axis for axis in "xyz" if lengths.get(axis, 0) > 1}

    def fit(axes: str) -> tuple[int, bool]:
        # The times run one past the last frame, and a grid's coordinates may be its cells' edges.
        agreeing = sum(lengths.get(axis, -1) - size in (0, 1) for axis, size in zip(axes, array.shape, strict=True))
        return agreeing, set(axes) & set("xyz") == named_space

    readings = [axes for axes in PDEBENCH_AXES if len(axes) == array.ndim]
    if array.ndim == 4 and array.shape[0] == 1 and "y" not in named_space and "t" in lengths:
        readings.append("cbtx")  # older generators of 1D data left an axis for their one device
    axes = max(readings, key=fit, default="z")
    if "z" in axes:
        raise UserError(THREE_DIMENSIONS.format(f"{array.name} in {array.file.filename}"))
    return axes


def _with_channels(name: str, array: h5py.Dataset, leading: str) -> Field:
    dimensions = array.ndim - len(leading) - 1
    if dimensions > 2:
        raise UserError(THREE_DIMENSIONS.format(f"{array.name} in {array.file.filename}"))
    if dimensions < 1:
        raise UserError(
            f"{array.name} in {array.file.filename} has shape {list(array.shape)}, against PDEBench's layout."
        )
    return field_of(name, array, leading + "xy"[:dimensions] + "c")
