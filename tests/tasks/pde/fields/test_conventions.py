"""What PDEBench, The Well and NetCDF say of their arrays is heeded, and no array is dropped unsaid."""

import io
import tracemalloc
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pytest

from lcx.core.errors import UserError
from lcx.tasks.pde.fields import contents
from tests.tasks.pde.fields.test_reading import PLANE, fingerprint, hdf5, npy, npz, read, the_well


def pdebench(shape, axes, name="data.hdf5"):
    """As its Data_Merge.py writes them, with one time more than there are frames."""
    values = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    sizes = {axis: size + (axis == "t") for axis, size in zip(axes, shape, strict=True) if axis in "txyz"}
    coordinates = {f"{axis}-coordinate": np.arange(size) for axis, size in sizes.items()}
    return hdf5({"density": values, "pressure": -values} | coordinates, name), values


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        *(((40, 16, 16), "txy"), ((40, 16, 16), "btx"), ((16, 16, 16), "txy"), ((16, 16, 16), "btx")),
        *(((40, 16), "tx"), ((3, 9, 16, 12), "btxy"), ((1, 9, 16, 12), "btxy"), ((1, 10, 21, 16), "cbtx")),
        *(((9, 8, 8, 8), "txyz"), ((2, 9, 8, 8, 8), "btxyz")),
    ],
)
def test_pdebenchs_coordinates_name_the_axes(shape, axes):
    path, values = pdebench(shape, axes)
    found, read_back = read(path)
    assert (found.channels, found.members[0].fields[0].axes) == (["density", "pressure"], axes)
    assert np.array_equal(read_back[:, :, 0], values.reshape(-1, *shape[axes.index("t") :]))


@pytest.mark.parametrize(
    ("name", "periodic"),
    [
        ("1D_CFD_Rand_Eta0.1_periodic_Train.hdf5", (True,)),
        ("1D_CFD_Shock_Eta0.1_trans_Train.hdf5", (False,)),
        ("a.h5", None),
    ],
)
def test_pdebench_names_its_boundary_in_the_files_name(name, periodic):
    assert read(pdebench((3, 9, 16), "btx", name)[0])[0].periodic == periodic


@pytest.mark.parametrize(("axes", "periodic"), [(["x", "y"], (True, True)), (["y"], (False, True))])
def test_the_well_says_which_axes_are_periodic(axes, periodic):
    with h5py.File(the_well(PLANE), "a") as file:
        file["boundary_conditions/x"].attrs["associated_dims"] = axes
    assert read("data.hdf5")[0].periodic == periodic


MASK = np.ones((3, 16, 12))
OMISSIONS = {
    "plain": (
        lambda: hdf5({"u": PLANE, "mask": MASK, "settings/nu": 0.1, "x": range(16)}),
        {"mask": contents.NOT_A_FIELD, "settings/nu": contents.NOT_A_FIELD, "x": contents.COORDINATES},
    ),
    "npz": (
        lambda: npz(u=PLANE, mask=MASK, settings={"a": 1}),
        {"mask": contents.NOT_A_FIELD, "settings": contents.NOT_NUMBERS},
    ),
    "groups": (
        lambda: hdf5({"run_1/u": PLANE, "run_2/u": PLANE, "run_1/nu": [1], "run_2/nu": [2], "mask": MASK}),
        {"*/nu": contents.NOT_A_FIELD, "mask": contents.NOT_A_FIELD},
    ),
    "PDEBench": (
        lambda: hdf5({"tensor": PLANE[:, :, 0], "nu": MASK, "x-coordinate": range(16)}),
        {"nu": contents.NOT_A_FIELD, "x-coordinate": contents.COORDINATES},
    ),
    "incompressible flow": (
        lambda: hdf5({"velocity": PLANE, "particles": PLANE, "force": MASK, "pressure": PLANE}),
        {"force": contents.NOT_A_FIELD, "pressure": contents.NOT_IN_LAYOUT},
    ),
}


@pytest.mark.parametrize("form", OMISSIONS)
def test_each_array_that_is_not_read_has_a_reason(form):
    make, expected = OMISSIONS[form]
    assert read(make())[0].left_out == expected


def test_arrays_that_were_not_listed_are_named_too():
    for path in (npz(u=PLANE, v=PLANE), hdf5({"u": PLANE, "v": PLANE})):
        assert read(path, ["u"])[0].left_out == {"v": contents.NOT_LISTED}


def packed(numbers, fillvalue=None, **attributes):
    """NetCDF stores an attribute that is one number as an array of one."""
    with h5py.File("packed.h5", "w") as file:
        array = file.create_dataset("u", data=numbers[None, None], fillvalue=fillvalue)
        array.attrs.update({key: value if key == "_Unsigned" else np.ravel(value) for key, value in attributes.items()})
    return read("packed.h5", stated="btx")


NAN = np.nan


