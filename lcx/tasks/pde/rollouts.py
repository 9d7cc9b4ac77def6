"""What is kept of a bundle of rollouts: sums, and a few frames to draw. None of it grows with a rollout's frames."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from lcx.core.transfer import upload
from lcx.tasks.pde.masks import free_mean, zeroed
from lcx.tasks.pde.physics import Averages, Physics, correlation, variance

WORST_ERROR = 100.0  # what a frame's squared error counts at most; an unrelated state has about 2
WORST_DRIFT = WORST_ERROR**0.5
BLOWN_UP = 1e6  # a scaled mean square
LEAST_CORRELATION = 0.8
CHECK_EVERY = 100  # steps of a long rollout
MAX_SNAPSHOTS = 25


@dataclass(frozen=True)
class ComparedRollouts:
    """Rollouts beside their truth, in scaled units. An axis of 2 holds the model, and then persistence."""

    errors: Tensor
    """The mean squared errors, [2, rollouts, leads, channels]."""
    variances: Tensor
    """The truth's variances over space, [rollouts, leads, channels]."""
    steps_correlated: Tensor
    blown_up: Tensor
    drift: Tensor
    """How far each channel's mean over space has moved by the last lead, [rollouts, channels]."""
    true_drift: Tensor
    """The same for the truth, at the lead where it is largest."""
    averages: Averages
    true_averages: Averages
    shown: dict[int, Tensor]
    """By lead, the first rollout's first channel: the truth, and then the model. Of three axes, the middle plane."""
    draft_errors: Tensor | None = None
    """As `hierarchy.draft_errors` gives them."""


@dataclass(frozen=True)
class LongRollouts:
    """Rollouts that run on far past any truth."""

    energy: Tensor
    """The energy, [rollouts, checks], from the true first frame on. It is NaN once a rollout has blown up."""
    checked_at: list[int]
    drift: Tensor
    averages: Averages


def compare(
    present: Tensor,
    guesses: Iterator[Tensor],
    truths: Iterator[Tensor],
    horizon: int,
    physics: Physics,
    mask: Tensor | None = None,
) -> ComparedRollouts:
    """All is computed on the device of `present`, and comes to the host at the end."""
    device = present.device
    rollouts, channels = present.shape[:2]
    averages = Averages(physics)
    true_averages = Averages(physics)
    shown = {}
    errors = torch.zeros(2, rollouts, horizon, channels, dtype=torch.float64, device=device)
    variances = torch.zeros_like(errors[0])
    true_drift = torch.zeros_like(variances[:, 0])
    is_alive = torch.ones(rollouts, dtype=torch.bool, device=device)
    is_correlated = torch.ones(2, rollouts, dtype=torch.bool, device=device)
    steps_correlated = torch.zeros(2, rollouts, device=device)
    last_guess = last_truth = present
    for lead, truth in enumerate(truths, start=1):
        truth = upload(truth, device)
        is_alive &= is_bounded(guess := next(guesses))
        for row, frame in enumerate((guess, present)):
            errors[row, :, lead - 1] = free_mean((frame.double() - truth).square(), mask)
            is_correlated[row] &= correlation(frame, truth, mask) >= LEAST_CORRELATION
        errors[0, :, lead - 1].masked_fill_(~is_alive[:, None], WORST_ERROR)
        variances[:, lead - 1] = variance(truth, mask)
        true_drift = true_drift.maximum(_drift(truth, present, mask))
        is_correlated[0] &= is_alive
        steps_correlated += is_correlated
        averages.add(guess, last_guess, mask, is_alive)
        true_averages.add(truth, last_truth, mask)
        last_guess = guess
        last_truth = truth
        if lead in (1, horizon) or lead % -(-horizon // MAX_SNAPSHOTS) == 0:
            shown[lead] = torch.stack([_drawn_part(truth, mask), _drawn_part(guess, mask)])
    return ComparedRollouts(
        errors=errors.cpu(),
        variances=variances.cpu(),
        steps_correlated=steps_correlated.cpu(),
        blown_up=~is_alive.cpu(),
        drift=_drift(last_guess, present, mask).where(is_alive[:, None], WORST_DRIFT).cpu(),
        true_drift=true_drift.cpu(),
        averages=averages.cpu(),
        true_averages=true_averages.cpu(),
        shown={lead: frames.cpu() for lead, frames in shown.items()},
    )


def run_long(
    present: Tensor, guesses: Iterator[Tensor], steps: int, physics: Physics, mask: Tensor | None = None
) -> LongRollouts:
    """All is computed on the device of `present`. A GPU is asked only at the checks whether any rollout is left."""
    checked_at = [*range(0, steps, CHECK_EVERY), steps]
    energy = torch.full((len(present), len(checked_at)), torch.nan, dtype=torch.float64, device=present.device)
    energy[:, 0] = physics.spectrum(zeroed(present, mask)).sum(1)
    averages = Averages(physics)
    is_alive = torch.ones(len(present), dtype=torch.bool, device=present.device)
    last = present
    for step in range(1, steps + 1):
        is_alive &= is_bounded(guess := next(guesses))
        latest = averages.add(guess, last, mask, is_alive)
        # Each step overwrites the one before, so that what stays is the energy at the check.
        energy[:, math.ceil(step / CHECK_EVERY)] = latest.where(is_alive, torch.nan)
        last = guess
        if (present.is_cpu or step % CHECK_EVERY == 0) and not is_alive.any():
            break
    drift = _drift(last, present, mask).where(is_alive[:, None], WORST_DRIFT)
    return LongRollouts(energy.cpu(), checked_at, drift.cpu(), averages.cpu())


def is_bounded(fields: Tensor) -> Tensor:
    return fields.float().square().flatten(1).mean(1) < BLOWN_UP  # and so not NaN


def _drift(fields: Tensor, first: Tensor, mask: Tensor | None) -> Tensor:
    return free_mean(fields.double() - first, mask).abs().clamp(max=WORST_DRIFT)


def _drawn_part(fields: Tensor, mask: Tensor | None) -> Tensor:
    """The first rollout's first channel, with NaN at its masked cells."""
    field = fields[0, 0].float()
    if mask is not None:
        field = field.masked_fill(mask[0, 0], torch.nan)
    return field[..., field.shape[-1] // 2] if field.ndim == 3 else field
