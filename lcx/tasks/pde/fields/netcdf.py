"""The fields of a NetCDF file or a Zarr store, through xarray.

Values are unpacked by `Packing`, as those of HDF5 are, since xarray heeds neither valid ranges nor default fills.
"""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from lcx.core.errors import UserError, first_line
from lcx.core.extras import library
from lcx.data.damage import explaining_damage, require_proportionate
from lcx.tasks.pde.fields import contents
from lcx.tasks.pde.fields.arrays import Field
from lcx.tasks.pde.fields.axes import SPACE, no_time_axis
from lcx.tasks.pde.fields.choice import FREE_BYTES, require_names
from lcx.tasks.pde.fields.contents import Bundle, Contents, Found, Request
from lcx.tasks.pde.fields.dimensions import kind_of, letters_by_dimension
from lcx.tasks.pde.fields.netcdf3 import needed_bytes
from lcx.tasks.pde.fields.packing import Packing
from lcx.tasks.pde.fields.zarr_store import check_store

EXTRA = "xarray"
ROLLOUT_SOURCE = "lcx predict"  # the attribute `source` of a file that it wrote
MOST_UNEVEN = 1.25  # the longest time step over the shortest; months come to 1.11
LAZILY = {"decode_cf": False, "cache": False, "create_default_indexes": False}


@dataclass(frozen=True)
class Variable:
    """An `xarray.Variable` that is still on disk."""

    lazy: Any

    @property
    def shape(self) -> tuple[int, ...]:
        return self.lazy.shape

    @property
    def dtype(self) -> np.dtype:
        return self.lazy.dtype

    def __getitem__(self, index: Any) -> np.ndarray:
        return self.lazy[index].to_numpy()


def read_netcdf(path: Path, request: Request) -> Contents:
    xarray = library("xarray", EXTRA)
    with explaining_damage(path, "Save it with xarray's to_netcdf."):
        file = library("netCDF4", EXTRA).Dataset(path.resolve(), keepweakref=True)
        dataset = xarray.open_dataset(xarray.backends.NetCDF4DataStore(file), **LAZILY)
        stored = path.stat().st_size
        if file.disk_format == "HDF5":
            for variable in file.variables.values():
                variable.set_var_chunk_cache(size=0)  # each variable of each file would fill its own
        elif (needed := needed_bytes(path)) > stored:
            raise ValueError(f"it has {stored:,} of its {needed:,} bytes")
        return _Dataset(path, dataset, has_default_fills=True).contents(request, stored)


def read_zarr(path: Path, request: Request) -> Contents:
    xarray = library("xarray", EXTRA)
    library("zarr", EXTRA)
    with explaining_damage(path, "Save it with xarray's to_zarr."):
        files = [file for file in path.rglob("*") if file.is_file()]
        check_store(path)
        dataset = xarray.open_dataset(path.resolve(), engine="zarr", consolidated=False, **LAZILY)
        stored = sum(file.stat().st_size for file in files)
        return _Dataset(path, dataset, has_default_fills=False).contents(request, stored)


def save_netcdf(given: Any, stem: Path) -> Path:
    """An `xarray.Dataset` or `DataArray` as a file, with its values as they are in memory."""
    library("netCDF4", EXTRA)
    if isinstance(given, library("xarray", EXTRA).DataArray):
        given = given.to_dataset(name=given.name or "field")
    try:
        given.drop_encoding().to_netcdf(path := stem.with_suffix(".nc"), engine="netcdf4")
    except (TypeError, ValueError, NotImplementedError) as error:
        raise UserError(f"The input cannot be saved as NetCDF: {first_line(error)}") from error
    return path


