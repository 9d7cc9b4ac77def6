"""What a step of the model is given besides its frames: static fields, parameters, forcing and the mask."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from lcx.core.transfer import upload
from lcx.tasks.pde.spec import FieldSpec


class Conditions(NamedTuple):
    """One step's inputs that are never predicted, standardised. A width is 0 where the data has none."""

    fields: Tensor
    """[batch, spec.condition_channels, *grid]: the static fields, and the forcing at the step's start and its end."""
    parameters: Tensor
    """[batch, len(spec.parameters)]."""
    mask: Tensor | None
    """[batch, channels, *grid]. It is true at the cells that stay as they are."""


class ConditionReader:
    def __init__(self, spec: FieldSpec) -> None:
        self.spec = spec

    def __call__(self, places: Sequence[tuple[int, int]], device: torch.device) -> Iterator[Conditions]:
        """The conditions of each step from some trajectories' frames on."""
        fields = upload(torch.empty(len(places), 0, *self.spec.grid), device)
        return itertools.repeat(Conditions(fields, upload(torch.empty(len(places), 0), device), None))
