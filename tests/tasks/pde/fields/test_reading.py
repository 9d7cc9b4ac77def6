"""Every form in which trajectories are saved gives the same ones."""

import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
import xarray as xr
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from lcx.core.errors import UserError
from lcx.run.cost import peak_memory, reset_peak_memory
from lcx.tasks.pde.fields import axes
from lcx.tasks.pde.fields.checksums import checksums_of
from lcx.tasks.pde.fields.contents import Request
from lcx.tasks.pde.fields.files import files_in
from lcx.tasks.pde.fields.trajectories import open_trajectories

PLANE = np.random.default_rng(0).normal(size=(3, 9, 3, 16, 12)).astype(np.float32)
LINE = PLANE[..., 0]
VOLUME = np.random.default_rng(1).normal(size=(3, 9, 3, 10, 9, 8)).astype(np.float32)


def read(path, names=None, stated=None, **given):
    request = Request((lambda *_: stated) if stated else axes.of_trajectories, names, stated, given)
    found = open_trajectories(files_in(Path(path)), request)
    return found, np.stack([member.read(slice(None)) for member in found.members])


def fingerprint(found):
    return checksums_of(found, lambda *_: None).fingerprint


def hdf5(arrays, name="data.h5", **options):
    with h5py.File(name, "w") as file:
        for key, array in arrays.items():
            file.create_dataset(key, data=array, **options)
    return name


def npy(array, name="data.npy"):
    with Path(name).open("wb") as file:
        np.save(file, array)
    return name


def npz(save=np.savez, **arrays):
    save("data.npz", **arrays)
    return "data.npz"


def the_well(values, name="data.hdf5", boundary="PERIODIC"):
    dimensions = values.ndim - 3
    hdf5(
        {
            "t0_fields/density": values[:, :, 0],
            "t0_fields/speed": values[:, 0, 0],
            "t1_fields/velocity": np.moveaxis(values[:, :, 1:], 2, -1),
            "boundary_conditions/x/mask": np.zeros(16, bool),
            "dimensions/time": np.arange(9.0),
        },
        name,
    )
    with h5py.File(name, "a") as file:
        file.attrs["n_spatial_dims"] = dimensions
        file["boundary_conditions/x"].attrs.update(bc_type=boundary, associated_dims=["x"])
        for key in ("t0_fields/density", "t0_fields/speed", "t1_fields/velocity"):
            file[key].attrs.update(
                dim_varying=[True] * dimensions, sample_varying=True, time_varying="speed" not in key
            )
    return name


def labelled(values):
    """A dataset with a variable for each channel."""
    dimensions = ("member", "time", "lat", "lon", "depth")[: values.ndim - 1]
    return xr.Dataset({name: (dimensions, values[:, :, index]) for index, name in enumerate("uvw")})


def netcdf(dataset, name="data.nc", **options):
    dataset.to_netcdf(name, **options)
    return name


def zarr(dataset, name="data.zarr", **options):
    dataset.to_zarr(name, consolidated=False, **options)
    return name


def mat(**arrays):
    scipy.io.savemat("data.mat", arrays, do_compression=True)
    return "data.mat"


def mat_73(**arrays):
    """As MATLAB writes it: HDF5 after a header of 512 bytes, with each array's axes in reverse."""
    with h5py.File("data.mat", "w", userblock_size=512) as file:
        for name, array in arrays.items():
            file.create_dataset(name, data=np.atleast_2d(array).T).attrs["MATLAB_class"] = np.bytes_("double")
    return "data.mat"


def folder(values):
    Path("runs").mkdir()
    Path("runs/.DS_Store").touch()
    Path("runs/notes.txt").touch()
    for index, trajectory in zip((1, 2, 10), values, strict=True):
        npy(trajectory[None], f"runs/run{index}.npy")
    return "runs"


