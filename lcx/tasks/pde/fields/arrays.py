"""An array on disk, read as frames of channels."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from lcx.core.errors import UserError
from lcx.data.damage import explaining_damage
from lcx.tasks.pde.fields.axes import ORDER, SPACE
from lcx.tasks.pde.fields.packing import Packing


class Stored(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...

    def __getitem__(self, index: Any) -> np.ndarray: ...


class NpyFile:
    """An array on disk. It is mapped anew for each read, so that the pages read do not pile up in the process."""

    def __init__(self, path: Path, shown: str | Path) -> None:
        with explaining_damage(shown, "Save an array of numbers with numpy.save."), np.errstate(over="ignore"):
            whole = np.lib.format.open_memmap(path, "r")
        self.path = path
        self.shape = whole.shape
        self.dtype = whole.dtype
        self.offset = whole.offset
        self.is_fortran = np.isfortran(whole)

    def __getitem__(self, index: Any) -> np.ndarray:
        whole = np.memmap(self.path, self.dtype, "r", self.offset, self.shape, "F" if self.is_fortran else "C")
        return np.array(whole[index])


@dataclass(frozen=True)
class Field:
    """One or more channels. An array with no `b` axis is the same for each trajectory beside it."""

    name: str
    array: Stored
    axes: str
    packing: Packing | None = None

    def __post_init__(self) -> None:
        if self.array.dtype.kind not in "fiub":
            raise UserError(f"{self.name} holds {self.array.dtype}. Save real numbers, with each part as a channel.")

    def size(self, axis: str) -> int:
        """A tensor has several `c` axes."""
        return math.prod(size for letter, size in zip(self.axes, self.array.shape, strict=True) if letter == axis)

    @property
    def grid(self) -> tuple[int, ...]:
        return tuple(self.size(axis) for axis in SPACE if axis in self.axes)

    @property
    def channels(self) -> list[str]:
        return [self.name] if (count := self.size("c")) == 1 else [f"{self.name}_{index}" for index in range(count)]

    def read(self, trajectory: int, frames: slice) -> np.ndarray:
        """Some frames of one trajectory, [frames, channels, *grid]."""
        index = {"b": trajectory if self.size("b") > 1 else 0, "t": frames}
        part = np.asarray(self.array[tuple(index.get(axis, slice(None)) for axis in self.axes)])
        if self.packing:
            part = self.packing.unpack(part)
        left = self.axes.replace("b", "")  # a state with no t becomes one frame below
        ordered = part.transpose(sorted(range(len(left)), key=lambda index: ORDER.index(left[index])))
        with np.errstate(over="ignore"):  # what float32 cannot hold becomes infinite, and is reported as that
            return ordered.reshape(-1, self.size("c"), *self.grid).astype(np.float32, copy=False)

    def spread(self, trajectory: int, frames: slice, grid: tuple[int, ...]) -> np.ndarray:
        """The same, repeated along the axes of `grid` that the array lacks."""
        part = self.read(trajectory, frames)
        part = part.reshape(*part.shape[:2], *map(self.size, SPACE[: len(grid)]))
        return np.broadcast_to(part, (*part.shape[:2], *grid))
