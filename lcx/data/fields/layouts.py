"""The HDF5 layouts of The Well (Ohana et al., 2024) and of PDEBench (Takamoto et al., 2022)."""

import logging

import h5py

from lcx.core.errors import UserError
from lcx.core.files import naturally
from lcx.data.fields.arrays import Field
from lcx.data.fields.axes import MOST_CHANNELS

log = logging.getLogger(__name__)

THREE_DIMENSIONS = "{} has three dimensions. lcx emulates fields in one or two."


def datasets(file: h5py.Group) -> dict[str, h5py.Dataset]:
    found = {}
    file.visititems(
        lambda name, item: found.update({name: item}) if isinstance(item, h5py.Dataset) and item.shape else None
    )
    return found


def is_a_rollout(file: h5py.File) -> bool:
    """As `lcx predict` writes it."""
    return "rollout" in file and str(file["rollout"].attrs.get("axes")) in ("btcx", "btcxy")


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
        return [_field("data", array, "t", channels=True) for array in arrays]
    return []


def pdebench_fields(file: h5py.File) -> list[Field]:
    """Empty unless the file is in one of PDEBench's other forms."""
    arrays = {name: item for name, item in file.items() if isinstance(item, h5py.Dataset) and item.ndim > 2}
    if "x-coordinate" in file or arrays.keys() == {"tensor"}:
        return [_field(name, array, "bt", channels=False) for name, array in arrays.items()]
    if {"velocity", "particles"} <= arrays.keys():  # incompressible flow, whose force is constant
        return [_field(name, arrays[name], "bt", channels=True) for name in ("velocity", "particles")]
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
