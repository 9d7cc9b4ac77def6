"""Choosing the fields among a file's arrays."""

from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

from lcx.core.errors import UserError, suggest
from lcx.tasks.pde.fields import contents
from lcx.tasks.pde.fields.arrays import Field
from lcx.tasks.pde.fields.axes import no_time_axis
from lcx.tasks.pde.fields.contents import Bundle, Contents, Found, Request

FREE_BYTES = 100 * 10**6
"""A file's fields may unpack to this much, however well they are compressed."""
STATE = "state"
"""In a file to predict from, an array of this name holds all channels."""


def require_names(path: Path, known: Collection[str], names: Sequence[str] | None) -> None:
    if not known:
        raise no_time_axis(f"{path} holds no field that changes with time")
    for name in names or ():
        if name not in known:
            raise UserError(f"{path} has no field {name}. {suggest(name, known)}")


def choose(path: Path, shapes: Mapping[str, Sequence[int]], request: Request) -> Sequence[str]:
    """Unless told, the one array with the most axes among those that have no other role."""
    names = request.fields
    if request.for_prediction and STATE in shapes and not (names and set(names) <= shapes.keys()):
        return [STATE]
    free = {name: shape for name, shape in shapes.items() if name not in request.given_names}
    require_names(path, free, names)
    most = max(map(len, free.values()))
    chosen = names or [name for name, shape in free.items() if len(shape) == most]
    if not names and len(chosen) > 1:
        raise UserError(
            f"{path} has several arrays. List those that are channels, as in data.fields=[{','.join(chosen[:8])}]. "
            "If they are trajectories, stack them, or save a file for each."
        )
    return chosen


def plain_contents(
    path: Path, shapes: Mapping[str, Sequence[int] | None], open_array: Callable[[str], Found], request: Request
) -> Contents:
    """The contents of a file that is no more than named arrays. An entry with no shape does not hold numbers."""
    numeric = {name: shape for name, shape in shapes.items() if shape is not None}
    chosen = choose(path, numeric, request)
    axes = {name: request.axes_of(f"{name} in {path}", numeric[name]) for name in chosen}

    def reason(name: str) -> str:
        if name not in numeric:
            return contents.NOT_NUMBERS
        if contents.COORDINATE_NAME.fullmatch(name):
            return contents.COORDINATES
        is_like_a_field = len(numeric[name]) >= min(map(len, axes.values()))
        return contents.NOT_LISTED if is_like_a_field else contents.NOT_A_FIELD

    fields = [Field(name, open_array(name).array, axes[name]) for name in chosen]
    bundle = Bundle(fields, lambda name: open_array(name) if name in numeric else None)
    return Contents([bundle], left_out={name: reason(name) for name in shapes if name not in chosen})
