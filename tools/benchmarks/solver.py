"""The turbulence solver beside exponax, on the same Kolmogorov flow with the same scheme, modes and precision."""

from collections.abc import Iterator

import numpy as np
import torch

from benchmarks.measure import Row, race, timed
from lcx.tasks.pde.solver import Flow, Solver

CASES = ((64, 8, 0.0125, 200), (256, 1, 0.003, 100))  # grid, trajectories, dt, steps


def against_exponax() -> Iterator[Row]:
    for case in CASES:
        yield _compare(*case)


def _compare(size: int, batch: int, dt: float, steps: int) -> Row:
    import jax

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_platforms", "cpu")
    import exponax

    solver = Solver(Flow(reynolds=100, drag=0.1, beta=0, forcing=(0, 4)), size, dt)
    start = solver.to_state(torch.randn(batch, size, size, dtype=torch.float64)) * torch.exp(-solver.squared / 64)
    start *= 4 / solver.to_vorticity(start).std()
    peer = exponax.stepper.KolmogorovFlowVorticity(
        2, 2 * np.pi, size, dt, diffusivity=0.01, drag=-0.1, order=4,
        convection_scale=-1,  # its stream function has the other sign
        dealiasing_fraction=((size - 1) // 3 + 1.5) / (size // 2),  # its usual cut keeps one wavenumber fewer
    )  # fmt: skip
    compiled = jax.jit(jax.vmap(exponax.repeat(peer.step_fourier, steps)))
    their_start = jax.numpy.asarray(start[:, None].numpy())

    def ours() -> torch.Tensor:
        state = start
        for _ in range(steps):
            state = solver.step(state)
        return state

    def theirs() -> torch.Tensor:
        return torch.from_numpy(np.array(compiled(their_start)))[:, 0]

    if (gap := float((ours() - theirs()).norm() / ours().norm())) > 1e-10:
        raise AssertionError(f"The two solvers differ by {gap:.1e} of the field.")
    case = f"The turbulence solver in float64, {steps} steps, batch {batch}, {size}² (equal to {gap:.0e})"
    return Row(case, "exponax", *race(timed(ours), timed(theirs), rounds=7), 1)
