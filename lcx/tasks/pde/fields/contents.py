"""What a reader is asked for, and what it finds in a file."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, get_args

from lcx.tasks.pde.fields.arrays import Field, Stored
from lcx.tasks.pde.fields.packing import Packing

Role = Literal["static", "forcing", "parameters"]
"""The kinds of array that are given to the model and never predicted. Each is a key of the data's config."""
ROLES: tuple[Role, ...] = get_args(Role)

AxesOf = Callable[[str, Sequence[int]], str]
"""A function from an array's name and shape to its axes."""

# Why an array is left out. Each follows the arrays' names in a sentence.
NOT_LISTED = "not in data.fields or data.forcing"
NOT_A_FIELD = "not in data.static, data.parameters or data.forcing"
NOT_IN_LAYOUT = "no part of the layout's fields, and not in data.forcing"
ALWAYS_THE_SAME = "the same for every trajectory"
NOT_NUMBERS = "not plain numbers"
COORDINATES = "coordinates"

COORDINATE_NAME = re.compile(r"(.*/)?([txyz](-coordinate)?|time)|dimensions/.*")


@dataclass(frozen=True)
class Request:
    axes_of: AxesOf
    """It is asked only about an array whose file does not say."""
    fields: Sequence[str] | None = None
    stated: str | None = None
    """The axes that the user gave."""
    given: Mapping[Role, Sequence[str] | None] = field(default_factory=dict)
    """The arrays for each role. None stands for those that the file's layout declares."""
    mask: str | None = None
    """An array that is static, whether or not it is among those."""
    for_prediction: bool = False
    """Whether the file holds states to start from, which need no time axis."""
    learned_channels: Sequence[str] = ()
    learned_axes: Sequence[str] = ()
    """The names that a saved run knows the grid's axes by."""
    learned_on_grid: Mapping[str, bool] = field(default_factory=dict)
    """For each array that a saved run was given, whether it had a grid."""

    @property
    def given_names(self) -> set[str]:
        return {name for names in (*self.given.values(), [self.mask]) for name in names or () if name}


class Found(NamedTuple):
    """An array of a file, before it has a role."""

    array: Stored
    packing: Packing | None = None
    axes: str | None = None
    """None unless the file says."""
    attributes: Mapping[str, Any] = {}


class Bundle(NamedTuple):
    """Fields that lie side by side as channels."""

    fields: list[Field]
    find: Callable[[str], Found | None] = lambda _name: None
    """A function from a name to an array that goes with these fields."""
    axis_names: Mapping[str, str] = {}
    """By letter, what the file calls an axis."""


@dataclass(frozen=True)
class Contents:
    bundles: list[Bundle]
    """They follow each other as trajectories."""
    periodic: tuple[bool, ...] | None = None
    """Whether each axis is periodic, or None if the file does not say."""
    left_out: dict[str, str] = field(default_factory=dict)
    """The reason for each array that is not a field, by its name."""
    declared: Mapping[Role, list[str]] = field(default_factory=dict)
    """The arrays that have a role by the file's layout."""
    is_rollout: bool = False
    """Whether `lcx predict` wrote it, so that its frames are one step of the model apart."""
