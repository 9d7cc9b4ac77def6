"""One pass over all values, which hashes the whole and each frame, and refuses those that a model cannot take."""

import hashlib
import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lcx.core.data import Progress
from lcx.core.errors import UserError
from lcx.data.cache import cached_file, stamp
from lcx.data.damage import explaining_damage
from lcx.tasks.pde.fields.arrays import Field
from lcx.tasks.pde.fields.contents import ROLES, Role
from lcx.tasks.pde.fields.trajectories import FIRST, Trajectories, missing_cells

CHUNK_VALUES = 2**23


class Checksums(NamedTuple):
    fingerprint: str
    """A hash of the values, those of the static fields, the forcing and the parameters included."""
    frame_hashes: list[np.ndarray]
    """For each trajectory, a uint64 for each frame. It is 0 for a frame that other trajectories may well share: the
    first, one that is the same everywhere, and one that equals the frame before or after it."""
    has_missing: np.ndarray
    """For each trajectory, whether some cells of its fields are missing throughout."""
    has_gaps: np.ndarray
    """For each trajectory, whether an array that is given beside its fields has a value that is not finite."""


def checksums_of(trajectories: Trajectories, progress: Progress, *, allows_missing: bool = False) -> Checksums:
    """The result is cached until a file changes."""
    members = trajectories.members
    stamps = [_stamp(file) for file in dict.fromkeys(member.file for member in members)]
    read = [members[0].fields, *members[0].given.values()]
    reading = [[(field.name, field.axes, repr(field.packing)) for field in fields] for fields in read]

    def make(draft: Path) -> None:
        found = _survey(trajectories, progress, allows_missing=allows_missing)
        with draft.open("wb") as file:
            hashes = np.concatenate(found.frame_hashes)
            flags = [found.has_missing, found.has_gaps]
            np.savez(file, fingerprint=found.fingerprint, frame_hashes=hashes, flags=flags)

    with np.load(cached_file("fields", ["survey", stamps, reading, allows_missing], ".npz", make)) as saved:
        ends = np.cumsum([member.frames for member in members])
        hashes = np.split(saved["frame_hashes"], ends[:-1])
        return Checksums(str(saved["fingerprint"]), hashes, *saved["flags"])


def _stamp(path: Path) -> object:
    """A Zarr store changes when any of its files does."""
    if not path.is_dir():
        return stamp(path)
    return hashlib.sha256(repr(sorted(stamp(file) for file in path.rglob("*") if file.is_file())).encode()).hexdigest()


def _survey(trajectories: Trajectories, progress: Progress, *, allows_missing: bool) -> Checksums:
    members = trajectories.members
    digest = hashlib.sha256(repr((len(trajectories.channels), trajectories.grid)).encode())
    hashes = []
    has_missing = np.zeros(len(members), bool)
    has_gaps = np.zeros(len(members), bool)
    for index, member in enumerate(members):
        progress("checking data", index, len(members))
        digest.update(f"{member.frames} frames".encode())
        missing = missing_cells(member.read(FIRST)[0]) if allows_missing else None
        has_missing[index] = missing is not None and missing.any()
        own = []
        for frames in _slices(member.frames, len(trajectories.channels) * math.prod(trajectories.grid)):
            chunk = np.ascontiguousarray(member.read(frames))
            trajectories.require_finite(chunk, index, frames.start, missing)
            digest.update(_canonical(chunk).data)
            own.append(_hashes(chunk))
        hashes.append(_distinctive(np.concatenate(own)))
        for role in ROLES:
            for field in member.given[role]:
                digest.update(role.encode())
                for chunk in _given_chunks(trajectories, index, role, field):
                    digest.update(_canonical(chunk).data)
                    has_gaps[index] |= not np.isfinite(chunk).all()
    return Checksums(digest.hexdigest(), hashes, has_missing, has_gaps)


def _slices(frames: int, frame_values: int) -> Iterator[slice]:
    size = max(1, CHUNK_VALUES // frame_values)
    return (slice(first, min(first + size, frames)) for first in range(0, frames, size))


def _given_chunks(trajectories: Trajectories, index: int, role: Role, field: Field) -> Iterator[np.ndarray]:
    """The frames of forcing, or the one value of anything else. Cells that are not finite must be so throughout."""
    member = trajectories.members[index]
    with explaining_damage(member.file):
        first = field.read(member.number, FIRST)
        for frames in _slices(min(member.frames, field.size("t")), first.size):
            chunk = field.read(member.number, frames)
            if role == "forcing":
                if (np.isfinite(chunk) != np.isfinite(first)).any():
                    raise UserError(
                        f"The forcing {field.name} is missing or infinite in some frames of "
                        f"{trajectories.place_of(index)}. Fill in such values."
                    )
                yield chunk
            elif not np.array_equal(chunk, np.broadcast_to(first, chunk.shape), equal_nan=True):
                raise UserError(
                    f"{field.name} changes with time in {trajectories.place_of(index)}, so it is not static. List it "
                    "in data.forcing."
                )
    if role != "forcing":
        yield first


def _canonical(values: np.ndarray) -> np.ndarray:
    """NaN has many patterns of bits."""
    is_nan = np.isnan(values)
    return np.ascontiguousarray(np.where(is_nan, np.float32(np.nan), values) if is_nan.any() else values)


def _hashes(frames: np.ndarray) -> np.ndarray:
    """A missing cell counts as 0, so that a copy that was filled so is known too."""
    digests = (hashlib.sha256(np.where(np.isnan(frame), np.float32(0), frame).data).digest()[:8] for frame in frames)
    hashes = np.frombuffer(b"".join(digests), "<u8")
    cells = frames.reshape(*frames.shape[:2], -1)
    is_uniform = (np.fmin.reduce(cells, 2) == np.fmax.reduce(cells, 2)).all(1)
    return np.where(is_uniform, 0, hashes).astype("<u8")


def _distinctive(hashes: np.ndarray) -> np.ndarray:
    is_repeat = hashes[1:] == hashes[:-1]
    is_common = np.append(True, is_repeat) | np.append(is_repeat, False)
    return np.where(is_common, 0, hashes).astype("<u8")
