"""Masks, static fields, parameters and forcing, from a user's file through training and scores to a prediction."""

import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import xarray as xr

import lcx
from lcx.core.errors import UserError
from lcx.records.folder import RunFolder
from lcx.run.build import Builder
from lcx.tasks.pde import reading
from lcx.tasks.pde.scaling import parameter_scales, standardised
from tests.helpers import config_of

CPU = torch.device("cpu")
UNTESTED = "stages=[fit,validate]"
NOISE = np.random.default_rng(0).normal(size=(10, 8, 2, 8, 12)).astype(np.float32)
SOLID = np.random.default_rng(1).random((10, 8, 12)) < 0.3


def source(arrays, *typed, after=None, name="data.npz"):
    np.savez(name, **arrays)
    own = ["data=fields", f"data.path={name}", "data.axes=btcxy"]
    data = Builder(config_of("+experiment=pde/tiny", *own, *typed)).data()
    if after:
        data.adopt(data.spec_type(**asdict(after)))
    return data


def with_solid(value, solid=SOLID):
    return np.where(solid[:, None, None], np.float32(value), NOISE)


def conditions(data, index=0):
    return next(data.items("val").bundles[0].given([(index, 0)], CPU))


@pytest.fixture(scope="module")
def driven(tmp_path_factory):
    """A run on fields that each step moves by the sum of a medium, a rate and the forcing at the step's end."""
    random = np.random.default_rng(0)
    given = {"medium": random.normal(size=(60, 8)), "rate": random.normal(size=60), "push": random.normal(size=(60, 8))}
    given["wall"] = np.eye(8)[random.integers(8, size=60)]
    moves = given["medium"][:, None] + given["rate"][:, None, None] + given["push"][..., None]
    u = np.where(given["wall"][:, None], 0.3, 10 * random.normal(size=(60, 1, 8)) + moves.cumsum(1))
    roles = "data.static=[medium,wall] data.parameters=[rate] data.forcing=[push] data.axes=btx"
    model = "model=fno model.dim=16 model.layers=1 task.rollouts=8 task.together=8"
    training = "data.batch_size=12 trainer.max_epochs=3 trainer.limit_train_batches=28 optimizer.lr=0.02"
    typed = [*f"{roles} {model} {training}".split(), f"output_dir={tmp_path_factory.mktemp('driven')}"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", "none")
        patch.setattr("lcx.run.stages._save_exhibits", lambda *_: None)
        return lcx.launch("pde/tiny", typed, data={"u": u, **given}), u, given


def test_the_model_learns_from_every_kind_of_input(driven):
    """Each is a third of the change, so a model that lacked one could not get below a third of persistence's error."""
    result, u, given = driven
    assert result.metrics["test/mse_1"] < result.metrics["baseline/mse_1"] / 10
    rollouts = lcx.load(result.run_dir).predict({"u": u[:, :5], **given})
    assert np.square(rollouts[:, :, 0] - u[:, 5:]).mean() < np.square(u[:, 4:5] - u[:, 5:]).mean() / 10
    assert (rollouts[:, -1, 0][given["wall"] == 1] == np.float32(0.3)).all()


def test_predict_takes_one_state_and_asks_for_what_is_missing(driven, caplog):
    result, u, given = driven
    model = lcx.load(result.run_dir)
    own = {name: array[7] for name, array in given.items()}
    one = own | {"state": u[7, 4], "push": own["push"][4:]}
    np.testing.assert_allclose(model.predict(one)[0], model.predict({"u": u[:, :5], **given})[7], atol=1e-4)
    with pytest.raises(UserError, match="The model needs medium, push, rate, wall beside the state"):
        model.predict(u[7, 4])
    with pytest.raises(UserError, match=r"task.steps=3 needs 4 frames of the forcing push"):
        model.predict(one | {"push": own["push"][5:]})
    with pytest.raises(UserError, match="Check that its mask means the same"):
        model.predict(own | {"u": u[7:8, :5], "wall": 1 - own["wall"]})
    model.predict(one | {"rate": 30})
    assert "rate runs from 30 to 30, and the model is trained only on" in caplog.text


def test_the_models_example_is_an_input_that_it_takes(driven):
    example = json.loads(RunFolder(driven[0].run_dir).signature_file.read_text())["example"]
    assert lcx.load(driven[0].run_dir).predict(example).shape == (1, 3, 1, 8)


@pytest.mark.parametrize("small_values", [0, reading.SMALL_VALUES])
def test_forcing_lines_up_with_the_frames_of_every_batch(small_values, monkeypatch):
    monkeypatch.setattr(reading, "SMALL_VALUES", small_values)
    ramp = np.broadcast_to(np.arange(20.0)[:, None, None, None], (10, 20, 1, 8, 8)) + NOISE[:, :1, :1, :, :8]
    data = source({"u": ramp, "f": ramp[:, :, 0]}, "data.forcing=[f]", "data.frame_stride=2")
    clips = data.items("train")[torch.arange(0, 40, 3)]
    starts = data.items("test").bundles[0]
    rollout = torch.stack([starts.past(1)[:, 0], *starts.future(2)], dim=1)
    for frames, steps in ((clips.frames(1, 2)[:, 1:], clips.conditions(1, 2, CPU)), (rollout, starts.conditions(CPU))):
        for step in range(2):
            torch.testing.assert_close(next(steps).fields, frames[:, step : step + 2, 0])
    assert not any(bundle.is_long for bundle in data.items("test").bundles)


@pytest.mark.parametrize(("marks", "value"), [(SOLID, 1), (~SOLID, 0), (np.where(SOLID, -1, 0.1), -1)])
def test_the_frames_show_which_value_of_a_mask_is_masked(marks, value):
    data = source({"u": with_solid(-9999), "m": marks}, "data.static=[m]")
    assert np.array_equal(conditions(data, 3).mask[0], np.broadcast_to(SOLID[3], (2, 8, 12)))
    assert f"u_0, u_1 masked where m is {value}, since the training frames never change" in data.summary
    open_cells = NOISE[:8].transpose(2, 0, 3, 4, 1)[:, ~SOLID[:8]].reshape(2, -1)
    assert [*data.spec.mean, *data.spec.std] == pytest.approx([*open_cells.mean(1), *open_cells.std(1)], abs=1e-5)
    assert data.items("train")[torch.arange(4)].frames(0, 1).abs().max() <= 10


def test_a_mask_holds_only_the_channels_that_stand_still():
    values = np.stack([with_solid(0)[:, :, 0], NOISE[:, :, 1]], axis=2)
    mask = conditions(source({"u": values, "m": SOLID}, "data.mask=m")).mask[0]
    assert (mask[0].tolist(), mask[1].any()) == (SOLID[0].tolist(), False)


def test_a_mask_that_the_frames_do_not_bear_out_is_not_guessed(caplog):
    arrays = {"u": NOISE, "mask": SOLID}
    assert conditions(source(arrays, "data.static=[mask]")).mask is None
    assert "fed in and masks nothing" in caplog.text
    with pytest.raises(UserError, match=r"data.masked_value=V"):
        conditions(source(arrays, "data.mask=mask"))
    assert np.array_equal(conditions(source(arrays, "data.mask=mask", "data.masked_value=0")).mask[0, 1], ~SOLID[0])


def test_other_data_must_have_the_same_inputs_and_be_unseen_whatever_they_are():
    arrays = {"u": with_solid(0), "m": SOLID, "nu": np.arange(10)}
    learned = source(arrays, "data.static=[m]", "data.parameters=[nu]").spec

    def evaluated(changes, *typed):
        return source(arrays | changes, "data.split=[0,0,1]", *typed, after=learned, name="other.npz").spec

    fresh = {"u": 2 * with_solid(0)}
    assert evaluated(fresh | {"nu": 2 * np.arange(10)}).scales == learned.scales
    for changes, typed, message in [
        ({"nu": np.ones(10)}, [], "trained or selected on"),
        (fresh | {"m": ~SOLID}, [], "Check that its mask means the same"),
        (fresh, ["data.parameters=[]"], r"learned with \['nu'\] as data.parameters"),
        (fresh, ["data.mask=null"], "keeps the mask"),
    ]:
        with pytest.raises(UserError, match=message):
            evaluated(changes, *typed)


def test_a_coarse_cell_is_the_mean_of_its_unmasked_part():
    data = source({"u": with_solid(np.nan)}, "data.coarsen=2")
    blocks = np.ma.masked_invalid(with_solid(np.nan)[:, 0].reshape(10, 2, 4, 2, 6, 2)).mean((3, 5))
    index = int(blocks.mask.any((1, 2, 3)).argmax())
    frame = data.spec.unscaled(data.items("train").read(index, 0, 1))[0]
    assert np.array_equal(conditions(data, index).mask[0], blocks.mask[index])
    np.testing.assert_allclose(frame[~blocks.mask[index]], blocks[index].compressed(), atol=1e-5)


def test_a_copy_with_zeros_for_its_missing_cells_is_known():
    learned = source({"u": with_solid(np.nan)}).spec
    with pytest.raises(UserError, match="trained or selected on"):
        source({"u": with_solid(0)}, "data.split=[0,0,1]", after=learned, name="filled.npz").require_like(
            learned, same_data=False
        )


def spoiled(values, *place):
    values = values.astype(float)
    values[place] = np.nan
    return values


@pytest.mark.parametrize(
    ("arrays", "typed", "message"),
    [
        ({"u": spoiled(NOISE, 2, 3, 0, 1, 1)}, "", "nan in trajectory 2, frame 3"),
        ({"u": spoiled(NOISE, 2, 0, 0, 1, 1)}, "", "missing in another frame"),
        ({"u": spoiled(NOISE, 2, slice(None), 0)}, "", "nan in trajectory 2, frame 0"),
        ({"u": spoiled(NOISE, 9, slice(None), 0, 1, 1)}, "", "nan in trajectory 9, frame 0"),
        ({"u": with_solid(np.nan)}, "data.mask=null", "has nan"),
        ({"u": NOISE, "a": spoiled(SOLID, 9, 1, 1)}, "data.static=[a]", "a is nan in trajectory 9 .* not masked"),
        ({"u": NOISE, "a": spoiled(np.ones(10), 9)}, "data.parameters=[a]", "a is nan in trajectory 9"),
        ({"u": NOISE, "a": SOLID}, "data.static=[a] data.forcing=[a]", "listed twice"),
        ({"u": NOISE, "a": SOLID}, "data.mask=a data.masked_value=2", "No cell of a is 2"),
        ({"u": NOISE}, "data.periodic=[true]", "one of them for each axis"),
        ({"u": NOISE[:, :1]}, "", "has no time axis"),
        ({"u": NOISE[:, 0]}, "data.axes=bcxy", "has no time axis"),
    ],
)
def test_a_fault_is_named_before_any_training(arrays, typed, message):
    with pytest.raises(UserError, match=message):
        conditions(source(arrays, *typed.split()))


def test_a_parameter_that_spans_decades_is_taken_by_its_logarithm():
    values = torch.stack([torch.logspace(-4, 0, 9), torch.linspace(0.01, 1, 9), torch.ones(9)], dim=1)
    scales = parameter_scales(values)
    even = torch.linspace(-4, 4, 9) / (60 / 9) ** 0.5
    torch.testing.assert_close(standardised(values, scales), torch.stack([even, even, 0 * even], dim=1))
    assert standardised(torch.tensor([[0.0, 0.0, 5.0]]), scales).abs().max() < 3


def test_an_ocean_goes_from_xarray_to_netcdf_with_its_land_and_its_coordinates(cli):
    coordinates = {
        "time": pd.date_range("2020-01-01", periods=8, freq="6h"),
        "lat": ("lat", np.arange(8.0), {"units": "degrees_north"}),
        "lon": 10 * np.arange(12.0),
    }
    land = np.broadcast_to(np.arange(12) < 2, SOLID.shape)
    dimensions = ("member", "time", "lat", "lon")
    values = with_solid(np.nan, land)
    ocean = xr.Dataset(
        {"sst": (dimensions, values[:, :, 0] + 280, {"units": "K"}), "wind": (dimensions, values[:, :, 1])}, coordinates
    )
    typed = ["data.forcing=[wind]", "data.coarsen=2", "model=fno", "model.dim=4", "trainer.max_steps=2"]
    run = lcx.launch("pde/tiny", typed, data=ocean)
    assert np.isfinite(run.metrics["test/mse"])

    start = ocean.isel(member=0, time=slice(2, 6)).transpose("lon", "lat", "time")
    start.assign(sst=start.sst.where(start.time == start.time[0])).to_netcdf("start.nc")
    assert cli("predict", run.run_dir, "--input", "start.nc", "--output", "out.nc").status == 0
    with xr.open_dataset("out.nc") as written:
        assert written.sst.sizes == {"trajectory": 1, "time": 3, "lat": 4, "lon": 6}
        assert list(written.indexes["time"]) == list(coordinates["time"][3:6])
        assert written.lon.values.tolist() == [5, 25, 45, 65, 85, 105]
        assert (written.sst.units, written.lat.units) == ("K", "degrees_north")
        assert np.array_equal(written.sst.isnull().any(["trajectory", "time", "lat"]), [True] + [False] * 5)
        arrays = {"sst": values[:1, 2:3, 0] + 280, "wind": values[:1, 2:6, 1]}
        np.testing.assert_allclose(written.sst, lcx.load(run.run_dir).predict(arrays)[:, :, 0], atol=1e-4)


def test_a_single_state_gets_its_times_from_the_training_data_and_a_rollout_can_be_continued(cli):
    times = pd.date_range("2020-01-01", periods=16, freq="6h")
    flow = xr.DataArray(NOISE.reshape(10, 16, 8, 12), {"time": times}, ("run", "time", "y", "x"), name="u")
    run = lcx.launch("pde/tiny", ["model=persistence", "data.frame_stride=2", UNTESTED], data=flow).run_dir
    flow.isel(run=0, time=4).to_netcdf("state.nc")
    for given, output, first in (("state.nc", "out.nc", 6), ("out.nc", "on.nc", 12)):
        assert cli("predict", run, "--input", given, "--output", output).status == 0
        with xr.open_dataset(output) as written:
            assert list(written.indexes["time"][:2]) == list(times[first : first + 3 : 2])
            np.testing.assert_allclose(written.u[0, -1], flow[0, 4], atol=1e-6)


def test_a_volume_with_walls_along_one_axis_is_learned_and_predicted(cli):
    values = np.random.default_rng(0).normal(size=(4, 9, 16, 16, 16))
    typed = ["data.periodic=[true,false,true]", "data.coarsen=2", "model.history=4", "model.levels=1"]
    run = lcx.launch("pde/tiny", [*typed, "trainer.max_steps=2"], data=values)
    model = lcx.load(run.run_dir)
    assert (model.spec.wraps, model.spec.periodic) == ([True, False, True], False)
    assert model.predict(values[:2]).shape == (2, 3, 1, 8, 8, 8)


def test_a_spectral_model_is_scored_and_predicts_on_a_finer_grid(cli):
    small = ["data=wave", "data.observed=both", "data.grid=16", "data.count=10", "data.frames=8"]
    run = lcx.launch("pde/tiny", [*small, "model=spectral", "trainer.max_steps=3"])
    assert cli("evaluate", run.run_dir, "data.grid=32", "output_dir=fine").status == 0
    fine = json.loads(Path("fine/result.json").read_text())["metrics"]
    assert fine["test/mse"] == pytest.approx(run.metrics["test/mse"], rel=0.05)
    assert "Train a new run" in cli("evaluate", run.run_dir, "data.grid=8").err

    state = np.sin(np.arange(32) * np.pi / 16 + [[0], [1]])
    model = lcx.load(run.run_dir, {"task.steps": 1})
    np.testing.assert_allclose(model.predict(state)[..., ::2], model.predict(state[:, ::2]), atol=0.05)


def test_a_grid_is_finer_only_if_it_covers_the_same_part_of_the_domain():
    coarse = source({"u": NOISE}, "data.coarsen=2").spec
    fine = source({"u": NOISE}, after=coarse)
    fine.require_like(coarse, same_data=True)
    assert (fine.spec.grid, fine.spec.trained_grid, fine.spec.std) == ([8, 12], [4, 6], coarse.std)

    cropped = source({"u": NOISE}, "data.crop=[4,6]").spec
    with pytest.raises(UserError, match="Train a new run"):
        source({"u": NOISE}, after=cropped).require_like(cropped, same_data=True)


def test_reaction_diffusion_gives_each_trajectory_its_own_rates():
    data = Builder(config_of("task=pde", "data=reaction_diffusion", "data.count=5", "data.frames=3")).data()
    rates = np.array([list(data.parameters_of(index).values()) for index in range(5)])
    expected = (rates[4] - rates[:3].mean(0)) / rates[:3].std(0)
    np.testing.assert_allclose(conditions(data, 4).parameters[0], expected, atol=1e-4)
