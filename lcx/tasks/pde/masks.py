"""Arithmetic over the cells that are not masked. Fields and masks are [batch, channels, *grid], and None masks none."""

from torch import Tensor


def zeroed(values: Tensor, mask: Tensor | None) -> Tensor:
    return values if mask is None else values.masked_fill(mask, 0)


def free_cells(values: Tensor, mask: Tensor | None) -> Tensor:
    """The number of cells that are not masked, [batch, channels]."""
    if mask is None:
        return values.new_full(values.shape[:2], values.shape[2:].numel())
    return (~mask).flatten(2).sum(2).to(values.dtype)


def free_mean(values: Tensor, mask: Tensor | None) -> Tensor:
    """Each channel's mean over space, [batch, channels]. It is 0 for a channel that is masked everywhere."""
    return zeroed(values, mask).flatten(2).sum(2) / free_cells(values, mask).clamp(min=1)


def shifted(values: Tensor, shifts: Tensor, mask: Tensor | None) -> Tensor:
    """`values`, with a number for each sample and channel added to the cells that are not masked."""
    moved = values + shifts.view(*shifts.shape, *[1] * (values.ndim - 2))
    return moved if mask is None else values.where(mask, moved)


def centred(values: Tensor, mask: Tensor | None) -> Tensor:
    """`values` less each channel's mean over space, with zeros at the masked cells."""
    return zeroed(shifted(values, -free_mean(values, mask), None), mask)
