"""Whether a saved model can take some data."""

from collections.abc import Sequence

from lcx.core.errors import UserError
from lcx.tasks.pde.fields.contents import ROLES
from lcx.tasks.pde.spec import FieldSpec

LEAST_REFINEMENT = 1.25  # a grid with a few more cells is more likely the same one with its edges


def is_finer(grid: Sequence[int], than: Sequence[int]) -> bool:
    """Whether every axis is refined by the same factor."""
    if len(grid) != len(than) or grid[0] < LEAST_REFINEMENT * than[0]:
        return False
    return all(size * than[0] == other * grid[0] for size, other in zip(grid, than, strict=True))


def require_same_fields(saved: FieldSpec, spec: FieldSpec) -> None:
    """A finer grid will do if the same part of the domain is kept. The task knows whether its model can take it."""
    is_refined = is_finer(spec.grid, saved.trained_grid) and _keep_the_same_part(saved, spec)
    has_grid = spec.grid in (saved.grid, saved.trained_grid) or is_refined
    if not has_grid or (len(saved.channels), saved.wraps) != (len(spec.channels), spec.wraps):
        raise UserError(
            f"The model learned {_described(saved)}, but this data has {_described(spec)}. Train a new run on it."
        )
    saved.require_order(spec.channels)
    for role in ROLES:
        learned = saved.given_channels(role)
        found = spec.given_channels(role)
        if len(learned) != len(found) or (learned != found and sorted(learned) == sorted(found)):
            raise UserError(f"The model learned with {learned} as data.{role}, and this data gives {found}.")


def _keep_the_same_part(saved: FieldSpec, spec: FieldSpec) -> bool:
    """To within a cell, which a crop may have cut off as a repeated edge."""
    shares = (
        [size * each.coarsen / stored for size, stored in zip(each.grid, each.stored_grid, strict=True)]
        for each in (saved, spec)
    )
    return all(abs(old - new) * size <= 1 for old, new, size in zip(*shares, saved.stored_grid, strict=True))


def _described(spec: FieldSpec) -> str:
    if spec.periodic_axes is None:
        return f"{spec.channels} on a {'periodic ' * spec.periodic}grid of {spec.grid}"
    return f"{spec.channels} on a grid of {spec.grid} whose axes wrap as {spec.wraps}"
