"""An array's axes: as the user names them, or from its shape where only one reading is likely."""

from collections.abc import Sequence

from lcx.core.errors import UserError

SPACE = "xyz"
ORDER = "btc" + SPACE
LETTERS = "b for trajectory, t for time, c for channel, and x, y and z"
MOST_CHANNELS = 7
FEWEST_FRAMES = 4
LAYOUTS = ("tx", "btx", "txy", "tcx", "txc", "btxy", "btcx", "btxc", "tcxy", "txyc", "bctx", "btcxy", "btxyc", "bctxy")
TIME_LAST = ("xyt", "bxyt", "bxytc", "bcxyt")  # as the FNO's data sets have it
STATES = ("x", "cx", "xc", "bx", "bcx", "bxc", "xy", "cxy", "xyc", "bxy", "bcxy", "bxyc")


def no_time_axis(finding: str, *, may_be_misread: bool = False) -> UserError:
    otherwise = " If one of them is time, say which with data.axes." * may_be_misread
    return UserError(
        f"{finding}: the data has no time axis. lcx learns to step fields forward in time, so it cannot learn a steady "
        f"state or a map from one field to another. Join frames that are stored apart along an axis of time.{otherwise}"
    )


def letters_of(axes: str) -> str:
    """`axes` as the user typed them: btxy, or B,T,X,Y."""
    letters = "".join(filter(str.isalpha, axes.lower()))
    space = "".join(axis for axis in SPACE if axis in letters)
    if len(set(letters) & set(ORDER)) != len(letters) or space not in ("x", "xy", "xyz"):
        raise UserError(f"data.axes={axes} must have an x, a y if it has a z, and no letter twice: {LETTERS}.")
    return letters


def require_axes(axes: str, name: str, shape: Sequence[int]) -> str:
    if len(letters := letters_of(axes)) != len(shape):
        raise UserError(f"data.axes={axes} does not fit {name}, of shape {list(shape)}. Give a letter for each axis.")
    return letters


def of_trajectories(name: str, shape: Sequence[int], dimensions: int | None = None) -> str:
    """`dimensions` are those of a saved run's grid."""
    if len(shape) < 2:
        raise no_time_axis(f"{name} has shape {list(shape)}")
    likely = [axes for axes in LAYOUTS if _is_likely(axes, shape)]
    if not any("y" in axes and _is_square(axes, shape) for axes in likely):
        likely += [axes for axes in TIME_LAST if _is_likely(axes, shape) and _is_square(axes, shape)]
    volumes = [axes for axes in _volumes(LAYOUTS) if _is_likely(axes, shape)]
    if dimensions == 3:
        likely = volumes
    elif dimensions is None:
        likely += [axes for axes in volumes if not likely or _is_square(axes, shape)]
    return _the_only(likely, name, shape)


def of_states(
    name: str, shape: Sequence[int], channels: int | None, grids: Sequence[Sequence[int]], usual: str | None
) -> str:
    """The axes of an array on the first of `grids` that fits. Its channels are known unless others lie beside it.

    `usual` are the axes that the user stated, perhaps for the training data. A state is a part of that, in its order.
    """
    for grid in grids:
        if readings := _state_readings(shape, channels, grid, usual):
            return _the_only(readings, name, shape)
    raise UserError(
        f"{name} has shape {list(shape)}, but the model learned on a grid of {list(grids[0])}. "
        f"Give a state of shape {[channels or 1, *grids[0]]}, or trajectories as in training."
    )


def _state_readings(shape: Sequence[int], channels: int | None, grid: Sequence[int], usual: str | None) -> list[str]:
    def fits(axes: str) -> bool:
        sizes = dict(zip(axes, shape, strict=False))
        has_grid = [sizes[axis] for axis in SPACE if axis in sizes] == list(grid)
        return len(axes) == len(shape) and has_grid and sizes.get("c", 1) == (channels or sizes.get("c", 1))

    parts = [usual, usual.replace("b", ""), usual.replace("b", "").replace("t", "")] if usual else []
    if stated := next(filter(fits, parts[::2]), None):
        return [stated]
    common = [*STATES, *LAYOUTS, *TIME_LAST]
    space = "".join(axis for axis in usual or "" if axis in SPACE)
    in_order = str.maketrans(SPACE[: len(space)], space) if len(space) == len(grid) else {}
    fitting = list(filter(fits, [*parts, *(axes.translate(in_order) for axes in (*common, *_volumes(common)))]))
    # Readings that differ only in what they call an axis of size 1 come to the same.
    distinct = {tuple(a for a, size in zip(axes, shape, strict=True) if size > 1): axes for axes in reversed(fitting)}
    return sorted(distinct.values())


def _volumes(planes: Sequence[str]) -> list[str]:
    return [axes.replace("xy", "xyz") for axes in planes if "y" in axes]


def _is_likely(axes: str, shape: Sequence[int]) -> bool:
    sizes = dict(zip(axes, shape, strict=False))
    return (
        len(axes) == len(shape)
        and sizes["t"] >= FEWEST_FRAMES
        and sizes.get("c", 1) <= MOST_CHANNELS
        and all(sizes[axis] > MOST_CHANNELS for axis in SPACE if axis in sizes)
    )


def _is_square(axes: str, shape: Sequence[int]) -> bool:
    """Or a cube."""
    return len({size for axis, size in zip(axes, shape, strict=True) if axis in SPACE}) == 1


def _the_only(likely: Sequence[str], name: str, shape: Sequence[int]) -> str:
    if len(likely) == 1:
        return likely[0]
    remedy = " or ".join(f"data.axes={axes}" for axes in likely) or "data.axes, such as btcxy"
    raise UserError(
        f"The axes of {name}, of shape {list(shape)}, are unclear. Name them with {remedy}: {LETTERS}. "
        "Data that has no time axis cannot be emulated."
    )
