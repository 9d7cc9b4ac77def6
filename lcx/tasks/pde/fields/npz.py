"""The fields of an .npz archive. It cannot be read in parts, so they are unpacked into the cache, once."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from zipfile import ZipFile, ZipInfo

import numpy as np

from lcx.data.cache import cached_file, stamp
from lcx.data.damage import explaining_damage, require_proportionate
from lcx.tasks.pde.fields import contents
from lcx.tasks.pde.fields.arrays import Field, NpyFile
from lcx.tasks.pde.fields.choice import FREE_BYTES, AxesOf, choose
from lcx.tasks.pde.fields.contents import Contents


def read_npz(path: Path, names: Sequence[str] | None, axes_of: AxesOf) -> Contents:
    with explaining_damage(path, "Save it with numpy.savez."), ZipFile(path) as archive:
        arrays = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        members = {member.filename.removesuffix(".npy"): member for member in arrays}
        headers = {name: _header(archive, member) for name, member in members.items()}
        shapes = {name: shape for name, (shape, dtype) in headers.items() if not dtype.hasobject}
        chosen = choose(path, shapes, names)
        axes = {name: axes_of(f"{name} in {path}", shapes[name]) for name in chosen}
        unpacked = sum(members[name].file_size for name in chosen)
        stored = sum(members[name].compress_size for name in chosen)
        require_proportionate(path, unpacked, stored, FREE_BYTES, "If it is that nearly constant, use numpy.savez.")
        files = {name: NpyFile(_unpacked(path, archive, members[name]), f"{name} in {path}") for name in chosen}

    def reason(name: str) -> str:
        if name not in shapes:
            return contents.PICKLED
        if contents.COORDINATE_NAME.fullmatch(name):
            return contents.COORDINATES
        is_like_a_field = len(shapes[name]) >= min(map(len, axes.values()))
        return contents.NOT_LISTED if is_like_a_field else contents.NOT_A_FIELD

    fields = [Field(name, files[name], axes[name]) for name in chosen]
    return Contents([fields], left_out={name: reason(name) for name in members if name not in chosen})


def _header(archive: ZipFile, member: ZipInfo) -> tuple[tuple[int, ...], np.dtype]:
    with archive.open(member) as packed:
        is_first_version = np.lib.format.read_magic(packed) == (1, 0)
        read = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
        shape, _, dtype = read(packed)
    return shape, dtype


def _unpacked(path: Path, archive: ZipFile, member: ZipInfo) -> Path:
    def unpack(draft: Path) -> None:
        with archive.open(member) as packed, draft.open("wb") as file:
            shutil.copyfileobj(packed, file)

    return cached_file("fields", [stamp(path), member.filename], ".npy", unpack)
