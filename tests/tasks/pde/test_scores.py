"""The scores of a rollout, against The Well's own code and closed forms."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

import lcx
from lcx.models.emulator.base import Persistence
from lcx.tasks.pde.task import _with_noise
from tests.helpers import scores

LAST_START = ["task.horizon=4", "data.history=2", "data.split=[2,1,1]"]
"""In trajectories of 6 frames, the one test rollout starts at the last trajectory's second."""
VRMSE_BY_THE_WELL = {"u": 0.691499, "v": 0.389054}
"""Of persistence on `two_channels`, from the_well 1.2.0."""


def two_channels():
    """The second is so faint that The Well's constant beside the variance matters."""
    u, v = np.random.default_rng(0).normal(size=(2, 4, 6, 5, 6, 7)).astype(np.float32).cumsum(2)
    return {"u": 10 + 3 * u, "v": 1e-4 * v}


def launch(arrays, *typed, axes="btxyz"):
    np.savez("fields.npz", **arrays)
    channels = ",".join(name for name in "uv" if name in arrays)
    data = ["data=fields", "data.path=fields.npz", f"data.fields=[{channels}]", f"data.axes={axes}"]
    return lcx.launch("pde/tiny", [*data, "data.periodic=false", "model=persistence", *typed])


def test_errors_by_channel_and_vrmse_in_three_dimensions():
    result = launch(arrays := two_channels(), *LAST_START)
    metrics = result.metrics
    for name, values in arrays.items():
        error = np.square(values[3, 2:] - values[3, 1]).mean() / values[:2].var()
        assert metrics[f"test/mse/{name}"] == pytest.approx(error, rel=1e-4)
        assert metrics[f"test/vrmse/{name}"] == pytest.approx(VRMSE_BY_THE_WELL[name], rel=1e-4)
    assert metrics["test/vrmse"] == metrics["baseline/vrmse"]
    assert metrics["test/vrmse"] == pytest.approx(np.mean(list(VRMSE_BY_THE_WELL.values())), rel=1e-4)
    assert [name for name in metrics if "drift" in name] == []
    assert (result.run_dir / "figures/snapshots.png").exists()


def test_the_recorded_vrmse_is_the_wells():
    spatial = pytest.importorskip("the_well.benchmark.metrics.spatial")
    frames = np.stack(list(two_channels().values()), axis=-1)[3]
    by_lead = spatial.VRMSE()(frames[[1] * 4], frames[2:], SimpleNamespace(n_spatial_dims=3))
    assert by_lead.mean(0).tolist() == pytest.approx(list(VRMSE_BY_THE_WELL.values()), rel=1e-5)


def test_masked_cells_are_in_no_score(monkeypatch):
    """A solid beside the domain, whatever it holds, changes only the spectra, which need the whole grid."""
    monkeypatch.setattr(Persistence, "forward", lambda self, past, *_: [0.9 * past[:, -1] + 0.1])
    u = two_channels()["u"][..., 0]
    solid = np.zeros((4, 8, 6), np.float32)
    solid[:, 5:] = 1

    def scores_with(held):
        wider = np.concatenate([u, np.full((4, 6, 3, 6), held, np.float32)], axis=2)
        return scores(launch({"u": wider, "solid": solid}, *LAST_START, "data.static=[solid]", axes="btxy"))

    alone = scores(launch({"u": u}, *LAST_START, axes="btxy"))
    cold = scores_with(0)
    assert scores_with(50) == pytest.approx(cold, rel=1e-5)
    local = [name for name in alone if "spectrum" not in name and "stable" not in name]
    assert {name: cold[name] for name in local} == pytest.approx({name: alone[name] for name in local}, rel=1e-4)


def test_a_conserved_mean_has_its_drift_scored_and_can_be_held(monkeypatch):
    monkeypatch.setattr(Persistence, "forward", lambda self, past, *_: [past[:, -1] + 0.01])
    arrays = two_channels()
    arrays["u"] -= arrays["u"].mean((2, 3, 4), keepdims=True)
    free = launch(arrays, *LAST_START).metrics
    drifts = {name: value for name, value in free.items() if name.startswith("test/") and "drift" in name}
    assert drifts == pytest.approx({"test/drift/u": 0.04, "test/long_drift/u": 0.03}, rel=1e-3)

    held = launch(arrays, *LAST_START, "task.conserve=[u]").metrics
    assert held["test/drift/u"] < 1e-6
    assert held["test/mse/u"] == pytest.approx(held["baseline/mse/u"])
    assert held["test/mse/v"] == free["test/mse/v"]


def test_the_speed_stands_beside_the_solvers():
    result = launch(two_channels(), *LAST_START, "model=spectral", "trainer.max_steps=1", "data.solver_seconds=1000")
    metrics = result.metrics
    assert metrics["cost/solver_step_seconds"] == 1000
    assert metrics["cost/speed_up"] == 1000 / metrics["cost/step_seconds"]


def test_noise_is_a_share_of_each_channels_change_and_spares_targets_and_masked_cells():
    torch.manual_seed(0)
    clip = torch.tensor([[0.0, 0.0], [1.0, 1.0], [3.0, 1.5]]).view(1, 3, 2, 1).expand(2000, -1, -1, 100)
    mask = (torch.arange(100) < 20).expand(2000, 2, -1)
    noise = _with_noise(clip, 2, 0.1, mask) - clip
    deviations = noise[:, :2, :, 20:].std(3)
    torch.testing.assert_close(deviations.median(0).values, torch.tensor([[0.2, 0.05]] * 2), rtol=0.1, atol=0)
    assert 0.05 < (deviations[:, 0, 0] > 7 * 0.2).float().mean() < 0.15
    assert not noise[:, 2].any()
    assert not noise[..., :20].any()


def test_an_emulator_that_takes_no_conditions_still_runs_and_is_told_of_them(cli):
    Path("mine/model").mkdir(parents=True)
    Path("mine/model/scaled.yaml").write_text("_target_: scaled.Scaled\n")
    Path("mine/scaled.py").write_text(
        "import torch\n"
        "from lcx.models.emulator.base import Emulator\n"
        "class Scaled(Emulator):\n"
        "    def __init__(self, spec):\n"
        "        super().__init__()\n"
        "        self.factor = torch.nn.Parameter(torch.ones(spec.grid))\n"
        "    def forward(self, past, drafts, mode, ctx):\n"
        "        return [self.factor * past[:, -1]]\n"
    )
    np.savez("fields.npz", u=two_channels()["u"], nu=np.arange(4.0))
    data = ["data=fields", "data.path=fields.npz", "data.axes=btxyz", "data.parameters=[nu]"]
    outcome = cli("--config-dir=mine", "+experiment=pde/tiny", *data, "model=scaled", "trainer.max_steps=2")
    assert (outcome.status, "is not given nu" in outcome.err) == (0, True), outcome.err
