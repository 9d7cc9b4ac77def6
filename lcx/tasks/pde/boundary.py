"""Whether each axis of a domain is periodic, told from its frames.

On a periodic domain, the seam between the last cell and the first is a place like any other. So the fluctuations on its
two sides go together as those of other neighbours do, and they pass over it with no jump or kink.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from lcx.tasks.pde.fields.axes import SPACE

DEPTH = 4  # cells that are looked at on each side of the seam
MOST_LINES = 512  # of cells across the seam, in one frame
MOST_ROUGHNESS = 1.3  # of the differences across the seam, over the mean of those near it
LEAST_CORRELATION = 0.2
SIGNIFICANCE = 4  # standard errors by which a correlation must exceed 0, and a roughness 1


class Boundary(NamedTuple):
    periodic: bool | None
    """None where nothing shows which it is."""
    reason: str
    """It completes "The axis is periodic, ..." or "The axis is not periodic, ..."."""


def boundaries_of(frames: Iterable[np.ndarray]) -> list[Boundary]:
    """The boundary along each axis. Each frame is [channels, *grid]."""
    seams: dict[str, list[np.ndarray]] = {}
    for frame in frames:
        for axis, letter in enumerate(SPACE[: frame.ndim - 1], start=1):
            seams.setdefault(letter, [])
            if frame.shape[axis] >= 2 * DEPTH:
                lines = np.moveaxis(frame.take(range(-DEPTH, DEPTH), axis), axis, -1).reshape(len(frame), -1, 2 * DEPTH)
                kept = np.linspace(0, lines.shape[1] - 1, min(lines.shape[1], MOST_LINES)).round().astype(int)
                seams[letter].append(lines[:, kept])
    too_small = Boundary(None, "since the grid is too small to tell")
    return [_along(letter, np.stack(cells, axis=1)) if cells else too_small for letter, cells in seams.items()]


def described(boundaries: Sequence[Boundary]) -> str:
    """For `lcx check`."""
    if len({bool(each.periodic) for each in boundaries}) == 1:
        clearest = min(boundaries, key=lambda each: each.periodic is None)
        return f"{'periodic' if clearest.periodic else 'not periodic'}, {clearest.reason}"
    by_axis = zip(SPACE, boundaries, strict=False)
    return "; ".join(f"{'not ' * (not each.periodic)}periodic along {axis}, {each.reason}" for axis, each in by_axis)


def _along(letter: str, cells: np.ndarray) -> Boundary:
    """One axis's boundary, from cells of [channels, frames, lines, 2 * DEPTH] with the seam in their middle."""
    changes = np.nan_to_num(cells.astype(np.float64) - cells[:, :1])  # exactly 0 where nothing changes, or is missing
    fluctuations = (changes - changes.mean(1, keepdims=True)).reshape(len(cells), -1, 2 * DEPTH)
    moving = [lines for lines in fluctuations if lines.any()]
    if moving and all(_repeats_its_edge(lines) for lines in moving):
        return Boundary(
            False,
            f"since the first and last cells along {letter} change alike or not at all in the training frames, as at "
            "walls (if they are one cell stored twice, cut one off with data.crop)",
        )
    if any(_has_a_break(lines) for lines in moving):
        return Boundary(False, f"since the training frames do not join across the edges of {letter}")
    if any(_is_correlated(lines) for lines in moving):
        return Boundary(True, "since the training frames join across the edges")
    return Boundary(None, f"since the training frames do not show whether the edges of {letter} join")


def _repeats_its_edge(lines: np.ndarray) -> bool:
    steps = np.abs(np.diff(lines)).mean(0)
    return bool(steps[DEPTH - 1] < 1e-3 * steps.mean())


def _has_a_break(lines: np.ndarray) -> bool:
    """Whether one channel's lines, [lines, 2 * DEPTH], jump, bend or lose their correlation at the seam."""
    if _is_rough(lines, order=1) or _is_rough(lines, order=2):
        return True
    correlations = _correlations(lines)
    least_inside = np.delete(correlations, DEPTH - 1).min()
    return bool(correlations[DEPTH - 1] < least_inside - (1 - least_inside) / 2 - 0.1)


def _is_correlated(lines: np.ndarray) -> bool:
    return bool(_correlations(lines)[DEPTH - 1] > max(LEAST_CORRELATION, SIGNIFICANCE / len(lines) ** 0.5))


def _is_rough(lines: np.ndarray, order: int) -> bool:
    """Whether differences of that order are larger across the seam than near it.

    Each line counts the same, so that a few shocks that lie on the seam decide nothing.
    """
    sizes = np.abs(np.diff(lines, order))
    sizes = sizes[sizes.any(1)]
    if not len(sizes):
        return False
    ratios = sizes[:, DEPTH - order : DEPTH].mean(1) / sizes.mean(1)
    return bool(ratios.mean() > max(MOST_ROUGHNESS, 1 + SIGNIFICANCE * ratios.std() / len(ratios) ** 0.5))


def _correlations(lines: np.ndarray) -> np.ndarray:
    """The correlation of each cell with the next. It is 0 beside a cell that never changes."""
    norms = np.linalg.norm(lines, axis=0)
    units = lines / np.where(norms > 0, norms, 1)
    return (units[:, 1:] * units[:, :-1]).sum(0)
