import torch

from lcx.models.emulator.runge_kutta import guarded_runge_kutta, runge_kutta


def growth(z):
    """What one step of the scheme does to y' = z y."""
    return 1 + z + z**2 / 2 + z**3 / 6 + z**4 / 24


def test_only_a_sample_near_the_limit_of_stability_takes_two_half_steps():
    slow, fast = 2j, 3.2j
    eigenvalues = torch.tensor([slow, fast]).view(1, 2, 1)
    state = torch.ones(3, 2, 5, dtype=torch.complex64)

    plain = runge_kutta(eigenvalues.mul, state, 1.0)
    guarded = guarded_runge_kutta(eigenvalues.mul, state, 1.0)

    torch.testing.assert_close(plain, torch.tensor([growth(slow), growth(fast)]).view(1, 2, 1) * state)
    torch.testing.assert_close(guarded, torch.tensor([growth(slow), growth(fast / 2) ** 2]).view(1, 2, 1) * state)
    assert guarded[:, 1].abs().max() < 1 < plain[:, 1].abs().min()
