"""An array's axes: as the user names them, or from its shape where only one reading is likely."""

from collections.abc import Sequence

from lcx.core.errors import UserError

ORDER = "btcxy"
LETTERS = "b for trajectory, t for time, c for channel, and x and y"
MOST_CHANNELS = 7
FEWEST_FRAMES = 4
LAYOUTS = ("tx", "btx", "txy", "tcx", "txc", "btxy", "btcx", "btxc", "tcxy", "txyc", "bctx", "btcxy", "btxyc", "bctxy")
TIME_LAST = ("xyt", "bxyt", "bxytc", "bcxyt")  # as the FNO's data sets have it
STATES = ("x", "cx", "xc", "bx", "bcx", "bxc", "xy", "cxy", "xyc", "bxy", "bcxy", "bxyc")


def letters_of(axes: str) -> str:
    """`axes` as the user typed them: btxy, or B,T,X,Y."""
    letters = "".join(filter(str.isalpha, axes.lower()))
    if len(set(letters) & set(ORDER)) != len(letters) or "x" not in letters:
        raise UserError(f"data.axes={axes} must have an x, and no letter twice: {LETTERS}.")
    return letters


def require_axes(axes: str, name: str, shape: Sequence[int]) -> str:
    if len(letters := letters_of(axes)) != len(shape):
        raise UserError(f"data.axes={axes} does not fit {name}, of shape {list(shape)}. Give a letter for each axis.")
    return letters


def of_trajectories(name: str, shape: Sequence[int]) -> str:
    likely = [axes for axes in LAYOUTS if _is_likely(axes, shape)]
    if not any("y" in axes and _is_square(axes, shape) for axes in likely):
        likely += [axes for axes in TIME_LAST if _is_likely(axes, shape) and _is_square(axes, shape)]
    return _the_only(likely, name, shape)


def of_states(name: str, shape: Sequence[int], channels: int | None, grid: Sequence[int], usual: str | None) -> str:
    """The axes of an array whose grid is known, and its channels too unless others lie beside it.

    `usual` are the axes that the user stated, perhaps for the training data. A state is a part of that, in its order.
    """

    def fits(axes: str) -> bool:
        sizes = dict(zip(axes, shape, strict=False))
        has_grid = [sizes[axis] for axis in "xy" if axis in sizes] == list(grid)
        return len(axes) == len(shape) and has_grid and sizes.get("c", 1) == (channels or sizes.get("c", 1))

    parts = [usual, usual.replace("b", ""), usual.replace("b", "").replace("t", "")] if usual else []
    if stated := next(filter(fits, parts[::2]), None):
        return stated
    readings = [*parts, *STATES, *LAYOUTS, *TIME_LAST]
    if usual and usual.find("x") > usual.find("y") >= 0:
        readings = [*parts, *(axes.replace("xy", "yx") for axes in readings[len(parts) :])]
    if not (fitting := list(filter(fits, readings))):
        raise UserError(
            f"{name} has shape {list(shape)}, but the model learned on a grid of {list(grid)}. "
            f"Give a state of shape {[channels or 1, *grid]}, or trajectories as in training."
        )
    # Readings that differ only in what they call an axis of size 1 come to the same.
    distinct = {tuple(a for a, size in zip(axes, shape, strict=True) if size > 1): axes for axes in reversed(fitting)}
    return _the_only(sorted(distinct.values()), name, shape)


def _is_likely(axes: str, shape: Sequence[int]) -> bool:
    sizes = dict(zip(axes, shape, strict=False))
    return (
        len(axes) == len(shape)
        and sizes["t"] >= FEWEST_FRAMES
        and sizes.get("c", 1) <= MOST_CHANNELS
        and all(sizes[axis] > MOST_CHANNELS for axis in "xy" if axis in sizes)
    )


def _is_square(axes: str, shape: Sequence[int]) -> bool:
    return shape[axes.index("x")] == shape[axes.index("y")]


def _the_only(likely: Sequence[str], name: str, shape: Sequence[int]) -> str:
    if len(likely) == 1:
        return likely[0]
    remedy = " or ".join(f"data.axes={axes}" for axes in likely) or "data.axes, such as btcxy"
    raise UserError(
        f"The axes of {name}, of shape {list(shape)}, are unclear. Name them with {remedy}: {LETTERS}. "
        "Fields have one or two dimensions."
    )
