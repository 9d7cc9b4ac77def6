"""Which static fields are masks, and which of their values marks the masked cells.

Files disagree on whether 1 means solid or fluid, so neither a name nor a convention decides it. A static field with two
values is a mask if the frames stand still wherever it has one of them, and move where it has the other.
"""

import logging
import re
from collections.abc import Iterator, Sequence

import numpy as np

from lcx.core.errors import UserError
from lcx.core.options import Auto
from lcx.tasks.pde.fields.trajectories import Trajectories, Trajectory
from lcx.tasks.pde.spec import Mask
from lcx.tasks.pde.splits import Segment

log = logging.getLogger(__name__)

MOST_TRAJECTORIES = 256  # that are looked at
FRAMES = 4  # of each, spread through it
STILL = 1e-6  # of the largest change in the other cells; below it lies a solver's round-off
MASK_NAME = re.compile(r"mask|obstacle|solid|land|lsm", re.IGNORECASE)
REMEDY = "add data.mask={} and data.masked_value=V, where V is its value in the cells that are to be held"


def find_masks(
    trajectories: Trajectories, training: Sequence[Segment], name: str | None, value: float | Auto
) -> list[Mask]:
    """The masks that `data.mask` and `data.masked_value` ask for, as `name` and `value`."""
    static = trajectories.given_channels("static")
    if name is None or not static:
        return []
    if name != "auto" and name not in static:
        raise UserError(f"data.mask={name} has several channels. Save the mask as an array of its own.")
    places = range(len(static)) if name == "auto" else [static.index(name)]
    members = [(trajectories.members[segment.trajectory], segment) for segment in _some(training)]
    if value != "auto":
        if not any((member.read_given("static")[places[0]] == np.float32(value)).any() for member, _ in members):
            raise UserError(f"No cell of {name} is {value:g} in the training data. Change data.masked_value.")
        return [Mask(static=places[0], value=value, holds=[True] * len(trajectories.channels), is_stated=True)]

    masks = []
    for place, largest in _largest_changes(members, places).items():
        found = list(_masks_shown(place, largest))
        masks += found
        unclear = f"{static[place]} does not part the cells that never change in the training frames from the others"
        if not found and name != "auto":
            raise UserError(f"{unclear}, so lcx cannot tell which are masked. To say so, {REMEDY.format(name)}.")
        if not found and MASK_NAME.search(static[place]):
            log.warning("%s, so it is fed in and masks nothing. Otherwise %s.", unclear, REMEDY.format(static[place]))
    return masks


def require_still(trajectories: Trajectories, segments: Sequence[Segment], masks: Sequence[Mask]) -> None:
    """Refuses data that moves in cells that are to be held, as it does under a mask of the other polarity."""
    if not (found := [mask for mask in masks if not mask["is_stated"]]):
        return
    for segment in _some(segments):
        member = trajectories.members[segment.trajectory]
        changes = _changes(member, segment)
        static = member.read_given("static")
        for mask in found:
            held = changes[mask["holds"]]
            inside = held[:, static[mask["static"]] == np.float32(mask["value"])]
            if inside.max(initial=0) > STILL * held.max():
                name = trajectories.given_channels("static")[mask["static"]]
                raise UserError(
                    f"The cells where {name} is {mask['value']:g} are masked, since they never change in training, but "
                    f"they change in {trajectories.place_of(segment.trajectory)}. Check that its mask means the same, "
                    f"or train with data.mask=null."
                )


def _some(segments: Sequence[Segment]) -> Sequence[Segment]:
    return segments[:: -(-len(segments) // MOST_TRAJECTORIES)]


def _changes(member: Trajectory, segment: Segment) -> np.ndarray:
    """How far each cell gets from its first value, [channels, *grid]."""
    times = np.unique(np.linspace(segment.start, segment.stop - 1, FRAMES).round().astype(int)).tolist()
    frames = (member.read(slice(at, at + 1))[0] for at in times)
    first = next(frames)
    changes = np.zeros_like(first)
    for frame in frames:
        changes = np.fmax(changes, np.abs(frame - first))
    return changes


def _largest_changes(
    members: Sequence[tuple[Trajectory, Segment]], places: Sequence[int]
) -> dict[int, dict[float, np.ndarray]]:
    """By static channel and then by its value, each field's largest change. Past three, values are not followed."""
    largest: dict[int, dict[float, np.ndarray]] = {place: {} for place in places}
    for member, segment in members:
        if not (open_places := [place for place in places if len(largest[place]) <= 2]):
            break
        changes = _changes(member, segment)
        static = member.read_given("static")
        for place in open_places:
            for value in np.unique(static[place][np.isfinite(static[place])])[:3].tolist():
                here = changes[:, static[place] == value].max(1)
                largest[place][value] = np.maximum(here, largest[place].get(value, 0))
    return largest


def _masks_shown(place: int, largest: dict[float, np.ndarray]) -> Iterator[Mask]:
    if len(largest) != 2:
        return
    for value, other in zip(largest, reversed(largest), strict=True):
        holds = (largest[value] <= STILL * largest[other]) & (largest[other] > 0)
        if holds.any():
            yield Mask(static=place, value=value, holds=holds.tolist(), is_stated=False)
