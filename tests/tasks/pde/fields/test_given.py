"""Static fields, forcing and parameters are found, and lined up with the fields, in every layout."""

import h5py
import numpy as np
import pytest
import xarray as xr
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from lcx.core.errors import UserError
from tests.tasks.pde.fields.test_reading import (
    PLANE,
    fingerprint,
    hdf5,
    labelled,
    mat,
    mat_73,
    netcdf,
    npy,
    npz,
    read,
    the_well,
)

MEDIUM = PLANE[:, 0, 0] + 1
FORCE = PLANE[:, :, 1] + 2
NU = np.float32([0.1, 0.2, 0.4])
ARRAYS = {"u": PLANE, "medium": MEDIUM, "force": FORCE, "nu": NU}
ROLES = {"static": ["medium"], "forcing": ["force"], "parameters": ["nu"]}


def values_of(found, role, frame=0):
    return np.stack([member.read_given(role, frame) for member in found.members])


def as_groups():
    arrays = {f"run_{index}/{name}": ARRAYS[name][index] for index in range(3) for name in ("medium", "force")}
    return hdf5(arrays | {f"run_{index}/u": PLANE[index, None] for index in range(3)} | {"nu": NU})


def as_netcdf():
    return netcdf(
        labelled(PLANE).assign(
            medium=(("lon", "member", "lat"), MEDIUM.transpose(2, 0, 1)),
            force=(("member", "time", "lat", "lon"), FORCE),
            nu=("member", NU),
        )
    )


FORMS = {
    "HDF5": lambda: hdf5(ARRAYS),
    "a group for each run": as_groups,
    "NetCDF": as_netcdf,
    "MATLAB": lambda: mat(**ARRAYS),
    "MATLAB 7.3": lambda: mat_73(**ARRAYS),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_inputs_and_hash(form):
    found, values = read(FORMS[form](), **ROLES)
    assert np.array_equal(values, PLANE)
    assert np.array_equal(values_of(found, "static")[:, 0], MEDIUM)
    assert np.array_equal(values_of(found, "forcing", 4)[:, 0], FORCE[:, 4])
    assert np.array_equal(values_of(found, "parameters")[:, 0], NU)
    assert found.left_out == {}
    assert fingerprint(found) == fingerprint(read(npz(**ARRAYS), **ROLES)[0])


def test_the_hash_covers_each_input():
    hashes = {fingerprint(read(npz(**ARRAYS))[0]), fingerprint(read(npz(**ARRAYS), **ROLES)[0])}
    for name in ("medium", "force", "nu"):
        changed = ARRAYS[name].copy()
        changed.flat[-1] += 1
        hashes.add(fingerprint(read(npz(**ARRAYS | {name: changed}), **ROLES)[0]))
    assert len(hashes) == 5


@settings(derandomize=True, max_examples=20, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.permutations("btxy"), st.sampled_from(["xy", "bxy", "x", "y", "t", "bt", "txy", "btxy"]))
def test_an_array_has_the_order_of_the_fields_and_is_repeated_along_the_axes_it_lacks(order, kept):
    part = FORCE[tuple(slice(None) if axis in kept else slice(1) for axis in "btxy")]
    places = ["btxy".index(axis) for axis in order]
    role = "forcing" if "t" in kept else "static"
    path = npz(u=PLANE[:, :, 0].transpose(places), a=part.transpose(places).squeeze())
    found, _ = read(path, stated="".join(order), **{role: ["a"]})
    assert np.array_equal(values_of(found, role, 5)[:, 0], np.broadcast_to(part, FORCE.shape)[:, 5])


@pytest.mark.parametrize(
    ("array", "role", "message"),
    [
        (NU[:2], "parameters", "a number or a row of them for each trajectory"),
        (MEDIUM, "parameters", "3 trajectories of 9 frames"),
        (MEDIUM[:, :8], "static", r"on a grid of \[16, 12\]"),
        (FORCE, "static", "changes with time in trajectory 0 of data.npz, so it is not static"),
        (FORCE[:, :8], "forcing", "for each frame"),
        (np.where(FORCE > 5, np.nan, FORCE), "forcing", "missing or infinite in some frames"),
        (np.array(["a", "b", "c"]), "parameters", "Save real numbers"),
    ],
)
def test_an_array_that_does_not_fit_its_role_is_named(array, role, message):
    with pytest.raises(UserError, match=message):
        fingerprint(read(npz(u=PLANE, a=array), **{role: ["a"]})[0])


def test_an_array_that_is_absent_or_unclear_has_a_remedy():
    with pytest.raises(UserError, match="Did you mean medium"):
        read(npz(**ARRAYS), static=["Medium"])
    with pytest.raises(UserError, match="holds one array"):
        read(npy(PLANE), parameters=["nu"])
    square = npz(u=PLANE[..., :12, :], height=np.arange(12), y=np.arange(12))
    with pytest.raises(UserError, match="could be x or y"):
        read(square, static=["height"])
    assert np.array_equal(values_of(read(square, static=["y"])[0], "static")[0, 0, 3], np.arange(12))


def test_the_wells_constant_fields_and_scalars_are_picked_up():
    scalars = {"Re": (NU, True, False), "Pr": (np.float32(7), False, False), "energy": (np.arange(9), False, True)}
    with h5py.File(the_well(PLANE), "a") as file:
        for name, (values, by_sample, by_time) in scalars.items():
            array = file.create_dataset(f"scalars/{name}", data=values)
            array.attrs.update(sample_varying=by_sample, time_varying=by_time)
        for name, values in {
            "kept": MEDIUM[0, :1],
            "dropped": MEDIUM[0, 0],
        }.items():  # its reader's form, and its docs'
            array = file.create_dataset(f"t0_fields/{name}", data=values)
            array.attrs.update(sample_varying=False, time_varying=False, dim_varying=[False, True])
    found, _ = read("data.hdf5", static=None, parameters=None)
    assert found.given_channels("static") == ["dropped", "kept", "speed"]
    profile = np.broadcast_to(MEDIUM[0, 0], MEDIUM.shape)
    assert np.array_equal(values_of(found, "static"), np.stack([profile, profile, PLANE[:, 0, 0]], axis=1))
    assert values_of(found, "parameters").T.tolist() == [[7] * 3, NU.tolist()]
    assert found.without_constant_parameters().given_channels("parameters") == ["Re"]
    assert "scalars/energy" in found.left_out
    assert values_of(read("data.hdf5", forcing=["energy"])[0], "forcing", 6).min() == 6


def test_pdebenchs_parameters_and_force_are_picked_up():
    for nu in (0.5, 2.0):
        with h5py.File(hdf5({"tensor": PLANE[:2, :, 0, 0], "x-coordinate": range(12)}, f"Nu{nu}.hdf5"), "a") as file:
            file.attrs.update(Nu=nu, rho=1.0)
    found = read(".", parameters=None)[0].without_constant_parameters()
    assert values_of(found, "parameters").tolist() == [[0.5], [0.5], [2], [2]]

    last = np.moveaxis(PLANE, 2, -1)
    flow = hdf5({"velocity": last[..., :2], "particles": last[..., 2:], "force": last[:, 0, ..., :2]}, "flow.h5")
    assert np.array_equal(values_of(read(flow, static=None)[0], "static"), PLANE[:, 0, :2])


def test_forcing_may_have_a_time_dimension_of_its_own():
    dataset = labelled(PLANE).assign(tide=xr.DataArray(np.arange(20.0), dims="forcing_time"))
    assert values_of(read(netcdf(dataset), forcing=["tide"])[0], "forcing", 15).min() == 15
