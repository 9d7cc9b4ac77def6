"""What a step of the model is given besides its frames: static fields, parameters, forcing and the mask."""

from typing import NamedTuple

from torch import Tensor


class Conditions(NamedTuple):
    """One step's inputs that are never predicted, standardised. A width is 0 where the data has none."""

    fields: Tensor
    """[batch, spec.condition_channels, *grid]: the static fields, and the forcing at the step's start and its end."""
    parameters: Tensor
    """[batch, len(spec.parameters)]."""
    mask: Tensor | None
    """[batch, channels, *grid]. It is true at the cells that stay as they are."""
