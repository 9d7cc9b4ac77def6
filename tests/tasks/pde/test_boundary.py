"""Nothing wraps around a domain unless it is periodic."""

import math
from pathlib import Path

import h5py
import numpy as np
import pytest
import torch
from scipy import fft, ndimage

from lcx.core.errors import UserError
from lcx.core.mixer import Context
from lcx.models.emulator.fno import FourierLayer
from lcx.models.unet.layers import Convolution, FourierFilter
from lcx.run.build import Builder
from lcx.tasks.pde.boundary import boundaries_of
from lcx.tasks.pde.physics import Physics
from tests.helpers import config_of, job_of

TINY = "+experiment=pde/tiny"


def smooth(grid, width=2.0, mode="wrap", seed=0, count=128):
    """Noise that has diffused under a boundary condition, [count, 1, *grid]."""
    noise = np.random.default_rng(seed).normal(size=(count, 1, *grid))
    return ndimage.gaussian_filter(noise, width, mode=mode, axes=range(2, noise.ndim))


def between_walls(grid, width, seed, power=1):
    """It falls to 0 half a cell outside the grid. With a `power` of 2, so does its slope."""
    envelope = np.sin(np.pi * (np.arange(grid[-1]) + 0.5) / grid[-1]) ** power
    return smooth(grid, width, "reflect", seed) * envelope


def padded(values, mode):
    return np.pad(values, [(0, 0)] * (values.ndim - 1) + [(mode == "constant", 1)], mode)


def half_periodic(grid, width, seed):
    return smooth(grid, width, ["wrap"] * (len(grid) - 1) + ["reflect"], seed)


