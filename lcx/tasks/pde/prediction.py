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
from lcx.tasks.pde.fields.writing import Write, frame_writer
from lcx.tasks.pde.rollouts import is_bounded
from lcx.tasks.pde.spec import FieldSpec

log = logging.getLogger(__name__)

Rollouts = Iterator[tuple[range, Iterator[Tensor]]]
"""Batches of trajectories: their indices, and their endless scaled frames, each [batch, channels, *grid]."""


def write_rollouts(rollouts: Rollouts, count: int, steps: int, spec: FieldSpec, output: Path) -> None:
    """Writes [trajectories, steps, channels, *grid], in the data's units. A rollout is NaN from where it blew up."""
    with atomically(output) as draft, _writer(draft, (count, steps, len(spec.channels), *spec.grid), spec) as write:
        _unroll(rollouts, count, steps, spec, write)


def collect_rollouts(rollouts: Rollouts, count: int, steps: int, spec: FieldSpec) -> np.ndarray:
    """The array that `write_rollouts` would write."""
    array = np.empty((count, steps, len(spec.channels), *spec.grid), np.float32)
    _unroll(rollouts, count, steps, spec, lambda index, step, frame: array.__setitem__((index, step), frame))
    return array


def _unroll(rollouts: Rollouts, count: int, steps: int, spec: FieldSpec, write: Write) -> None:
    blew_up_at: dict[int, int] = {}
    for indices, frames in rollouts:
        for step in range(steps):
            scaled = next(frames)
            for index, bounded, frame in zip(indices, is_bounded(scaled), spec.unscaled(scaled), strict=True):
                if not bounded:
                    blew_up_at.setdefault(index, step + 1)
                write(index, step, (torch.full_like(frame, math.nan) if index in blew_up_at else frame).numpy())
    if blew_up_at:
        log.warning(
            "%d of %d rollouts blew up, the first at step %d. They are NaN from there on.",
            *(len(blew_up_at), count, min(blew_up_at.values())),
        )


@contextmanager
def _writer(path: Path, shape: tuple[int, ...], spec: FieldSpec) -> Iterator[Write]:
    if path.suffix.lower() == ".npy":
        with frame_writer(path, shape) as write:
            yield write
        return
    with h5py.File(path, "w", locking=False) as file:
        rollout = file.create_dataset("rollout", shape, "f4")
        rollout.attrs.update(axes="btcxy"[: len(shape)], channels=spec.channels)
        yield lambda index, step, frame: rollout.__setitem__((index, step), frame)
