"""Writing rollouts to a file as they are made, so that their length is limited only by the disk."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import h5py
import torch
from torch import Tensor

from lcx.core.files import atomically
from lcx.tasks.pde.fields.writing import Write, frame_writer
from lcx.tasks.pde.rollouts import is_bounded
from lcx.tasks.pde.spec import FieldSpec

log = logging.getLogger(__name__)


def write_rollouts(
    bundles: Iterator[tuple[range, Iterator[Tensor]]], count: int, steps: int, spec: FieldSpec, output: Path
) -> None:
    """Writes [trajectories, steps, channels, *grid], in the data's units. A rollout is NaN from where it blew up."""
    blew_up_at: dict[int, int] = {}
    with atomically(output) as draft, _writer(draft, (count, steps, len(spec.channels), *spec.grid), spec) as write:
        for indices, frames in bundles:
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
