"""Rollouts as NetCDF: a variable for each channel, with the coordinates of the states that they start from."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from lcx.core.extras import library
from lcx.tasks.pde.fields.axes import SPACE
from lcx.tasks.pde.fields.coordinates import Coordinate, coordinate_of, descriptions
from lcx.tasks.pde.fields.netcdf import EXTRA, ROLLOUT_SOURCE, variable_name
from lcx.tasks.pde.fields.writing import Write
from lcx.tasks.pde.initial import InitialStates


@contextmanager
def netcdf_writer(path: Path, inputs: InitialStates, steps: int) -> Iterator[Write]:
    spec = inputs.spec
    first = inputs.trajectories.members[0]
    space = inputs.trajectories.axis_names or spec.axis_names or list(SPACE[: len(spec.grid)])
    sizes = {"trajectory": len(inputs), "time": steps, **dict(zip(space, spec.grid, strict=True))}
    with library("netCDF4", EXTRA).Dataset(path.resolve(), "w") as file:
        file.source = ROLLOUT_SOURCE
        for name, size in sizes.items():
            file.createDimension(name, size)
        for axis, name in zip(SPACE, space, strict=False):
            _add(file, name, (name,), _cells(inputs, axis))
        labels = _add_times(file, inputs, steps)

        variables = []
        for channel in spec.channels:
            name = variable_name(channel)
            is_taken = name in file.variables or name in sizes
            variable = file.createVariable(name + "_field" * is_taken, "f4", tuple(sizes), fill_value=False)
            source = first.bundle.find(channel)
            variable.setncatts((descriptions(source.attributes) if source else {}) | {"coordinates": labels})
            variables.append(variable)

        def write(index: int, step: int, frame: np.ndarray) -> None:
            for variable, values in zip(variables, frame, strict=True):
                variable[index, step] = values

        yield write


def _add(file: Any, name: str, dimensions: tuple[str, ...], coordinate: Coordinate) -> None:
    variable = file.createVariable(name, coordinate.values.dtype, dimensions)
    variable.setncatts(coordinate.attributes)
    variable[:] = coordinate.values


def _cells(inputs: InitialStates, axis: str) -> Coordinate:
    """The input's coordinate, cropped and averaged as its fields are, or else the cells' numbers."""
    spec = inputs.spec
    size = spec.grid[SPACE.index(axis)]
    if (found := coordinate_of(inputs.trajectories.members[0], axis)) is None:
        return Coordinate(np.arange(size), {"long_name": "number of the cell"})
    block = 1 if list(inputs.trajectories.grid) == spec.grid else spec.coarsen
    return found._replace(values=found.values[: size * block].reshape(size, block).mean(1))


def _add_times(file: Any, inputs: InitialStates, steps: int) -> str:
    """Adds `step`, and `time` if the trajectories share it or else `valid_time`. Returns the auxiliary ones' names."""
    leads = np.arange(1, steps + 1)
    _add(file, "step", ("time",), Coordinate(leads, {"long_name": "steps of the model after the given state"}))
    rows = [row for index in range(len(inputs)) if (row := _times(inputs, index, leads))]
    if len(rows) < len(inputs) or any(row.attributes != rows[0].attributes for row in rows):
        return "step"
    times = np.stack([row.values for row in rows])
    if (times == times[0]).all():
        _add(file, "time", ("time",), rows[0])
        return "step"
    _add(file, "valid_time", ("trajectory", "time"), rows[0]._replace(values=times))
    return "step valid_time"


def _times(inputs: InitialStates, index: int, leads: np.ndarray) -> Coordinate | None:
    """The time of each step, if the input has a time, and it or the training data a spacing."""
    spec = inputs.spec
    member = inputs.trajectories.members[index]
    if (found := coordinate_of(member, "t")) is None:
        return None
    size, unit = found.unit
    if found.step:
        step = found.step * inputs.stride
    elif spec.time_step and unit == spec.time_unit:
        step = spec.time_step / size * spec.frame_stride
    else:
        return None
    return found._replace(values=found.values[member.frames - 1] + leads * step)
