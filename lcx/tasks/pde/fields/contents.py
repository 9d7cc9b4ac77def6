"""What a file holds: the fields that are read, and the arrays that are not."""

import re
from dataclasses import dataclass, field

from lcx.tasks.pde.fields.arrays import Field

# Why an array is left out. Each follows the arrays' names in a sentence.
NOT_LISTED = "not in data.fields"
NOT_A_FIELD = "fewer axes than the fields, and the models take no masks or parameters"
NOT_IN_LAYOUT = "no part of the layout's fields, and the models take no masks or parameters"
CONSTANT = "constant in time or along an axis, and the models take no masks or parameters"
PICKLED = "Python objects, which are unsafe to read"
COORDINATES = "coordinates"

COORDINATE_NAME = re.compile(r"(.*/)?([txyz](-coordinate)?|time)|dimensions/.*")


@dataclass(frozen=True)
class Contents:
    bundles: list[list[Field]]
    """The fields of a bundle lie side by side as channels, and the bundles follow each other as trajectories."""
    periodic: bool | None = None
    """Whether the domain is periodic, or None if the file does not say."""
    left_out: dict[str, str] = field(default_factory=dict)
    """The reason for each array that is not read, by its name."""
