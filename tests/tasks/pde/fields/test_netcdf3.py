"""A NetCDF-3 file is refused if it has lost as much as one byte of its values."""

from pathlib import Path

import netCDF4
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from lcx.core.errors import UserError
from lcx.tasks.pde.fields.netcdf3 import needed_bytes
from tests.tasks.pde.fields.test_reading import PLANE, labelled, netcdf, read

TYPES = {
    "NETCDF3_CLASSIC": ["i1", "i2", "i4", "f4", "f8"],
    "NETCDF3_64BIT_OFFSET": ["i1", "i2", "i4", "f4", "f8"],
    "NETCDF3_64BIT_DATA": ["u1", "u2", "u4", "i8", "u8", "f4"],
}
DIMENSIONS = [(), ("x",), ("x", "y"), ("time",), ("time", "x"), ("time", "x", "y")]


def values_by_the_library(content):
    Path("cut.nc").write_bytes(content)
    with netCDF4.Dataset("cut.nc") as file:
        file.set_auto_maskandscale(False)
        return [variable[...].tobytes() for variable in file.variables.values()]


@settings(max_examples=60, derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data(), st.sampled_from(list(TYPES)), st.integers(0, 3), st.integers(1, 5))
def test_the_needed_bytes_are_the_fewest_from_which_the_library_reads_every_value(data, form, records, width):
    types = st.sampled_from(TYPES[form])
    variables = data.draw(st.lists(st.tuples(types, st.sampled_from(DIMENSIONS)), max_size=4))
    sizes = {"time": records, "x": width, "y": 3}
    with netCDF4.Dataset("whole.nc", "w", format=form) as file:
        file.history = "é" * data.draw(st.sampled_from([1, 2, 5000]))
        for name, size in sizes.items():
            file.createDimension(name, None if name == "time" else size)
        for index, (dtype, dimensions) in enumerate([("i1", ("x",)), *variables]):
            variable = file.createVariable("u" * (index + 1), dtype, dimensions)
            variable.levels = np.ones(width, data.draw(types))
            shape = [sizes[name] for name in dimensions]
            no_zero_bytes = b"\x11" * (int(np.prod(shape)) * np.dtype(dtype).itemsize)
            variable[...] = np.frombuffer(no_zero_bytes, dtype).reshape(shape)
        del file.history  # the library leaves the room that it took between the header and the values

    whole = Path("whole.nc").read_bytes()
    needed = needed_bytes(Path("whole.nc"))
    assert needed <= len(whole)
    assert values_by_the_library(whole[:needed]) == values_by_the_library(whole)
    assert values_by_the_library(whole[: needed - 1]) != values_by_the_library(whole)


@pytest.mark.parametrize("form", list(TYPES))
@pytest.mark.parametrize("kept", [-1, -100, 100, 40])
def test_a_truncated_file_is_refused(form, kept):
    path = Path(netcdf(labelled(PLANE), format=form, engine="netcdf4"))
    assert np.array_equal(read(path)[1], PLANE)
    cut = Path("cut.nc")
    cut.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(UserError, match="cut short"):
        read(cut)
