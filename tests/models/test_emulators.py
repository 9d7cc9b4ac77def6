"""The emulators on grids of any shape, with conditions, and against closed forms."""

import math
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from lcx.core.mixer import Context
from lcx.models.emulator.filters import GAIN
from lcx.models.emulator.fno import FNO
from lcx.models.emulator.multiscale import Multiscale
from lcx.models.emulator.spectral import SMALL, Spectral
from lcx.models.unet.grids import pool, resampled
from lcx.tasks.pde.conditions import Conditions

MODELS = {
    "spectral": partial(Spectral, filters=4, products=3, layers=2, substeps=2),
    "fno": partial(FNO, residual=True, dim=4, layers=2, modes=3),
    "unet": partial(
        Multiscale, mixer=None, levels=3, ratios=[2, 6], residual=True, widths=[4, 4, 4], blocks=1, draft_blocks=1,
        modes=3, heads=1, layers=0, dropout=0.0,
    ),
}  # fmt: skip


def build(name, grid, wraps, history=1, channels=1, fields=0, parameters=0, **options):
    spec = SimpleNamespace(
        channels=["u"] * channels,
        trained_grid=list(grid),
        wraps=wraps,
        padded_axes=[not flag for flag in wraps],
        condition_channels=fields,
        parameters=["p"] * parameters,
    )
    torch.manual_seed(0)
    return MODELS[name](spec=spec, history=history, **options).double()


def step(model, past, given=None):
    drafts = [pool(past[:, -1], ratio) for ratio in model.ratios]
    return model(past, drafts, torch.full((len(past),), len(drafts)), Context(), given)


def wave(size, is_periodic, count=2):
    """So many waves along a periodic axis, or half waves between walls."""
    cells = torch.arange(size, dtype=torch.float64)
    return torch.cos(2 * math.pi * count * cells / size + 1 if is_periodic else math.pi * count * (cells + 0.5) / size)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(
    ("grid", "wraps"), [((13,), [False]), ((7, 10), [True, False]), ((5, 6, 7), [False, True, True])]
)
def test_every_frame_and_condition_reaches_a_samples_own_step_on_any_grid(name, grid, wraps):
    model = build(name, grid, wraps, history=4, channels=2, fields=3, parameters=2)
    past, fields, parameters = inputs = [
        torch.randn(shape, dtype=torch.float64, requires_grad=True)
        for shape in ((2, 4, 2, *grid), (2, 3, *grid), (2, 2))
    ]
    levels = step(model, past, Conditions(fields, parameters, None))
    assert [level.shape for level in levels] == [pool(past[:, 0], ratio).shape for ratio in (1, *model.ratios)]
    sum(level[0].square().sum() for level in levels).backward()
    for each in inputs:
        assert all(part.any() for part in each.grad[0])
        assert not each.grad[1].any()
    assert [key for key, weight in model.named_parameters() if weight.grad is None] == []


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("wraps", [[True, False], [False, True, False]])
def test_only_the_periodic_axes_wrap(name, wraps):
    grid = [8] * len(wraps)
    model = build(name, grid, wraps, **({"ratios": [2, 4]} if name == "unet" else {}))
    past = torch.randn(1, 1, 1, *grid, dtype=torch.float64)
    plain = step(model, past)[0]
    commutes = [
        torch.allclose(step(model, past.roll(4, axis))[0], plain.roll(4, axis)) for axis in range(-len(grid), 0)
    ]
    assert commutes == wraps


@pytest.mark.parametrize("is_periodic", [True, False])
def test_the_spectral_models_linear_part_solves_the_heat_equation_exactly(is_periodic):
    model = build("spectral", [16], [is_periodic])
    for weight in model.outputs.parameters():
        weight.data.zero_()
    second_derivative = 4  # the operator 3 (k / 8)^2
    model.linear.even.data[0, second_derivative] = -50 / GAIN
    field = wave(16, is_periodic)
    wavenumber = 2 if is_periodic else 1
    decay = math.exp(-50 * SMALL * 3 * (wavenumber / 8) ** 2)
    torch.testing.assert_close(step(model, field.view(1, 1, 1, -1))[0].flatten(), decay * field, atol=1e-6, rtol=0)


def test_the_spectral_models_substeps_converge_at_the_fourth_order():
    past = wave(16, is_periodic=True).view(1, 1, 1, -1)
    coarse, fine, finest = (step(build("spectral", [16], [True], substeps=count), past)[0] for count in (2, 4, 32))
    assert ((coarse - finest).norm() / (fine - finest).norm()).item() == pytest.approx(16, rel=0.3)


@pytest.mark.parametrize("name", ["spectral", "fno"])
def test_a_finer_grid_gives_the_same_step_of_a_smooth_field(name):
    model = build(name, (16, 18), [True, True])
    for key, weight in model.named_parameters():
        if key.endswith(("rows", "source")):
            weight.data += 0.1 * wave(16, is_periodic=True, count=1)[:, None]
    fine = (wave(32, True)[:, None] * wave(54, True, count=1)).view(1, 1, 1, 32, 54)
    coarse = fine[..., ::2, ::3]
    change = step(model, coarse)[0] - coarse[:, 0]
    fine_change = step(model, fine)[0] - fine[:, 0]
    assert (fine_change[..., ::2, ::3] - change).norm() < 0.05 * change.norm()


@pytest.mark.parametrize("is_periodic", [True, False])
@pytest.mark.parametrize(("before", "after"), [(8, 20), (21, 8), (9, 14)])
def test_resampling_keeps_a_wave(is_periodic, before, after):
    moved = resampled(wave(before, is_periodic).view(1, 1, -1), [after], [is_periodic])
    torch.testing.assert_close(moved.flatten(), wave(after, is_periodic))


@pytest.mark.parametrize("grid", [(7,), (5, 9), (2, 7, 8)])
def test_pooling_averages_the_cells_that_each_block_has(grid):
    x = torch.randn(2, 3, *grid)
    pooled = pool(x, 3)
    assert list(pooled.shape[2:]) == [math.ceil(size / 3) for size in grid]
    for place in np.ndindex(pooled.shape[2:]):
        block = x[:, :, *(slice(3 * index, 3 * index + 3) for index in place)]
        torch.testing.assert_close(pooled[:, :, *place], block.flatten(2).mean(2))
