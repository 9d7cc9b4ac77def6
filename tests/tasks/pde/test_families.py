"""The generated families against exact solutions and a plain integrator."""

import itertools
import math

import numpy as np
import pytest
import torch
from scipy.integrate import solve_ivp

from lcx.core.errors import UserError
from lcx.run.build import Builder
from lcx.tasks.pde import generated
from tests.helpers import config_of


def source(family, *typed):
    return Builder(config_of("task=pde", f"data={family}", "data.count=3", "data.frames=6", *typed)).data()


def stored(data, index=1):
    return data.trajectories.members[index].read(slice(None))


def derivative(values, length, order=1, axis=-1):
    k = 2j * math.pi * np.fft.fftfreq(values.shape[axis], length / values.shape[axis])
    return np.fft.ifft(np.fft.fft(values.swapaxes(axis, -1)) * k**order).real.swapaxes(axis, -1)


def integrated(rate, first, times, **options):
    def flat(_, values):
        return rate(values.reshape(first.shape)).ravel()

    found = solve_ivp(flat, (0, times[-1]), first.ravel(), t_eval=times, rtol=1e-8, atol=1e-9, **options)
    return found.y.T.reshape(-1, *first.shape)


def test_burgers_has_the_solution_of_cole_and_hopf():
    data = source("burgers", "data.grid=192", "data.spacing=0.25")
    k = np.arange(97)
    potential = np.fft.irfft(np.fft.rfft(data.first_field(1)[0]) / (1j * k.clip(1)))
    heat = np.fft.rfft(np.exp(-potential / 0.2)) * np.exp(-0.1 * k**2 * 0.25 * np.arange(1, 7)[:, None])
    exact = -0.2 * np.fft.irfft(1j * k * heat) / np.fft.irfft(heat)
    np.testing.assert_allclose(stored(data)[:, 0], exact, atol=1e-4)
    assert np.abs(exact[-1] - exact[0]).max() > 0.5


def test_kuramoto_sivashinsky_follows_a_plain_integrator():
    data = source("kuramoto_sivashinsky", "data.grid=128", "data.spin_up=0")

    def rate(u):
        return -u * derivative(u, 64) - derivative(u, 64, 2) - derivative(u, 64, 4)

    expected = integrated(rate, data.first_field(1), 0.5 * np.arange(1, 7), method="BDF")
    np.testing.assert_allclose(stored(data), expected, atol=1e-3)


def test_reaction_diffusion_follows_a_plain_integrator():
    data = source("reaction_diffusion", "data.grid=48", "data.frames=3")
    feed, kill = data.parameters_of(1).values()

    def rate(fields):
        u, v = fields
        curvature = derivative(fields, 0.4, 2) + derivative(fields, 0.4, 2, axis=1)
        reaction = u * v**2
        du = 2e-5 * curvature[0] - reaction + feed * (1 - u)
        return np.stack([du, 1e-5 * curvature[1] + reaction - (feed + kill) * v])

    expected = integrated(rate, data.first_field(1), 20.0 * np.arange(1, 4))
    np.testing.assert_allclose(stored(data), expected, atol=2e-4)
    assert np.abs(expected[-1] - expected[0]).max() > 0.1


def test_the_wave_obeys_its_equation_and_hides_its_velocity():
    both = stored(source("wave", "data.observed=both"))

    def rate(fields):
        return np.stack([fields[1], derivative(fields[0], 2 * math.pi, 2)])

    np.testing.assert_allclose(both[1:], integrated(rate, both[0].astype(float), 0.3 * np.arange(1, 6)), atol=1e-5)
    assert np.array_equal(stored(source("wave")), both[:, :1])
    assert np.flatnonzero(np.abs(np.fft.rfft(both[0, 0])) > 1e-4).tolist() == [1, 2]


def test_a_finer_grid_samples_the_same_solutions_so_they_count_as_seen():
    coarse = source("burgers")
    fine = source("burgers", "data.grid=128", "data.solver_grid=256", "data.coarsen=2", "data.split=[0,0,1]")
    np.testing.assert_allclose(stored(fine)[..., ::2], stored(coarse), atol=1e-3)
    fine.adopt(coarse.spec)
    with pytest.raises(UserError, match="trained or selected on"):
        fine.require_like(coarse.spec, same_data=False)


def test_the_solvers_time_is_for_one_trajectory_and_one_step_of_the_model(monkeypatch):
    timer = source("wave", "data.frames=20", "data.frame_stride=3").items("test").solver_seconds
    ticks = itertools.count(step=0.01)
    monkeypatch.setattr(generated.time, "perf_counter", lambda: next(ticks))
    assert timer(2) == pytest.approx(0.01 * 3 / 2)


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("burgers data.dt=0.5 data.spacing=2 data.viscosity=1e-4", "data.dt=0.5 is unstable"),
        ("burgers data.waves=64", "below a third"),
        ("wave data.wavenumbers=[16]", "below half"),
        ("reaction_diffusion data.feed=[0.05,0.02]", "lower end first"),
    ],
)
def test_a_setting_that_cannot_be_solved_has_a_remedy(typed, message):
    with pytest.raises(UserError, match=message):
        source(*typed.split()).prepare()


def test_a_trajectory_does_not_depend_on_those_solved_beside_it():
    data = source("reaction_diffusion")
    torch.testing.assert_close(next(data.simulate([2]))[0], next(data.simulate([0, 1, 2]))[2])
