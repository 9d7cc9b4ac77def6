"""NetCDF and Zarr: the dimensions' names decide the axes, and the values are those that xarray decodes."""

import json
from pathlib import Path

import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr

from lcx.core.errors import UserError
from tests.tasks.pde.fields.test_reading import LINE, PLANE, fingerprint, labelled, mat, netcdf, read, zarr


@pytest.mark.parametrize(
    ("sizes", "axes"),
    [
        ({"time": 4, "y": 5, "x": 6}, "txy"),
        ({"x": 9, "t": 9}, "xt"),
        ({"experiment": 9, "valid_time": 9, "i": 9, "j": 9}, "btxy"),
        ({"time": 9, "number": 9, "level": 3, "latitude": 9, "longitude": 9}, "tbcxy"),
        ({"time": 9, "depth": 1, "lat": 9, "lon": 9}, "tcxy"),
        ({"time": 9, "depth": 9, "lat": 9, "lon": 9}, "txyz"),
        ({"i": 9, "j": 9, "time": 9}, "xyt"),
    ],
)
def test_names_decide_the_axes(sizes, axes):
    array = xr.DataArray(np.ones(list(sizes.values())), dims=list(sizes), name="u")
    assert read(netcdf(array))[0].members[0].fields[0].axes == axes


def test_time_is_known_by_its_units_or_by_data_axes():
    dataset = labelled(PLANE).rename(time="record")
    with pytest.raises(UserError, match=r"has no time axis.*data.axes"):
        read(netcdf(dataset, "bare.nc"))
    assert np.array_equal(read("bare.nc", stated="btxy")[1], PLANE)
    months = pd.date_range("2001-01-01", periods=9, freq="MS")
    assert np.array_equal(read(netcdf(dataset.assign_coords(record=months)))[1], PLANE)


def test_coordinates_bounds_and_lesser_variables_are_not_channels():
    dataset = labelled(PLANE).assign(
        depth=(("lat", "lon"), PLANE[0, 0, 0]),
        mean=(("member", "time"), PLANE[:, :, 0, 0, 0]),
        time_bnds=(("time", "nv"), np.zeros((9, 2))),
    )
    dataset = dataset.assign_coords(time=("time", range(9), {"bounds": "time_bnds"}), area=dataset.depth)
    found, _ = read(netcdf(dataset))
    assert found.channels == ["u", "v", "w"]
    assert found.omissions(harmless_too=False).startswith("depth, mean (not in data.static")


@pytest.mark.parametrize("save", [netcdf, zarr])
def test_packed_and_missing_values_are_those_that_xarray_decodes(save):
    dataset = labelled(np.where(PLANE[:, :1] > 1, np.nan, PLANE + 280))
    packing = {"dtype": "int16", "scale_factor": 0.001, "add_offset": 280.0, "_FillValue": -999}
    path = save(dataset, encoding={"u": packing, "v": {"_FillValue": 1e20}})
    with xr.open_dataset(path, **({"consolidated": False} if save is zarr else {})) as decoded:
        expected = np.stack([decoded[name] for name in "uvw"], axis=2)
    assert np.isnan(expected).any()
    np.testing.assert_array_equal(read(path)[1], expected.astype(np.float32))


def test_a_store_is_hashed_again_when_one_chunk_changes():
    before = fingerprint(read(zarr(labelled(PLANE)))[0])
    zarr(labelled(PLANE + 1).isel(time=[3]), region={"time": slice(3, 4)})
    assert fingerprint(read("data.zarr")[0]) != before


def test_a_matrix_of_matlabs_is_oriented_by_its_times():
    assert np.array_equal(read(mat(usol=LINE[0, :, 0].T, t=np.arange(9), x=np.arange(16)))[1][0], LINE[0, :, :1])


def unwritten():
    with netCDF4.Dataset("big.nc", "w") as file:
        for name in ("time", "x", "y"):
            file.createDimension(name, 10**4)
        file.createVariable("u", "f4", ("time", "x", "y"))
    return "big.nc"


def with_pickles():
    described = Path(zarr(labelled(PLANE), zarr_format=2), "u/.zarray")
    described.write_text(json.dumps(json.loads(described.read_text()) | {"filters": [{"id": "pickle"}]}))
    return "data.zarr"


def transposed_files():
    square = labelled(PLANE[..., :12, :])
    netcdf(square, "a.nc")
    netcdf(square.transpose(..., "lon", "lat"), "b.nc")
    return "."


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (unwritten, "past the limit of 200 times"),
        (with_pickles, "unsafe to read"),
        (transposed_files, "over lat, lon; b.nc has .* over lon, lat"),
        (lambda: netcdf(labelled(PLANE).assign_coords(time=[0, 1, 2, 3, 5, 6, 7, 8, 9])), "run from 1 to 2"),
        (lambda: netcdf(labelled(PLANE).assign_coords(time=range(9, 0, -1))), "equal steps forward"),
        (lambda: netcdf(labelled(PLANE).expand_dims(run=2)), "at most one each"),
        (lambda: netcdf(labelled(PLANE).pipe(lambda all: all.assign(w=all.w.rename(lon="x_u")))), "lies on x_u"),
    ],
)
def test_a_fault_is_named(make, message):
    with pytest.raises(UserError, match=message):
        read(make())
