"""What is kept of a bundle of rollouts: sums, and a few frames to draw. None of it grows with a rollout's frames."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from lcx.core.transfer import upload
from lcx.tasks.pde.physics import Averages, Physics, correlation

WORST_ERROR = 100.0  # what a frame's squared error counts at most; an unrelated state has about 2
BLOWN_UP = 1e6  # a scaled mean square
LEAST_CORRELATION = 0.8
CHECK_EVERY = 100  # steps of a long rollout
MAX_SNAPSHOTS = 25


@dataclass(frozen=True)
class ComparedRollouts:
    """Rollouts beside their truth. The first axis holds the model, and then persistence."""

    errors: Tensor
    """The mean squared errors, [2, rollouts, leads]."""
    steps_correlated: Tensor
    blown_up: Tensor
    averages: Averages
    true_averages: Averages
    shown: dict[int, Tensor]
    """By lead, the first rollout's first channel: the truth, and then the model."""


@dataclass(frozen=True)
class LongRollouts:
    """Rollouts that run on far past any truth."""

    energy: Tensor
    """The energy, [rollouts, checks], from the true first frame on. It is NaN once a rollout has blown up."""
    checked_at: list[int]
    averages: Averages


def compare(
    present: Tensor, guesses: Iterator[Tensor], truths: Iterator[Tensor], horizon: int, physics: Physics
) -> ComparedRollouts:
    """All is computed on the device of `present`, and comes to the host at the end."""
    device = present.device
    averages = Averages(physics)
    true_averages = Averages(physics)
    shown = {}
    errors = torch.zeros(2, len(present), horizon, dtype=torch.float64, device=device)
    is_alive = torch.ones(len(present), dtype=torch.bool, device=device)
    is_correlated = torch.ones(2, len(present), dtype=torch.bool, device=device)
    steps_correlated = torch.zeros(2, len(present), device=device)
    last_guess = last_truth = present
    for lead, truth in enumerate(truths, start=1):
        truth = upload(truth, device)
        is_alive &= is_bounded(guess := next(guesses))
        for row, frame in enumerate((guess, present)):
            errors[row, :, lead - 1] = (frame.double() - truth).square().flatten(1).mean(1)
            is_correlated[row] &= correlation(frame, truth) >= LEAST_CORRELATION
        errors[0, :, lead - 1].masked_fill_(~is_alive, WORST_ERROR)
        is_correlated[0] &= is_alive
        steps_correlated += is_correlated
        averages.add(guess, last_guess, is_alive)
        true_averages.add(truth, last_truth)
        last_guess = guess
        last_truth = truth
        if lead in (1, horizon) or lead % -(-horizon // MAX_SNAPSHOTS) == 0:
            shown[lead] = torch.stack([truth[0, 0], guess[0, 0].float()])
    return ComparedRollouts(
        errors=errors.clamp(max=WORST_ERROR).cpu(),
        steps_correlated=steps_correlated.cpu(),
        blown_up=~is_alive.cpu(),
        averages=averages.cpu(),
        true_averages=true_averages.cpu(),
        shown={lead: frames.cpu() for lead, frames in shown.items()},
    )


def run_long(present: Tensor, guesses: Iterator[Tensor], steps: int, physics: Physics) -> LongRollouts:
    """All is computed on the device of `present`. A GPU is asked only at the checks whether any rollout is left."""
    checked_at = [*range(0, steps, CHECK_EVERY), steps]
    energy = torch.full((len(present), len(checked_at)), torch.nan, dtype=torch.float64, device=present.device)
    energy[:, 0] = physics.spectrum(present).sum(1)
    averages = Averages(physics)
    is_alive = torch.ones(len(present), dtype=torch.bool, device=present.device)
    for step in range(1, steps + 1):
        is_alive &= is_bounded(guess := next(guesses))
        # Each step overwrites the one before, so that what stays is the energy at the check.
        energy[:, math.ceil(step / CHECK_EVERY)] = averages.add(guess, present, is_alive).where(is_alive, torch.nan)
        present = guess
        if (present.is_cpu or step % CHECK_EVERY == 0) and not is_alive.any():
            break
    return LongRollouts(energy.cpu(), checked_at, averages.cpu())


def is_bounded(fields: Tensor) -> Tensor:
    return fields.float().square().flatten(1).mean(1) < BLOWN_UP  # and so not NaN