class _Dataset:
    def __init__(self, path: Path, dataset: Any, *, has_default_fills: bool) -> None:
        self.path = path
        self.dataset = dataset
        self.has_default_fills = has_default_fills
        names = sorted(map(str, dataset.variables))  # a Zarr store lists them in no fixed order
        self.variables = {name: dataset.variables[name] for name in names}
        self.kinds = {
            str(name): kind_of(str(name), self.variables[name].attrs if name in self.variables else {})
            for name in dataset.dims
        }

    def contents(self, request: Request, stored_bytes: int) -> Contents:
        is_rollout = str(self.dataset.attrs.get("source")) == ROLLOUT_SOURCE
        if is_rollout:
            request = replace(request, stated=None)
        chosen = self._chosen(request)
        remedy = "Most of it was never written, or is one value. Save the part that holds data."
        unpacked = sum(self.variables[name].nbytes for name in chosen)
        require_proportionate(self.path, unpacked, stored_bytes, FREE_BYTES, remedy)

        widest = max(chosen, key=lambda name: self.variables[name].ndim)
        letters = letters_by_dimension(f"{widest} in {self.path}", self.variables[widest].sizes, self.kinds, request)
        axis_names = {letter: name for name, letter in letters.items() if letter != "c"}
        if not request.for_prediction:
            self._require_even_time(widest, axis_names.get("t"))

        def find(name: str) -> Found | None:
            return self._found(name, letters) if name in self.variables else None

        fields = []
        for name in chosen:
            found = self._found(name, letters)
            fields.append(Field(name, found.array, str(found.axes), found.packing))
        left_out = {name: self._reason(name, letters) for name in self.variables if name not in chosen}
        return Contents([Bundle(fields, find, axis_names)], left_out=left_out, is_rollout=is_rollout)

    def _chosen(self, request: Request) -> list[str]:
        """Unless told, the variables that have no other role, and vary in time and over the most dimensions."""
        free = [name for name in self.variables if not self._is_coordinate(name) and name not in request.given_names]
        if request.fields and set(request.fields) <= set(free):
            return list(request.fields)
        learned = [variable_name(channel) for channel in request.learned_channels]
        if learned and set(learned) <= set(free):
            return learned
        require_names(self.path, free, request.fields)

        def rank(name: str) -> tuple[bool, bool, int]:
            sizes = self.variables[name].sizes
            kinds = [self.kinds[each] for each in sizes]
            long = [each for each, size in sizes.items() if self.kinds[each] in ("space", None) and size > 1]
            space = [each for each in long if self.kinds[each] == "space"]
            return bool(long), "t" in kinds, len(space or long)

        best = max(map(rank, free))
        return [name for name in free if rank(name) == best]

    def _found(self, name: str, letters: dict[str, str]) -> Found:
        """A dimension that the fields lack is the variable's own time, or else its channels."""
        variable = self.variables[name]
        own = {each: "t" if self.kinds[each] == "t" else "c" for each in variable.dims if each not in letters}
        if "t" in map(letters.get, variable.dims):
            own = dict.fromkeys(own, "c")
        axes = "".join((letters | own)[each] for each in variable.dims)
        for each in own:
            if self.kinds[each] == "space" and variable.sizes[each] > 1:
                raise UserError(
                    f"{name} in {self.path} lies on {each}, which the other fields lack. Interpolate it to their grid, "
                    "or leave it out with data.fields."
                )
        shown = f"{name} in {self.path}"
        packing = Packing.declared(shown, variable.dtype, variable.attrs, has_default_fill=self.has_default_fills)
        return Found(Variable(variable), packing, axes, variable.attrs)

    def _is_coordinate(self, name: str) -> bool:
        """By the CF conventions: it is named after a dimension, or in a variable's `coordinates` or `bounds`."""
        described = (self.dataset, *self.variables.values())
        lists = (str(each.attrs.get(key, "")) for each in described for key in ("coordinates", "bounds"))
        return name in self.kinds or any(name in names.split() for names in lists)

    def _reason(self, name: str, letters: dict[str, str]) -> str:
        variable = self.variables[name]
        if self._is_coordinate(name):
            return contents.COORDINATES
        if variable.dtype.kind not in "fiub":
            return contents.NOT_NUMBERS
        needed = {each for each, letter in letters.items() if letter in "t" + SPACE}
        return contents.NOT_LISTED if needed <= set(variable.dims) else contents.NOT_A_FIELD

    def _require_even_time(self, name: str, time: str | None) -> None:
        if time is None:
            dimensions = list(self.variables[name].dims)
            raise no_time_axis(f"{name} in {self.path} has the dimensions {dimensions}", may_be_misread=True)
        coordinate = self.variables.get(time)
        if coordinate is None or coordinate.ndim != 1 or coordinate.size < 2 or coordinate.dtype.kind not in "fiu":
            return
        steps = np.diff(coordinate.to_numpy().astype(np.float64))
        if not 0 < steps.max() <= MOST_UNEVEN * steps.min():
            raise UserError(
                f"The steps of {time} in {self.path} run from {steps.min():g} to {steps.max():g}, and a model takes "
                "equal steps forward. Sort and resample it with xarray, or save each even stretch as a file."
            )


def variable_name(channel: str) -> str:
    """NetCDF takes a slash for a group."""
    return channel.replace("/", "_")
