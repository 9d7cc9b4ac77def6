"""Telling an array's axes from its shape, where only one reading is likely."""

from collections.abc import Sequence

from lcx.core.errors import UserError
from lcx.data.fields.arrays import LETTERS

MOST_CHANNELS = 7
FEWEST_FRAMES = 4
LAYOUTS = ("tx", "btx", "txy", "tcx", "txc", "btxy", "btcx", "btxc", "tcxy", "txyc", "btcxy", "btxyc")
TIME_LAST = ("xyt", "bxyt", "bxytc", "bcxyt")  # as the FNO's data sets have it
STATES = ("x", "cx", "xc", "bx", "bcx", "bxc", "xy", "cxy", "xyc", "bxy", "bcxy", "bxyc")


def of_trajectories(name: str, shape: Sequence[int]) -> str:
    likely = [axes for axes in LAYOUTS if _is_likely(axes, shape)]
    if not any("y" in axes and _is_square(axes, shape) for axes in likely):
        likely += [axes for axes in TIME_LAST if _is_likely(axes, shape) and _is_square(axes, shape)]
    return _the_only(likely, name, shape)


def of_states(name: str, shape: Sequence[int], channels: int, grid: Sequence[int], usual: str | None) -> str:
    """For a file whose channels and grid are known. `usual` are the axes of the training data, if it stated them."""
    wanted = {"c": channels, **dict(zip("xy", grid, strict=False))}

    def fits(axes: str) -> bool:
        found = {"c": 1} | {axis: size for axis, size in zip(axes, shape, strict=False) if axis in "cxy"}
        return len(axes) == len(shape) and found == wanted

    if usual and fits(usual):
        return usual
    if not (fitting := list(filter(fits, (*STATES, *LAYOUTS, *TIME_LAST)))):
        raise UserError(
            f"{name} has shape {list(shape)}, but the model learned {channels} channel{'s' * (channels > 1)} on a "
            f"grid of {list(grid)}. Give a state of shape {[channels, *grid]}, or trajectories as in training."
        )
    # Readings that differ only in what they call an axis of size 1 come to the same.
    distinct = {
        tuple(axis for axis, size in zip(axes, shape, strict=True) if size > 1): axes for axes in reversed(fitting)
    }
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
