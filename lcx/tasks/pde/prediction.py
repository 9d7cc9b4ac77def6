"""Writing rollouts to a file as they are made, so that their length is limited only by the disk."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import numpy as np
import torch
from torch import Tensor

from lcx.core.files import atomically
from lcx.tasks.pde.fields.axes import ORDER
from lcx.tasks.pde.fields.writing import Write, frame_writer
from lcx.tasks.pde.initial import InitialStates
from lcx.tasks.pde.netcdf_output import netcdf_writer
from lcx.tasks.pde.rollouts import is_bounded

log = logging.getLogger(__name__)

Rollouts = Iterator[tuple[range, Iterator[Tensor]]]
"""Batches of trajectories: their indices, and their endless scaled frames, each [batch, channels, *grid]."""


def write_rollouts(rollouts: Rollouts, inputs: InitialStates, steps: int, output: Path) -> None:
    """Writes [trajectories, steps, channels, *grid], in the data's units. A rollout is NaN from where it blew up."""
    with atomically(output) as draft, _writer(draft, inputs, steps) as write:
        _unroll(rollouts, inputs, steps, write)


def collect_rollouts(rollouts: Rollouts, inputs: InitialStates, steps: int) -> np.ndarray:
    """The array that `write_rollouts` would write."""
    array = np.empty(_shape(inputs, steps), np.float32)
    _unroll(rollouts, inputs, steps, lambda index, step, frame: array.__setitem__((index, step), frame))
    return array


def _shape(inputs: InitialStates, steps: int) -> tuple[int, ...]:
    return len(inputs), steps, len(inputs.spec.channels), *inputs.spec.grid


def _unroll(rollouts: Rollouts, inputs: InitialStates, steps: int, write: Write) -> None:
    blew_up_at: dict[int, int] = {}
    for indices, frames in rollouts:
        held = inputs.held(indices)
        for step in range(steps):
            scaled = next(frames)
            values = inputs.spec.unscaled(scaled)
            if held:  # exactly, which scaling there and back would not give
                values = torch.where(held.mask, held.values, values)
            for index, bounded, frame in zip(indices, is_bounded(scaled), values, strict=True):
                if not bounded:
                    blew_up_at.setdefault(index, step + 1)
                write(index, step, (torch.full_like(frame, math.nan) if index in blew_up_at else frame).numpy())
    if blew_up_at:
        log.warning(
            "%d of %d rollouts blew up, the first at step %d. They are NaN from there on.",
            *(len(blew_up_at), len(inputs), min(blew_up_at.values())),
        )


@contextmanager
def _writer(path: Path, inputs: InitialStates, steps: int) -> Iterator[Write]:
    shape = _shape(inputs, steps)
    if path.suffix.lower() == ".npy":
        with frame_writer(path, shape) as write:
            yield write
    elif path.suffix.lower() == ".nc":
        with netcdf_writer(path, inputs, steps) as write:
            yield write
    else:
        with h5py.File(path, "w", locking=False) as file:
            rollout = file.create_dataset("rollout", shape, "f4")
            rollout.attrs.update(axes=ORDER[: len(shape)], channels=inputs.spec.channels)
            yield lambda index, step, frame: rollout.__setitem__((index, step), frame)
