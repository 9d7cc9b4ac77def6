"""One pass over all values, which hashes the whole and each frame, and refuses any value that is not finite."""

import hashlib
import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from lcx.core.data import Progress
from lcx.data.cache import cached_file, stamp
from lcx.tasks.pde.fields.trajectories import Trajectories

CHUNK_VALUES = 2**23


class Checksums(NamedTuple):
    fingerprint: str
    """A hash of the values."""
    frame_hashes: list[np.ndarray]
    """For each trajectory, a uint64 for each frame. It is 0 for a frame that other trajectories may well share: the
    first, one that is the same everywhere, and one that equals the frame before or after it."""


def checksums_of(trajectories: Trajectories, progress: Progress) -> Checksums:
    """The result is cached until a file changes."""
    members = trajectories.members
    files = dict.fromkeys(member.file for member in members)
    reading = [(field.name, field.axes, repr(field.packing)) for field in members[0].fields]

    def make(draft: Path) -> None:
        digest = hashlib.sha256(repr((len(trajectories.channels), trajectories.grid)).encode())
        hashes = []
        for index, member in enumerate(members):
            progress("checking data", index, len(members))
            digest.update(f"{member.frames} frames".encode())
            own = []
            for chunk in _checked_chunks(trajectories, index):
                digest.update(chunk.data)
                own.append(_hashes(chunk))
            hashes.append(_distinctive(np.concatenate(own)))
        with draft.open("wb") as file:
            np.savez(file, fingerprint=digest.hexdigest(), frame_hashes=np.concatenate(hashes))

    with np.load(cached_file("fields", ["survey", [*map(stamp, files)], reading], ".npz", make)) as saved:
        ends = np.cumsum([member.frames for member in members])
        return Checksums(str(saved["fingerprint"]), np.split(saved["frame_hashes"], ends[:-1]))


def _checked_chunks(trajectories: Trajectories, index: int) -> Iterator[np.ndarray]:
    member = trajectories.members[index]
    size = max(1, CHUNK_VALUES // (len(trajectories.channels) * math.prod(trajectories.grid)))
    for first in range(0, member.frames, size):
        chunk = np.ascontiguousarray(member.read(slice(first, first + size)))
        trajectories.require_finite(chunk, index, first)
        yield chunk


def _hashes(frames: np.ndarray) -> np.ndarray:
    hashes = np.frombuffer(b"".join(hashlib.sha256(frame).digest()[:8] for frame in frames), "<u8")
    cells = frames.reshape(*frames.shape[:2], -1)
    is_uniform = (cells.min(2) == cells.max(2)).all(1)
    return np.where(is_uniform, 0, hashes).astype("<u8")


def _distinctive(hashes: np.ndarray) -> np.ndarray:
    is_repeat = hashes[1:] == hashes[:-1]
    is_common = np.append(True, is_repeat) | np.append(is_repeat, False)
    return np.where(is_common, 0, hashes).astype("<u8")
