"""Finding the fields in a file."""

import errno
import shutil
import zipfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import h5py

from lcx.core.errors import UserError, suggest
from lcx.data.cache import cached_file, stamp
from lcx.data.damage import explaining_damage
from lcx.data.fields import layouts
from lcx.data.fields.arrays import Field, NpyFile, Stored

SUFFIXES = (".npy", ".npz", ".h5", ".hdf5", ".hdf")

AxesOf = Callable[[str, Sequence[int]], str]


@dataclass(frozen=True)
class Contents:
    bundles: list[list[Field]]
    """The fields of a bundle lie side by side as channels, and the bundles follow each other as trajectories."""
    periodic: bool | None = None


def read_file(path: Path, names: Sequence[str] | None, axes_of: AxesOf, stated: str | None) -> Contents:
    """`axes_of` is asked only about an array whose file does not say. `stated` axes overrule a look of PDEBench."""
    if (suffix := path.suffix.lower()) not in SUFFIXES:
        raise UserError(f"{path} must end in one of {', '.join(SUFFIXES)}.")
    if suffix == ".npy":
        array = NpyFile(path, path)
        return Contents([[Field("field", array, axes_of(str(path), array.shape))]])
    if suffix == ".npz":
        return Contents([_choose(path, _members(path, names), names, axes_of)])
    with explaining_damage(path):
        return _in_hdf5(path, names, axes_of, stated)


def _in_hdf5(path: Path, names: Sequence[str] | None, axes_of: AxesOf, stated: str | None) -> Contents:
    file = _open_hdf5(path)
    if layouts.is_a_rollout(file):
        return Contents([[Field("rollout", file["rollout"], file["rollout"].attrs["axes"])]])
    if layouts.is_the_well(file):
        return Contents([_named(path, layouts.the_well(file), names)], layouts.well_is_periodic(file))
    if groups := layouts.numbered_groups(file):
        if not stated and (samples := layouts.pdebench_samples(groups)):
            return Contents([_named(path, [sample], names) for sample in samples], periodic=False)
        return Contents([_choose(path, layouts.datasets(group), names, axes_of) for group in groups])
    if fields := layouts.pdebench_fields(file):
        typed = [replace(each, axes=stated) if stated and len(stated) == len(each.axes) else each for each in fields]
        return Contents([_named(path, typed, names)])
    return Contents([_choose(path, layouts.datasets(file), names, axes_of)])


def _open_hdf5(path: Path) -> h5py.File:
    """With no lock, which a network file system may refuse, and no cache of chunks, which each dataset would fill."""
    try:
        return h5py.File(path, "r", locking=False, rdcc_nbytes=0)
    except OSError as error:
        if error.errno == errno.EMFILE:
            raise UserError(f"There are more HDF5 files than may be open, at {path}. Raise `ulimit -n`.") from error
        raise UserError(f"Cannot read {path} as HDF5: {error}") from error


def _named(path: Path, fields: list[Field], names: Sequence[str] | None) -> list[Field]:
    by_name = {field.name: field for field in fields}
    _require_names(path, by_name, names)
    return [by_name[name] for name in names or by_name]


def _require_names(path: Path, known: Mapping[str, object], names: Sequence[str] | None) -> None:
    if not known:
        raise UserError(f"{path} holds no field that changes with time.")
    for name in names or ():
        if name not in known:
            raise UserError(f"{path} has no field {name}. {suggest(name, known)}")


def _choose(path: Path, arrays: Mapping[str, Stored], names: Sequence[str] | None, axes_of: AxesOf) -> list[Field]:
    """Unless told, the one array with the most axes. Those with fewer are coordinates and parameters."""
    _require_names(path, arrays, names)
    most = max(len(array.shape) for array in arrays.values())
    chosen = names or [name for name, array in arrays.items() if len(array.shape) == most]
    if not names and len(chosen) > 1:
        raise UserError(
            f"{path} has several arrays. List those that are channels, as in data.fields=[{','.join(chosen[:8])}]. "
            "If they are trajectories, stack them, or save a file for each."
        )
    return [Field(name, arrays[name], axes_of(f"{name} in {path}", arrays[name].shape)) for name in chosen]


def _members(path: Path, names: Sequence[str] | None) -> dict[str, Stored]:
    """An archive cannot be read in parts, so its arrays are unpacked into the cache, once."""

    def unpacked(archive: zipfile.ZipFile, member: str) -> Path:
        def unpack(draft: Path) -> None:
            with archive.open(member) as packed, draft.open("wb") as file:
                shutil.copyfileobj(packed, file)

        return cached_file("fields", [stamp(path), member], ".npy", unpack)

    with explaining_damage(path, "Save it with numpy.savez."), zipfile.ZipFile(path) as archive:
        members = {name.removesuffix(".npy"): name for name in archive.namelist() if name.endswith(".npy")}
        _require_names(path, members, names)
        wanted = names or [name for name, member in members.items() if not _is_pickled(archive, member)]
        return {name: NpyFile(unpacked(archive, members[name]), f"{name} in {path}") for name in wanted}


def _is_pickled(archive: zipfile.ZipFile, member: str) -> bool:
    """As a dict of settings beside the fields would be."""
    with archive.open(member) as packed:
        return b"'|O'" in packed.read(128)
