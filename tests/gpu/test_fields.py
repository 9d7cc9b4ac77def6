"""Fourier layers and rollouts on a GPU."""

import pytest
import torch

import lcx
from lcx.models.emulator.fno import FourierLayer
from lcx.models.unet.layers import FourierFilter
from lcx.tasks.pde import rollouts
from lcx.tasks.pde.physics import Physics
from tests.gpu.simulated import counting
from tests.helpers import job_of, scores


@pytest.mark.parametrize("layer", [FourierFilter, FourierLayer])
@pytest.mark.parametrize("grid", [(8,), (9,), (8, 6), (7, 9), (6, 7), (4, 5, 6)])
@pytest.mark.parametrize(("modes", "padded"), [(2, False), (9, False), (9, True)])
def test_cufft_gets_only_a_real_fields_spectrum_and_gives_the_cpus_result(layer, grid, modes, padded, monkeypatch):
    def strict(spectrum, size, axes):
        field = irfftn(spectrum, size, axes)
        if spectrum.is_cuda:
            torch.testing.assert_close(torch.fft.rfftn(field, size, axes).cpu(), spectrum.cpu())
        return field

    irfftn = torch.fft.irfftn
    monkeypatch.setattr(torch.fft, "irfftn", strict)
    module = layer(3, grid, modes, padded).double()
    x = torch.randn(2, 3, *grid, dtype=torch.float64)
    results = []
    for device in ("cpu", "cuda"):
        output = module.to(device)(x.to(device))
        (gradient,) = torch.autograd.grad(output.square().sum(), module.weight)
        results.append([output.cpu(), gradient.cpu()])
    torch.testing.assert_close(*results)


def test_the_waits_of_a_rollout_do_not_grow_with_its_steps():
    spec = job_of("+experiment=pde/tiny").data.spec

    def waits(steps):
        frames = torch.randn(steps + 1, 2, len(spec.channels), *spec.grid)
        guesses = frames.cuda()
        with counting() as counts:
            rollouts.compare(guesses[0], iter(guesses[1:]), iter(frames[1:]), steps, Physics(spec))
            rollouts.run_long(guesses[0], iter(guesses[1:]), steps, Physics(spec))
        return counts.waits.total()

    assert waits(2 * rollouts.MAX_SNAPSHOTS) == waits(3 * rollouts.MAX_SNAPSHOTS)  # with as many frames kept to draw


@pytest.mark.parametrize("typed", ["model=fno", "model=spectral data.crop=[8,6] task.conserve=[vorticity]"])
def test_an_emulator_scores_as_on_the_cpu(cli, typed):
    on_gpu = lcx.launch("pde/tiny", [*typed.split(), "trainer.max_steps=2"])
    assert cli("evaluate", on_gpu.run_dir, "trainer.accelerator=cpu", "output_dir=again").status == 0
    assert scores(lcx.load("again")) == pytest.approx(scores(on_gpu), rel=1e-4, abs=1e-6)