FORMS = {
    "npy": npy,
    "channels last": lambda values: npy(np.moveaxis(values, 2, -1)),
    "Fortran order, big-endian doubles": lambda values: npy(np.asfortranarray(values.astype(">f8")), "DATA.NPY"),
    "npz beside coordinates and settings": lambda values: npz(
        u=values, x=np.arange(16), settings={"a": 1}, note="text"
    ),
    "compressed npz": lambda values: npz(np.savez_compressed, u=values),
    "plain HDF5": lambda values: hdf5({"group/u": values, "t": np.arange(9)}, compression="gzip"),
    "PDEBench by field": lambda values: hdf5(
        {"Vx": values[:, :, 0], "density": values[:, :, 1], "pressure": values[:, :, 2], "x-coordinate": np.arange(16)}
    ),
    "PDEBench by sample": lambda values: hdf5(
        {f"{index:04}/data": np.moveaxis(each, 1, -1) for index, each in enumerate(values)} | {"0000/grid/x": [0]}
    ),
    "a group for each run": lambda values: hdf5(
        {f"run_{8 + index}/u": each[None] for index, each in enumerate(values)}
    ),
    "The Well": the_well,
    "a folder": folder,
    "NetCDF-4, compressed": lambda values: netcdf(labelled(values), encoding={"u": {"zlib": True}}),
    "NetCDF-3, with time first": lambda values: netcdf(labelled(values).transpose("time", ...), format="NETCDF3_64BIT"),
    "Zarr 2": lambda values: zarr(labelled(values), zarr_format=2),
    "Zarr 3, with channels and no ending": lambda values: zarr(labelled(values).to_dataarray(name="u"), "store"),
    "MATLAB": lambda values: mat(u=values, t=np.arange(9), note="text", settings={"a": 1}),
    "MATLAB 7.3": lambda values: mat_73(u=values, t=np.arange(9)),
}


@pytest.mark.parametrize("values", [VOLUME, PLANE, LINE], ids=["3d", "2d", "1d"])
@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_values_and_hash(form, values):
    found, read_back = read(FORMS[form](values))
    assert np.array_equal(read_back, values)
    assert fingerprint(found) == fingerprint(read(npy(values, "plain.npy"))[0])


def test_pdebenchs_tensor_and_incompressible_flow():
    assert np.array_equal(read(hdf5({"tensor": LINE[:, :, 0]}))[1], LINE[:, :, :1])
    last = np.moveaxis(PLANE, 2, -1)
    flow = hdf5({"velocity": last[..., :2], "particles": last[..., 2:], "force": last[:, 0, ..., :2]}, "flow.h5")
    assert np.array_equal(read(flow)[1], PLANE)


def test_typed_axes_overrule_a_look_of_pdebench():
    grouped = hdf5({f"{index}/data": each for index, each in enumerate(PLANE[:, :, 0, :, :4])})
    assert np.array_equal(read(grouped, stated="txy")[1], PLANE[:, :, :1, :, :4])
    assert np.array_equal(read(hdf5({"tensor": PLANE[0, :, 0]}, "tensor.h5"), stated="txy")[1], PLANE[:1, :, :1])


def test_the_well_names_its_channels_and_its_boundaries():
    found, _ = read(the_well(PLANE, boundary="WALL"))
    assert (found.channels, found.periodic) == (["density", "velocity_0", "velocity_1"], (False, False))
    assert "t0_fields/speed (not in data.static" in found.omissions(harmless_too=False)
    assert np.array_equal(read("data.hdf5", ["velocity", "density"])[1], PLANE[:, :, [1, 2, 0]])


@settings(derandomize=True, max_examples=25, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.permutations(range(5)))
def test_any_order_of_axes_can_be_named(order):
    stated = "".join("btcxy"[axis] for axis in order)
    found, values = read(npy(PLANE.transpose(order)), stated=stated)
    assert np.array_equal(values, PLANE)
    assert np.array_equal(found.members[1].read(slice(2, 7, 2)), PLANE[1, 2:7:2])


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ((200, 64), "tx"),
        ((20, 50, 32, 32), "btxy"),
        ((100, 2, 64, 64), "tcxy or data.axes=bctx"),
        ((20, 50, 64, 2), "btxc or data.axes=txyc"),
        ((200, 64, 64), "btx or data.axes=txy"),
        ((1000, 64, 64, 20), "btxy or data.axes=bxyt"),
        ((5, 20, 1, 16, 16, 16), "btcxyz"),
        ((5, 20, 16, 24, 32), "btxyz"),
        ((40, 16, 16, 16), "btxy or data.axes=txyz"),
        ((64,), "has no time axis"),
    ],
)
def test_axes_are_told_from_the_shape_only_where_that_is_clear(shape, expected):
    if " " not in expected:
        assert axes.of_trajectories("u", shape) == expected
    else:
        with pytest.raises(UserError, match=expected):
            axes.of_trajectories("u", shape)


