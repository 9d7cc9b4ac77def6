"""The fields of an HDF5 file, which may have been written as NetCDF-4."""

import errno
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import h5py

from lcx.core.errors import UserError
from lcx.data.damage import explaining_damage, require_proportionate
from lcx.tasks.pde.fields import contents, layouts
from lcx.tasks.pde.fields.arrays import Field
from lcx.tasks.pde.fields.choice import FREE_BYTES, AxesOf, choose, require_names
from lcx.tasks.pde.fields.contents import Contents


def read_hdf5(path: Path, names: Sequence[str] | None, axes_of: AxesOf, stated: str | None) -> Contents:
    with explaining_damage(path):
        file = _open(path)
        found = _by_layout(path, file, names, axes_of, stated)
        arrays: list[h5py.Dataset] = [field.array for fields in found.bundles for field in fields]
        _require_written(path, arrays)
        return replace(found, left_out=_left_out(file, arrays, is_listed=bool(names)))


def _open(path: Path) -> h5py.File:
    """Opens with no lock, which a network file system may refuse, and no chunk cache, which each dataset would fill."""
    try:
        return h5py.File(path, "r", locking=False, rdcc_nbytes=0)
    except OSError as error:
        if error.errno == errno.EMFILE:
            raise UserError(f"There are more HDF5 files than may be open, at {path}. Raise `ulimit -n`.") from error
        raise UserError(f"Cannot read {path} as HDF5: {error}") from error


def _by_layout(
    path: Path, file: h5py.File, names: Sequence[str] | None, axes_of: AxesOf, stated: str | None
) -> Contents:
    def named(fields: list[Field]) -> list[Field]:
        by_name = {field.name: field for field in fields}
        require_names(path, by_name, names)
        return [by_name[name] for name in names or by_name]

    def plain(group: h5py.Group) -> list[Field]:
        arrays = layouts.datasets(group)
        chosen = choose(path, {name: array.shape for name, array in arrays.items()}, names)
        axes = {name: axes_of(f"{name} in {path}", arrays[name].shape) for name in chosen}
        return [layouts.field_of(name, arrays[name], axes[name]) for name in chosen]

    if layouts.is_a_rollout(file):
        return Contents([[Field("rollout", file["rollout"], file["rollout"].attrs["axes"])]])
    if layouts.is_the_well(file):
        return Contents([named(layouts.the_well(file))], layouts.well_is_periodic(file))
    if groups := layouts.numbered_groups(file):
        if not stated and (samples := layouts.pdebench_samples(groups)):
            return Contents([named([sample]) for sample in samples])
        return Contents([plain(group) for group in groups])
    if fields := layouts.pdebench_fields(file, stated):
        most_axes = max(len(field.axes) for field in fields)
        candidates = [field for field in fields if names or len(field.axes) == most_axes]
        return Contents([named(candidates)], layouts.pdebench_is_periodic(path))
    return Contents([plain(file)])


def _require_written(path: Path, arrays: list[h5py.Dataset]) -> None:
    """HDF5 stores nothing of what was never written, so a small file can declare any shape."""
    stored = [_stored_bytes(path, array) for array in arrays]
    for array, size in zip(arrays, stored, strict=True):
        if array.size and not size:
            raise UserError(f"{array.name} in {path} has shape {list(array.shape)}, but no value of it is stored.")
    remedy = "Most of it was never written, or is one value. Save the part that holds data."
    require_proportionate(path, sum(array.nbytes for array in arrays), sum(stored), FREE_BYTES, remedy)


def _stored_bytes(path: Path, array: h5py.Dataset) -> int:
    if not array.is_virtual:
        return array.id.get_storage_size()
    names = {source.file_name for source in array.virtual_sources()}
    places = [path if name == "." else folder / name for name in names for folder in (path.parent, Path())]
    return sum(file.stat().st_size for file in {place.resolve() for place in places} if file.is_file())


def _left_out(file: h5py.File, read: list[h5py.Dataset], *, is_listed: bool) -> dict[str, str]:
    """The reason for each other array. One that many numbered groups hold is named once, as */NAME."""
    links: list[str] = []
    file.visit_links(links.append)
    used = {array.name.lstrip("/") for array in read}
    groups = {name.partition("/")[0] for name in used if "/" in name and name.partition("/")[0][-1].isdecimal()}
    first_of: dict[str, str] = {}
    for link in links:
        group, _, rest = link.partition("/")
        if link not in used and link not in groups:
            first_of.setdefault(f"*/{rest}" if group in groups else link, link)

    fewest_axes = min(array.ndim for array in read)
    reasons = {}
    for name, link in first_of.items():
        if not isinstance(array := file.get(link), h5py.Dataset):
            continue
        marks_an_edge = name.startswith("boundary_conditions/") and name.endswith("/mask") and array.ndim == 1
        if array.is_scale or marks_an_edge or contents.COORDINATE_NAME.fullmatch(name):
            reasons[name] = contents.COORDINATES
        elif "_fields/" in name and layouts.well_is_constant(array):
            reasons[name] = contents.CONSTANT
        elif array.ndim < fewest_axes:
            reasons[name] = contents.NOT_A_FIELD
        else:
            reasons[name] = contents.NOT_LISTED if is_listed else contents.NOT_IN_LAYOUT
    return reasons
