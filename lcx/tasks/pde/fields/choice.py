"""Choosing the fields among a file's arrays."""

from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

from lcx.core.errors import UserError, suggest

AxesOf = Callable[[str, Sequence[int]], str]
"""A function from an array's name and shape to its axes."""

FREE_BYTES = 100 * 10**6
"""A file's fields may unpack to this much, however well they are compressed."""


def require_names(path: Path, known: Collection[str], names: Sequence[str] | None) -> None:
    if not known:
        raise UserError(f"{path} holds no field that changes with time.")
    for name in names or ():
        if name not in known:
            raise UserError(f"{path} has no field {name}. {suggest(name, known)}")


def choose(path: Path, shapes: Mapping[str, Sequence[int]], names: Sequence[str] | None) -> Sequence[str]:
    """Unless told, the one array with the most axes. Those with fewer are coordinates, masks and parameters."""
    require_names(path, shapes, names)
    most = max(map(len, shapes.values()))
    chosen = names or [name for name, shape in shapes.items() if len(shape) == most]
    if not names and len(chosen) > 1:
        raise UserError(
            f"{path} has several arrays. List those that are channels, as in data.fields=[{','.join(chosen[:8])}]. "
            "If they are trajectories, stack them, or save a file for each."
        )
    return chosen