DOMAINS = {
    "periodic": (True, lambda grid, width, seed: smooth(grid, width, "wrap", seed)),
    "periodic, with shocks": (True, lambda grid, width, seed: np.sign(smooth(grid, width, "wrap", seed))),
    "periodic, on a fixed slope": (True, lambda grid, width, seed: smooth(grid, width, seed=seed) + range(grid[-1])),
    "insulated": (False, lambda grid, width, seed: smooth(grid, width, "reflect", seed)),
    "outflow": (False, lambda grid, width, seed: smooth(grid, width, "nearest", seed)),
    "walls along one axis": (False, half_periodic),
    "walls outside the grid": (False, between_walls),
    "clamped": (False, lambda *given: between_walls(*given, power=2)),
    "walls on the grid": (False, lambda *given: padded(between_walls(*given), "constant")),
    "one decaying mode": (False, lambda grid, width, seed: between_walls(grid, 99, seed)),
    "a repeated edge": (False, lambda grid, width, seed: padded(smooth(grid, width, "wrap", seed), "wrap")),
    "a crop": (False, lambda grid, width, seed: smooth(grid, width, "wrap", seed)[..., : 3 * grid[-1] // 4]),
}


@pytest.mark.parametrize("grid", [(32,), (256,), (16, 24)], ids=str)
@pytest.mark.parametrize("domain", DOMAINS)
def test_frames_show_whether_a_domain_is_periodic(domain, grid):
    expected, make = DOMAINS[domain]
    verdicts = {boundaries_of(make(grid, width, seed))[-1].periodic for width in (1.0, 3.0) for seed in range(3)}
    assert verdicts == {expected}


def test_frames_that_show_nothing_do_not_make_a_domain_periodic():
    noise, quiet_edges = smooth((16, 16), width=0), np.pad(smooth((16,)), [(0, 0), (0, 0), (8, 8)])
    assert [boundaries_of(frames)[0].periodic for frames in (noise, quiet_edges, smooth((6,)))] == [None] * 3


def saved(values, name="u.npy"):
    np.save(name, values.reshape(16, 8, *values.shape[1:]))
    return [TINY, "data=fields", f"data.path={name}", f"data.axes={'btcxy'[: values.ndim + 1]}"]


def test_check_says_which_it_is_and_why(cli):
    walled = saved(smooth((16, 16), mode="reflect"), "walled.npy")
    assert "not periodic, since the training frames do not join" in cli("check", *walled).out
    assert "; periodic, as data.periodic says" in job_of(*walled, "data.periodic=true").data.summary
    assert "; periodic, since the training frames join" in job_of(*saved(smooth((16, 16)))).data.summary


def test_each_axis_has_its_own_boundary():
    channel = job_of(*saved(half_periodic((16, 24), 2.0, 0))).data
    assert (channel.spec.wraps, channel.spec.periodic) == ([True, False], False)
    assert "; periodic along x, since" in channel.summary
    volume = smooth((12, 30, 30), mode=["reflect", "wrap", "wrap"], count=16)
    assert [each.periodic for each in boundaries_of(volume)] == [False, True, True]


def test_only_training_frames_decide():
    values = smooth((16,))
    values[96:] = 100 * smooth((16,), mode="reflect")[96:]
    assert job_of(*saved(values)).data.spec.periodic


def test_a_crop_is_periodic_only_if_it_cuts_off_a_repeated_edge():
    with h5py.File("1D_CFD_Rand_periodic_Train.hdf5", "w") as file:
        file["density"] = padded(smooth((32,)), "wrap").reshape(16, 8, 33)
        file["x-coordinate"] = np.arange(33)
    typed = [TINY, "data=fields", "data.path=1D_CFD_Rand_periodic_Train.hdf5"]
    assert [job_of(*typed, f"data.crop=[{size}]").data.spec.periodic for size in (32, 24)] == [True, False]
    generated = job_of(TINY, "data.grid=16", "data.crop=[8,8]").data.spec
    assert (generated.periodic, generated.is_vorticity) == (False, False)


def test_a_model_that_wraps_is_not_scored_between_walls():
    learned = job_of(*saved(smooth((16,)))).data.spec
    data = Builder(config_of(*saved(smooth((16,), mode="reflect"), "walled.npy"))).data()
    data.adopt(learned)
    with pytest.raises(UserError, match="The model wraps around, but this domain is not periodic"):
        data.require_like(learned, same_data=False)


@pytest.mark.parametrize("model", ["unet", "fno"])
def test_no_layer_carries_what_leaves_one_edge_to_the_other(model):
    """In a circular convolution, the last cell acts on the first as the first does on the second."""
    job = job_of(*saved(smooth((16, 16), mode="reflect")), f"model={model}")
    inputs = {}
    for layer in job.task.model.modules():
        if isinstance(layer, Convolution | FourierFilter | FourierLayer):
            layer.register_forward_pre_hook(lambda layer, given: inputs.update({layer: given[0]}))
    job.task.training_step(job.items("train")[torch.arange(1)], Context())
    assert {type(layer) for layer in inputs} == ({FourierLayer} if model == "fno" else {Convolution, FourierFilter})
    for layer, given in list(inputs.items()):
        first, last = torch.zeros(2, *given.shape)
        first[:, :, 0, 0], last[:, :, -1, 0] = 1, 1
        from_first, from_last = (layer(impulse) - layer(0 * impulse) for impulse in (first, last))
        one_cell_on, across_the_seam = from_first[:, :, 1, 0], from_last[:, :, 0, 0]
        assert not torch.allclose(one_cell_on, across_the_seam, atol=1e-5)


def test_a_padded_fourier_filter_is_a_plain_convolution():
    layer, x = FourierFilter(1, [6], 96, padded=True), torch.randn(1, 1, 6)
    kernel = np.fft.irfft(torch.view_as_complex(layer.weight.detach())[0].numpy())
    by_offset = np.concatenate([kernel[-5:], kernel[:6]])
    np.testing.assert_allclose(layer(x).detach()[0, 0], np.convolve(x[0, 0], by_offset, "valid"), atol=1e-6)


def test_a_spectrum_between_walls_is_that_of_the_cosine_transform():
    physics = Physics(job_of(*saved(smooth((16, 24), mode="reflect"))).data.spec)
    field = smooth((16, 24), mode="reflect", count=1)
    energy = fft.dctn(field[0, 0], norm="ortho") ** 2 / (2 * field.size)
    shells = np.floor(np.hypot(*np.indices(energy.shape)) / 2 + 0.5).astype(int)
    expected = np.bincount(shells.ravel(), energy.ravel())
    np.testing.assert_allclose(physics.spectrum(torch.from_numpy(field))[0, : len(expected)], expected, atol=1e-15)

    half_wave = torch.cos(math.pi * (torch.arange(24) + 0.5) / 24).expand(1, 1, 16, 24)
    assert physics.spectrum(half_wave)[0, 1] == pytest.approx(0.25)


def test_a_left_out_array_is_named_in_check_in_the_output_and_in_the_log(cli):
    with h5py.File("heat.h5", "w") as file:
        file.update(u=smooth((16, 16), mode="constant").reshape(16, 8, 16, 16), mask=np.ones((16, 16)), nu=range(16))
    typed = [TINY, "data=fields", "data.path=heat.h5", "model=persistence", "stages=[fit,validate]"]
    told = [cli("check", *typed).out, cli(*typed, "output_dir=run").err, Path("run/run.log").read_text()]
    assert ["mask, nu (not in data.static, data.parameters" in text for text in told] == [True] * 3
