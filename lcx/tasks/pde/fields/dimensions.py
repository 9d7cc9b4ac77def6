"""The letter of each named dimension of a NetCDF or Zarr variable, by its name and by the CF conventions."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from lcx.core.errors import UserError
from lcx.tasks.pde.fields.axes import MOST_CHANNELS, SPACE, letters_of
from lcx.tasks.pde.fields.contents import Request

NAMES = {
    "t": re.compile(r"t|(.*_)?times?(_.*|\d+)?|steps?|frames?|dates?|days?|months?|years?", re.IGNORECASE),
    "b": re.compile(
        r"b|number|trajectories|(.*_)?(batch|case|ens|ensemble|member|reali[sz]ation|run|sample|sim|simulation|traj"
        r"|trajectory)s?(_id)?",
        re.IGNORECASE,
    ),
    "c": re.compile(r"c|(channel|comp|component|field|var|variable)s?", re.IGNORECASE),
    "space": re.compile(r"n?[xyz](_?[a-z]|_.*)?|n?(lat|lon)(itude|gitude)?", re.IGNORECASE),
}


def kind_of(name: str, attributes: Mapping[str, Any]) -> str | None:
    """One of the keys of NAMES, or None. `attributes` are those of the dimension's coordinate."""
    axis = str(attributes.get("axis", "")).upper()
    if axis == "T" or " since " in str(attributes.get("units")) or str(attributes.get("standard_name")) == "time":
        return "t"
    if axis in ("X", "Y"):
        return "space"
    return next((kind for kind, pattern in NAMES.items() if pattern.fullmatch(name)), None)


def letters_by_dimension(
    shown: str, sizes: Mapping[str, int], kinds: Mapping[str, str | None], request: Request
) -> dict[str, str]:
    """For the dimensions of one variable, in their order.

    One of no known kind numbers trajectories if it comes before time. Otherwise it is space, or channels if short.
    """
    if request.stated and len(letters := letters_of(request.stated)) == len(sizes):
        by_name = dict(zip(sizes, letters, strict=True))
        if not request.for_prediction or all(kinds[name] in (None, _kind(by_name[name])) for name in sizes):
            return by_name
    elif request.stated and not request.for_prediction:
        raise UserError(f"data.axes={request.stated} does not fit {shown}, over {list(sizes)}. Give a letter for each.")

    names = list(sizes)
    time = next((place for place, name in enumerate(names) if kinds[name] == "t"), 0)
    time_leads = not any(kinds[name] == "space" for name in names[:time]) and time < len(names) - 1

    def guessed(name: str) -> str:
        if name in request.learned_axes:
            return "space"
        if sizes[name] == 1 and kinds[name] != "t":
            return "c"
        if kind := kinds[name]:
            return kind
        if time_leads and names.index(name) < time:
            return "b"
        return "c" if sizes[name] <= MOST_CHANNELS else "space"

    found = {name: guessed(name) for name in names}
    space = [name for name in names if found[name] == "space"]
    counts = [list(found.values()).count(kind) for kind in "bt"]
    if max(counts) > 1 or not 1 <= len(space) <= len(SPACE):
        raise UserError(
            f"The dimensions of {shown}, {dict(sizes)}, are unclear. It needs one to three of space, and at most one "
            "each of time and of trajectories. Give a letter for each with data.axes, or stack some with xarray."
        )
    return found | dict(zip(space, _space_letters(space, request), strict=False))


def _kind(letter: str) -> str:
    return "space" if letter in SPACE else letter


def _space_letters(names: Sequence[str], request: Request) -> Sequence[str]:
    """As a saved run knows the names, or else in the stored order."""
    if set(names) == set(request.learned_axes):
        return [SPACE[request.learned_axes.index(name)] for name in names]
    stated = [letter for letter in letters_of(request.stated or "x") if letter in SPACE]
    return stated if len(stated) == len(names) else SPACE