@pytest.mark.parametrize(
    ("numbers", "attributes", "expected"),
    [
        (np.int16([-2, 0, 3]), {"scale_factor": 0.5, "add_offset": 280.0}, [279, 280, 281.5]),
        (np.int16([-2, 0, 3]), {"add_offset": 1.5}, [-0.5, 1.5, 4.5]),
        (np.int16([-9, 0, 3]), {"scale_factor": 3.0, "_FillValue": np.int16(-9)}, [NAN, 0, 9]),
        (np.int16([-3, 7, 8]), {"scale_factor": 3.0, "missing_value": np.int16([-9, 7, 8])}, [-9, NAN, NAN]),
        (np.float32([-999.9, 1, 2]), {"missing_value": -999.9}, [NAN, 1, 2]),
        (np.int16([-1, 0, 10, 11]), {"scale_factor": 10.0, "valid_range": np.int16([0, 10])}, [NAN, 0, 100, NAN]),
        (np.float32([-1, 0, 2, 3]), {"valid_min": 0.0, "valid_max": 2.0}, [NAN, 0, 2, NAN]),
        (np.int8([-1, -2, 5]), {"_Unsigned": np.bytes_("true"), "_FillValue": np.int8(-1)}, [NAN, 254, 5]),
        (np.array([-6, -5, 5], ">i2"), {"_Unsigned": "true", "valid_range": np.int16([0, -6])}, [65530, NAN, 5]),
        (np.int8([-1, -127]), {"_Unsigned": "false", "fillvalue": -127}, [-1, -127]),
        (np.float32([9.96921e36, 1]), {"fillvalue": 9.96921e36}, [NAN, 1]),
        (np.int16([-32767, 1]), {"fillvalue": -32767}, [NAN, 1]),
        (np.int16([-32767, 0]), {}, [-32767, 0]),
    ],
)
def test_packed_numbers_give_their_values(numbers, attributes, expected):
    np.testing.assert_array_equal(packed(numbers, **attributes)[1].ravel(), expected)


def test_a_fill_value_is_refused_by_its_place_and_one_that_never_occurs_changes_nothing():
    numbers = np.float32([-0.0, -99, 2])
    with pytest.raises(UserError, match=r"a missing value \(NaN, a fill value.* frame 0, channel u, at \[1\]"):
        fingerprint(packed(numbers, _FillValue=-99.0)[0])
    plain = fingerprint(read(npy(numbers[None, None]), stated="btx")[0])
    assert fingerprint(packed(numbers, _FillValue=-1.0)[0]) == plain
    with pytest.raises(UserError, match=r"scale_factor=.* must be a number"):
        packed(numbers, scale_factor=[1, 2])


def npy_header(shape):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": shape})
    return header.getvalue()


def declaring_npy(shape):
    Path("big.npy").write_bytes(npy_header(shape) + bytes(1000))
    return "big.npy"


def declaring_npz(shape, megabytes):
    with zipfile.ZipFile("big.npz", "w", zipfile.ZIP_DEFLATED) as archive, archive.open("u.npy", "w") as member:
        member.write(npy_header(shape))
        for _ in range(megabytes):
            member.write(bytes(10**6))
    return "big.npz"


def declaring_hdf5(shape, *, begun):
    with h5py.File("big.h5", "w") as file:
        array = file.create_dataset("u", shape, "f4", chunks=(1, 1, 16, 16))
        if begun:
            array[0, 0, :16, :16] = 1
    return "big.h5"


def virtual_hdf5(source):
    layout = h5py.VirtualLayout(PLANE.shape, "f4")
    layout[...] = h5py.VirtualSource(source, "u", PLANE.shape)
    with h5py.File("virtual.h5", "w") as file:
        file.create_virtual_dataset("u", layout)
    return "virtual.h5"


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: declaring_npy((10**6, 100, 512, 512)), "cut short"),
        (lambda: declaring_npy((10**30, 100, 512, 512)), "cut short"),
        (lambda: declaring_npz((10**6, 100, 512, 512), 1), "cut short"),
        (lambda: declaring_npz((60, 50, 100, 100), 120), "past the limit of 200 times"),
        (lambda: declaring_hdf5((10**9, 100, 16, 16), begun=False), "no value of it is stored"),
        (lambda: declaring_hdf5((10**9, 100, 16, 16), begun=True), "past the limit of 200 times"),
        (lambda: declaring_hdf5((3, 9, 10**5, 10**5), begun=True), "past the limit of 200 times"),
        (lambda: virtual_hdf5("gone.h5"), "no value of it is stored"),
    ],
)
def test_a_small_file_that_declares_a_huge_array_is_refused_unread(make, message):
    path = make()
    tracemalloc.start()
    try:
        with pytest.raises(UserError, match=message):
            read(path)
        assert tracemalloc.get_traced_memory()[1] < 5 * 10**6
    finally:
        tracemalloc.stop()


def test_a_virtual_dataset_is_read_from_its_sources():
    assert np.array_equal(read(virtual_hdf5(hdf5({"u": PLANE})))[1], PLANE)


def test_a_file_that_the_user_holds_open_in_the_same_process_is_read():
    path = hdf5({"u": PLANE})
    with h5py.File(path) as own:
        assert np.array_equal(read(path)[1], own["u"])
