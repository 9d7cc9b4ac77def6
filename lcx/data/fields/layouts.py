"""The HDF5 layouts of The Well (Ohana et al., 2024) and of PDEBench (Takamoto et al., 2022)."""

import logging

import h5py

from lcx.core.errors import UserError
from lcx.data.fields.arrays import Field, Stored, require_axes

log = logging.getLogger(__name__)

THREE_DIMENSIONS = "{} has three dimensions. lcx emulates fields in one or two."


def datasets(file: h5py.File) -> dict[str, h5py.Dataset]:
    found = {}
    file.visititems(
        lambda name, item: found.update({name: item}) if isinstance(item, h5py.Dataset) and item.shape else None
    )
    return found


def stated_axes(array: Stored) -> str | None:
    """As `lcx predict` writes them."""
    axes = array.attrs.get("axes") if isinstance(array, h5py.Dataset) else None
    return (
        require_axes(axes, "its dataset", array.shape) if isinstance(axes, str) and set(axes) <= set("btcxy") else None
    )


def is_the_well(file: h5py.File) -> bool:
    return "t0_fields" in file or "t1_fields" in file


def the_well(file: h5py.File) -> list[Field]:
    """Scalars, then vectors, then tensors."""
    if (dimensions := int(file.attrs.get("n_spatial_dims", 2))) > 2:
        raise UserError(THREE_DIMENSIONS.format(file.filename))
    fields = []
    for order in range(3):
        for name, array in file.get(f"t{order}_fields", {}).items():
            if not array.attrs.get("time_varying", True) or not all(array.attrs.get("dim_varying", [True])):
                log.warning("Left out %s, which is constant in time or along an axis.", name)
                continue
            axes = "b" * bool(array.attrs.get("sample_varying", True)) + "t" + "xy"[:dimensions]
            if not order <= 2 * (components := array.ndim - len(axes)) <= 2 * order:
                raise UserError(
                    f"{array.name} in {file.filename} has shape {list(array.shape)}, against The Well's layout."
                )
            fields.append(Field(name, array, axes + "c" * components))
    return fields


def well_is_periodic(file: h5py.File) -> bool | None:
    kinds = [str(boundary.attrs.get("bc_type")).lower() for boundary in file.get("boundary_conditions", {}).values()]
    return all("periodic" in kind for kind in kinds) if kinds else None


def pdebench(file: h5py.File) -> list[list[Field]]:
    """Empty if the file is in none of its forms."""
    groups = [item for name, item in sorted(file.items(), key=lambda pair: pair[0].zfill(12)) if name.isdecimal()]
    if groups and all(isinstance(group, h5py.Group) and "data" in group for group in groups):
        return [[_field("data", group["data"], "t", channels=True)] for group in groups]
    arrays = {name: item for name, item in file.items() if isinstance(item, h5py.Dataset) and item.ndim > 2}
    if "x-coordinate" in file or arrays.keys() == {"tensor"}:
        return [[_field(name, array, "bt", channels=False) for name, array in arrays.items()]]
    if {"velocity", "particles"} <= arrays.keys():  # incompressible flow, whose force is constant
        return [[_field(name, arrays[name], "bt", channels=True) for name in ("velocity", "particles")]]
    return []


def _field(name: str, array: h5py.Dataset, leading: str, *, channels: bool) -> Field:
    dimensions = array.ndim - len(leading) - channels
    if dimensions > 2:
        raise UserError(THREE_DIMENSIONS.format(f"{array.name} in {array.file.filename}"))
    if dimensions < 1:
        raise UserError(
            f"{array.name} in {array.file.filename} has shape {list(array.shape)}, against PDEBench's layout."
        )
    return Field(name, array, leading + "xy"[:dimensions] + "c" * channels)
