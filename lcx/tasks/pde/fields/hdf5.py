"""The fields of an HDF5 file, which may have been written as NetCDF-4."""

import errno
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from lcx.core.errors import UserError
from lcx.core.files import naturally
from lcx.data.damage import explaining_damage, require_proportionate
from lcx.tasks.pde.fields import contents, pdebench
from lcx.tasks.pde.fields.arrays import Field
from lcx.tasks.pde.fields.choice import FREE_BYTES, choose, require_names
from lcx.tasks.pde.fields.contents import Bundle, Contents, Found, Request
from lcx.tasks.pde.fields.packing import Packing
from lcx.tasks.pde.fields.the_well import Well

ROLLOUT_AXES = ("btcx", "btcxy", "btcxyz")  # of a file that `lcx predict` wrote


@dataclass(frozen=True)
class Row:
    """One entry along the first axis of an array."""

    whole: h5py.Dataset
    number: int

    @property
    def shape(self) -> tuple[int, ...]:
        return self.whole.shape[1:]

    @property
    def dtype(self) -> np.dtype:
        return self.whole.dtype

    def __getitem__(self, index: Any) -> np.ndarray:
        return self.whole[self.number, *index]


def read_hdf5(path: Path, request: Request) -> Contents:
    with explaining_damage(path):
        file = open_hdf5(path)
        found = _by_layout(path, file, request)
        arrays: list[h5py.Dataset] = [field.array for bundle in found.bundles for field in bundle.fields]
        require_written(path, arrays)
        return replace(found, left_out=_left_out(file, arrays, is_listed=bool(request.fields)))


def open_hdf5(path: Path) -> h5py.File:
    """Opens with no lock, which a network file system may refuse, and no chunk cache, which each dataset would fill."""
    try:
        path.open("rb").close()  # the driver below keeps the system's errors to itself
        # Handles of one file through one driver must agree on locking, and the user's own has the default driver.
        return h5py.File(path, "r", driver="stdio", locking=False, rdcc_nbytes=0)
    except OSError as error:
        if error.errno == errno.EMFILE:
            raise UserError(f"There are more HDF5 files than may be open, at {path}. Raise `ulimit -n`.") from error
        cause = error.strerror or "it is truncated, damaged, or still being written"
        raise UserError(f"Cannot read {path} as HDF5: {cause}.") from error


def require_written(path: Path, arrays: list[h5py.Dataset]) -> None:
    """HDF5 stores nothing of what was never written, so a small file can declare any shape."""
    stored = [_stored_bytes(path, array) for array in arrays]
    for array, size in zip(arrays, stored, strict=True):
        if array.size and not size:
            raise UserError(f"{array.name} in {path} has shape {list(array.shape)}, but no value of it is stored.")
    remedy = "Most of it was never written, or is one value. Save the part that holds data."
    require_proportionate(path, sum(array.nbytes for array in arrays), sum(stored), FREE_BYTES, remedy)


def _by_layout(path: Path, file: h5py.File, request: Request) -> Contents:
    def named(fields: list[Field]) -> list[Field]:
        by_name = {field.name: field for field in fields if field.name not in request.given_names}
        require_names(path, by_name, request.fields)
        return [by_name[name] for name in request.fields or by_name]

    def plain(group: h5py.Group) -> list[Field]:
        arrays = _datasets(group)
        chosen = choose(path, {name: array.shape for name, array in arrays.items()}, request)
        axes = {name: request.axes_of(f"{name} in {path}", arrays[name].shape) for name in chosen}
        return [Field(name, arrays[name], axes[name], Packing.of(arrays[name])) for name in chosen]

    if "rollout" in file and (axes := str(file["rollout"].attrs.get("axes"))) in ROLLOUT_AXES:
        return Contents([Bundle([Field("rollout", file["rollout"], axes)], partial(_find, file))], is_rollout=True)
    if Well.is_its_layout(file):
        well = Well(file)
        arrays = well.arrays()
        states = {name: found for name, found in arrays.items() if well.is_state(found)}
        fields = named([Field(name, found.array, str(found.axes), found.packing) for name, found in states.items()])
        bundle = Bundle(fields, lambda name: arrays.get(name) or _find(file, name), well.axis_names)
        return Contents([bundle], well.periodic(), declared=well.declared(arrays))
    if groups := _numbered_groups(file):
        samples = [] if request.stated else pdebench.samples(groups)
        by_group = [named([sample]) for sample in samples] or [plain(group) for group in groups]
        find = partial(_find_for_group, groups, by_group[0][0].grid)
        return Contents([Bundle(fields, partial(find, number)) for number, fields in enumerate(by_group)])
    if fields := pdebench.fields(file, request.stated):
        most_axes = max(len(field.axes) for field in fields)
        fields = named([field for field in fields if request.fields or len(field.axes) == most_axes])
        periodic = pdebench.periodic(path, len(fields[0].grid))
        return Contents([Bundle(fields, partial(_find, file))], periodic, declared=pdebench.declared(file))
    return Contents([Bundle(plain(file), partial(_find, file))])


def _find(group: h5py.Group, name: str) -> Found | None:
    """An array of a group, or else an attribute that holds numbers."""
    if isinstance(array := group.get(name), h5py.Dataset) and array.shape is not None:
        return Found(array, Packing.of(array), attributes=array.attrs)
    numbers = np.asarray(group.attrs.get(name))
    return Found(numbers) if numbers.dtype.kind in "fiub" else None


def _find_for_group(groups: list[h5py.Group], grid: Sequence[int], number: int, name: str) -> Found | None:
    """A group's own array, or the file's: one for all groups, or one with a row for each."""
    if own := _find(groups[number], name):
        return own
    shared = _find(groups[number].file, name)
    if shared is None or shared.array.shape[:1] != (len(groups),) or sorted(shared.array.shape) == sorted(grid):
        return shared
    return shared._replace(array=Row(shared.array, number))


def _datasets(group: h5py.Group) -> dict[str, h5py.Dataset]:
    found = {}
    group.visititems(
        lambda name, item: found.update({name: item}) if isinstance(item, h5py.Dataset) and item.shape else None
    )
    return found


def _numbered_groups(file: h5py.File) -> list[h5py.Group]:
    """A group for each trajectory, such as 0023 or run_7. Empty unless there are such groups."""
    names = sorted((name for name in file if name[-1].isdecimal()), key=naturally)
    groups = [file[name] for name in names]
    is_series = len({name.rstrip("0123456789") for name in names}) == 1
    return groups if is_series and all(isinstance(group, h5py.Group) for group in groups) else []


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
        elif array.ndim < fewest_axes or not array.attrs.get("time_varying", True):
            reasons[name] = contents.NOT_A_FIELD
        else:
            reasons[name] = contents.NOT_LISTED if is_listed else contents.NOT_IN_LAYOUT
    return reasons