def cut(path):
    Path(path).write_bytes(Path(path).read_bytes()[:3000])
    return path


def spoiled(value, dtype=np.float32):
    values = PLANE.astype(dtype)
    values[1, 4, 2, 3, 5] = value
    return npy(values)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: "nowhere.npy", "no such file"),
        (lambda: ".", "has no file that ends"),
        (lambda: npy(PLANE, "data.vtk"), "must end in"),
        (lambda: npy(PLANE, "data.mat"), "savemat"),
        (lambda: npy(PLANE, "data.nc"), "to_netcdf"),
        (lambda: cut(mat(u=PLANE)), "cut short"),
        (lambda: cut(netcdf(labelled(PLANE))), "cut short"),
        (lambda: cut(netcdf(labelled(PLANE), format="NETCDF3_CLASSIC")), "cut short"),
        (lambda: npy(PLANE, "data.h5"), "as HDF5"),
        (lambda: npy(PLANE, "data.npz"), "numpy.savez"),
        (lambda: npy(np.array([{}])), "an array of numbers"),
        (lambda: npy(PLANE * 1j), "Save real numbers"),
        (lambda: npy(PLANE[:0]), "empty"),
        (lambda: cut(npy(PLANE)), "cut short"),
        (lambda: cut(npz(u=PLANE)), "cut short"),
        (lambda: cut(hdf5({"u": PLANE})), "truncated"),
        (lambda: npz(u=PLANE, v=PLANE), r"data.fields=\[u,v\]"),
        (lambda: hdf5({"Vz": np.zeros((2, 5, 8, 8, 8, 8)), "x-coordinate": [0]}), "against PDEBench"),
        (lambda: netcdf(labelled(PLANE).isel(time=0)), "has no time axis"),
        (lambda: mat(u=LINE[0, :, 0]), "data.axes=tx or data.axes=xt"),
        (lambda: (npy(PLANE, "a.npy"), npy(PLANE[..., :8], "b.npy"), ".")[-1], "the same channels and grid"),
        (lambda: spoiled(np.nan), r"nan in trajectory 1, frame 4, channel field_2, at \[3, 5\]"),
        (lambda: spoiled(1e300, np.float64), "has inf"),
    ],
)
def test_a_fault_is_named(make, message):
    with pytest.raises(UserError, match=message):
        fingerprint(read(make())[0])


def test_a_file_that_changes_is_hashed_again():
    assert fingerprint(read(npy(PLANE))[0]) != fingerprint(read(npy(PLANE + 1))[0])


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux resets a process's peak memory")
@pytest.mark.parametrize(
    "save",
    [
        npy,
        lambda values: npz(np.savez_compressed, u=values),
        lambda values: hdf5({f"{index}/data": each for index, each in enumerate(values)}, chunks=True),
        lambda values: netcdf(xr.DataArray(values, dims=list("btxyc"), name="u"), format="NETCDF3_64BIT"),
    ],
)
def test_a_file_is_never_in_memory(save):
    path = save(np.ones((100, 200, 32, 32, 1), np.float32))
    reset_peak_memory()
    before = peak_memory()["cost/peak_memory_bytes"]
    fingerprint(kept := open_trajectories([Path(path)], Request(axes.of_trajectories)))
    assert (len(kept.members), peak_memory()["cost/peak_memory_bytes"] - before < 82e6 / 3) == (100, True)
