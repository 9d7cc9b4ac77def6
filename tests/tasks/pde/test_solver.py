"""The solver against exact solutions. Advection vanishes in those, so it has checks of its own."""

import math

import pytest
import torch

from lcx.tasks.pde.physics import Physics
from lcx.tasks.pde.solver import Flow, Solver
from lcx.tasks.pde.spec import FieldSpec

SIZE = 32
X, Y = torch.meshgrid(*[torch.arange(SIZE, dtype=torch.float64) * 2 * math.pi / SIZE] * 2, indexing="ij")


def solver(dt=0.01, size=SIZE, **flow):
    return Solver(Flow(**{"reynolds": 50.0, "drag": 0.1, "beta": 0.0, "forcing": (0, 0)} | flow), size, dt)


def after_one_unit(solver, vorticity):
    state = solver.to_state(vorticity[None])
    for _ in range(round(1 / solver.dt)):
        state = solver.step(state)
    return solver.to_vorticity(state)[0]


def noise(size=SIZE):
    return torch.randn(1, size, size, dtype=torch.float64, generator=torch.Generator().manual_seed(0))


def assert_exact(found, expected):
    torch.testing.assert_close(found, expected, rtol=0, atol=1e-12)


def test_a_taylor_green_vortex_decays():
    vortex = 2 * X.cos() * Y.cos()
    assert_exact(after_one_unit(solver(), vortex), vortex * math.exp(-(2 / 50 + 0.1)))


def test_a_rossby_wave_travels():
    expected = torch.cos(2 * X + 3 * Y - 20 * 2 / 13) * math.exp(-(13 / 50 + 0.1))
    assert_exact(after_one_unit(solver(beta=20.0), torch.cos(2 * X + 3 * Y)), expected)


@pytest.mark.parametrize(("forcing", "along"), [((0, 4), Y), ((4, 0), X)])
def test_forcing_spins_up_a_fluid_at_rest(forcing, along):
    rate = 16 / 50 + 0.1
    assert_exact(
        after_one_unit(solver(forcing=forcing), 0 * X), -4 * torch.cos(4 * along) * (1 - math.exp(-rate)) / rate
    )


def test_advection_has_its_closed_form():
    each = solver()
    found = each.to_vorticity(each.tendency(each.to_state((X.cos() + torch.cos(2 * Y))[None])))[0]
    assert_exact(found, 1.5 * X.sin() * torch.sin(2 * Y))


@pytest.mark.parametrize("size", [32, 33, 48])
def test_advection_conserves_energy_enstrophy_and_the_mean(size):
    each = solver(size=size)
    state = each.to_state(noise(size))
    change, vorticity = each.to_vorticity(each.tendency(state)), each.to_vorticity(state)
    stream = each.to_vorticity(state / each.squared.clamp(min=1))
    assert change.std() > 0.1
    assert [float((change * other).mean()) for other in (vorticity, stream, 1)] == pytest.approx([0] * 3, abs=1e-14)


def test_halving_the_step_cuts_the_error_sixteenfold():
    def solve(dt):
        return after_one_unit(solver(dt, beta=5.0, forcing=(4, 4)), 4 * noise()[0])

    errors = [float((solve(dt) - solve(1 / 640)).norm()) for dt in (1 / 20, 1 / 40, 1 / 80)]
    assert [math.log2(errors[0] / errors[1]), math.log2(errors[1] / errors[2])] == pytest.approx([4, 4], abs=0.2)


def test_a_coarser_grid_keeps_what_it_can_hold():
    each, smooth = solver(), torch.sin(3 * X - 2 * Y)
    assert_exact(each.to_vorticity(each.to_state(smooth + torch.cos(9 * X)), 16), smooth[::2, ::2])


def test_the_spectrum_adds_up_to_the_kinetic_energy():
    each = solver()
    state = each.to_state(noise())
    spec = FieldSpec(
        channels=["w"], grid=[SIZE] * 2, periodic=True, is_vorticity=True, mean=[0.0], std=[4.0], stored_grid=[],
        coarsen=1, frame_stride=1, horizon=1, training_frames=1, seen={}, split=[],
    )  # fmt: skip
    total = Physics(spec).spectrum(each.to_vorticity(state)[None] / 4).sum()
    assert float(total) == pytest.approx(float(each.velocity(state).square().sum(0).mean() / 2))
    wave = Physics(spec).spectrum(torch.cos(3 * X + 4 * Y)[None, None] / 4)[0]
    assert (int(wave.argmax()), float(wave[5])) == (5, pytest.approx(1 / 100))
