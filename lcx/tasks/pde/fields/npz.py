"""The fields of an .npz archive. It cannot be read in parts, so its arrays are unpacked into the cache, once."""

import shutil
from functools import cache
from pathlib import Path
from zipfile import ZipFile, ZipInfo

import numpy as np

from lcx.data.cache import cached_file, stamp
from lcx.data.damage import explaining_damage, require_proportionate
from lcx.tasks.pde.fields.arrays import NpyFile
from lcx.tasks.pde.fields.choice import FREE_BYTES, plain_contents
from lcx.tasks.pde.fields.contents import Contents, Found, Request

REMEDY = "Save it with numpy.savez."


def read_npz(path: Path, request: Request) -> Contents:
    with explaining_damage(path, REMEDY), ZipFile(path) as archive:
        arrays = [member for member in archive.infolist() if member.filename.endswith(".npy")]
        members = {member.filename.removesuffix(".npy"): member for member in arrays}
        shapes = {name: _shape(archive, member) for name, member in members.items()}
    opened: list[ZipInfo] = []

    @cache
    def open_array(name: str) -> Found:
        opened.append(members[name])
        unpacked = sum(member.file_size for member in opened)
        stored = sum(member.compress_size for member in opened)
        require_proportionate(path, unpacked, stored, FREE_BYTES, "If it is that nearly constant, use numpy.savez.")
        with explaining_damage(path, REMEDY):
            return Found(NpyFile(_unpacked(path, members[name]), f"{name} in {path}"))

    return plain_contents(path, shapes, open_array, request)


def _shape(archive: ZipFile, member: ZipInfo) -> tuple[int, ...] | None:
    """None for Python objects, which are unsafe to read."""
    with archive.open(member) as packed:
        is_first_version = np.lib.format.read_magic(packed) == (1, 0)
        read = np.lib.format.read_array_header_1_0 if is_first_version else np.lib.format.read_array_header_2_0
        shape, _, dtype = read(packed)
    return None if dtype.hasobject else shape


def _unpacked(path: Path, member: ZipInfo) -> Path:
    def unpack(draft: Path) -> None:
        with ZipFile(path) as archive, archive.open(member) as packed, draft.open("wb") as file:
            shutil.copyfileobj(packed, file)

    return cached_file("fields", [stamp(path), member.filename], ".npy", unpack)
