"""The arrays that are given to the model and never predicted: static fields, forcing and parameters."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

from lcx.core.errors import UserError, suggest
from lcx.tasks.pde.fields.arrays import Field
from lcx.tasks.pde.fields.axes import MOST_CHANNELS, SPACE
from lcx.tasks.pde.fields.contents import ROLES, Bundle, Contents, Request, Role

MOST_PARAMETERS = 256  # in one array
FORMS = {
    "static": "the fields' grid, for each trajectory or for all",
    "forcing": "a number or a field for each frame, for each trajectory or for all",
    "parameters": "a number or a row of them for each trajectory",
}


def given_fields(path: Path, contents: Contents, bundle: Bundle, request: Request) -> dict[Role, list[Field]]:
    """The arrays of each role that go with a bundle's fields."""
    given: dict[Role, list[Field]] = {role: [] for role in ROLES}
    like = max(bundle.fields, key=lambda field: field.size("b"))
    for role in ROLES:
        for name in _names(role, contents, request):
            if (found := bundle.find(name)) is None:
                raise _absent(path, name, role, contents, request)
            shown = f"{name} in {path}"
            if (axes := found.axes) is None:
                axes = _axes(name, shown, found.array.shape, role, like, request.learned_on_grid.get(name))
            given[role].append(field := Field(name, found.array, axes, found.packing))
            if not _fits(field, role, like):
                raise _misfit(shown, found.array.shape, role, like)
    return given


def _names(role: Role, contents: Contents, request: Request) -> list[str]:
    if (names := request.given.get(role, ())) is None:
        names = [name for name in contents.declared.get(role, ()) if name not in request.given_names]
    is_added = role == "static" and request.mask not in names
    return [*names, request.mask] if request.mask and is_added else list(names)


def _absent(path: Path, name: str, role: Role, contents: Contents, request: Request) -> UserError:
    if request.for_prediction:
        return UserError(
            f"{path} has no array {name}. The model needs {', '.join(sorted(request.given_names))} beside the state: "
            "save them together under those names, as with numpy.savez, or give a dict of arrays in Python."
        )
    if path.suffix.lower() == ".npy":
        return UserError(f"{path} holds one array, so it has no {name}. Save them together with numpy.savez.")
    others = [each.removeprefix("*/") for each in contents.left_out]
    return UserError(f"{path} has no array {name} for data.{role}. {suggest(name, others) if others else ''}".strip())


def _misfit(shown: str, shape: Sequence[int], role: Role, like: Field) -> UserError:
    return UserError(
        f"{shown} has shape {list(shape)}, but data.{role} takes {FORMS[role]}. The fields have {like.size('b')} "
        f"trajectories of {like.size('t')} frames on a grid of {list(like.grid)}."
    )


def _fits(field: Field, role: Role, like: Field) -> bool:
    """An axis of size 1 is repeated."""
    if 0 in field.array.shape or any(field.size(axis) not in (1, like.size(axis)) for axis in "b" + SPACE):
        return False
    if role == "parameters":
        return all(field.size(axis) == 1 for axis in "t" + SPACE) and field.size("c") <= MOST_PARAMETERS
    if role == "forcing":
        return "t" in field.axes and field.size("t") >= like.size("t")
    return True


def _axes(name: str, shown: str, shape: Sequence[int], role: Role, like: Field, had_grid: bool | None) -> str:
    """The axes of an array whose file does not name them. They have the order of the fields' own."""
    sizes = [size for size in shape if size != 1]

    def fits(axis: str, size: int) -> bool:
        if axis == "c":
            return size <= (MOST_PARAMETERS if role == "parameters" else MOST_CHANNELS)
        return size >= like.size("t") if (axis, role) == ("t", "forcing") else size == like.size(axis)

    def oddness(axes: str) -> tuple[bool, ...]:
        is_long = "t" in axes and sizes[axes.index("t")] != like.size("t")
        is_misnamed = len(axes) == 1 and axes in SPACE and not name.removesuffix("-coordinate").endswith(axes)
        is_unlike_training = had_grid is not None and had_grid != ("x" in axes)
        return is_unlike_training, "c" in axes, role == "static" and "t" in axes, is_long, is_misnamed

    readings = {axes for axes in _readings(role, like) if len(axes) == len(sizes) and all(map(fits, axes, sizes))}
    if not readings:
        raise _misfit(shown, shape, role, like)
    least = min(map(oddness, readings))
    if len(best := sorted(axes for axes in readings if oddness(axes) == least)) > 1:
        raise UserError(
            f"The axes of {shown}, of shape {list(shape)}, could be {' or '.join(best)}. Repeat it along the fields' "
            "other axes, or save it in NetCDF with named dimensions."
        )
    letters = iter(best[0])
    return "".join("c" if size == 1 else next(letters) for size in shape)


def _readings(role: Role, like: Field) -> Iterator[str]:
    order = like.axes.replace("c", "")
    if "t" not in order:
        order = order.replace("b", "bt") if "b" in order else "t" + order
    order = "".join(axis for axis in order if axis == "t" or like.size(axis) > 1)
    space = "".join(axis for axis in order if axis in SPACE)
    if role == "parameters":
        yield from ("", "b", "bc") if "b" in order else ("", "c")
        return
    if role == "static":
        yield from space  # a coordinate
    for kept in (space, space + "t") if role == "static" else ("t", space + "t"):
        for leading in ("", "b"):
            axes = "".join(axis for axis in order if axis in leading + kept)
            yield from itertools.chain([axes], (f"{axes[:at]}c{axes[at:]}" for at in range(len(axes) + 1)))
