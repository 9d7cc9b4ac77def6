"""Training and rolling out a model that carries coarse drafts of the future. With none, both are the plain ones."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from lcx.core.mixer import Context
from lcx.models.emulator.base import ConditionedEmulator, Emulator
from lcx.models.unet.grids import pool
from lcx.tasks.pde.conditions import Conditions
from lcx.tasks.pde.masks import free_mean, shifted

FIELD_WEIGHT = 2  # against each draft's 1

Given = Iterator[Conditions | None]
"""The conditions of each step, from the present frame on."""
NOTHING_GIVEN: Given = itertools.repeat(None)


class State(NamedTuple):
    """What one step of a rollout hands to the next."""

    past: Tensor
    """[batch, history, channels, *grid], with the present last."""
    drafts: list[Tensor]
    """The draft at index i is i + 1 steps ahead of the present."""


def roll_out(
    model: Emulator,
    past: Tensor,
    given: Given = NOTHING_GIVEN,
    new_context: Callable[[], Context] = Context,
    conserved: Tensor | None = None,
) -> Iterator[Tensor]:
    """The frames that follow `past`, for as long as `given` lasts. Masked cells stay as they are.

    Args:
        model: It makes its own first drafts, one a pass.
        past: The true frames, [batch, history, channels, *grid].
        given: The conditions of each step.
        new_context: Makes the context of each pass.
        conserved: True for each channel whose mean over space is held at its first value, [channels].
    """
    first = next(given)
    mask = _mask_of(first)
    means = free_mean(past[:, -1], mask)
    state = _start_up(model, past, first, new_context)
    for conditions in itertools.chain([first], given):
        state = _step(model, state, conditions, new_context())
        if conserved is not None:
            field = state.past[:, -1]
            field = shifted(field, (means - free_mean(field, mask)).where(conserved, 0), mask)
            state = State(torch.cat([state.past[:, :-1], field[:, None]], dim=1), state.drafts)
        yield state.past[:, -1]


def draft_errors(model: Emulator, past: Tensor, truths: Sequence[Tensor], given: Given) -> Tensor:
    """For each draft, its squared error and that of the model's own field pooled alike, [drafts, 2, batch].

    The drafts are those of the first step, and each is set against the field that the model later gives for the same
    frame. `truths` holds the frames after `past`, and a draft that lies beyond them is left out.
    """
    first = next(given)
    state = _step(model, _start_up(model, past, first, Context), first, Context())
    errors = past.new_zeros(len(truths) - 1, 2, len(past))
    for level, (draft, truth) in enumerate(zip(state.drafts, truths[1:], strict=False)):
        state = _step(model, state, next(given), Context())
        ratio = model.ratios[level]
        for row, guess in enumerate((draft, pool(state.past[:, -1], ratio))):
            errors[level, row] = _mean((guess - pool(truth, ratio)).square(), _mask_of(first), ratio)
    return errors


def loss(model: Emulator, clip: Tensor, mode: Tensor, ctx: Context, given: Given = NOTHING_GIVEN) -> Tensor:
    """The training loss on clips of [batch, frames, channels, *grid].

    A clip holds the history, and then a frame for each level. Any more are first passed on the model's own output.

    That is the pushforward trick (Brandstetter et al., 2022). A sample whose `mode` is below the number of drafts is
    at start-up: it has only so many of them, and learns only the next.
    """
    past, future = clip.tensor_split([model.history], dim=1)
    state = State(past, [pool(future[:, level], ratio) for level, ratio in enumerate(model.ratios)])
    with torch.no_grad():
        while future.shape[1] > len(model.ratios) + 1:
            state = _step(model, state, next(given), Context())
            future = future[:, 1:]
    conditions = next(given)
    mask = _mask_of(conditions)
    drafts = [draft * _by_sample(mode > level, draft) for level, draft in enumerate(state.drafts)]
    field, *ahead = _call(model, State(state.past, drafts), mode, conditions, ctx)
    is_running = mode == len(drafts)
    total = FIELD_WEIGHT * _distance(field, future[:, 0], mask, 1) * is_running
    for level, (draft, ratio) in enumerate(zip(ahead, model.ratios, strict=True)):
        target = torch.where(_by_sample(is_running, field), future[:, level + 1], future[:, level])
        total = total + _distance(draft, target, mask, ratio) * (is_running | (mode == level))
    return total.mean()


def draw_modes(batch: int, drafts: int, share: float) -> Tensor:
    """A mode for each sample, [batch]. Each start-up mode gets `share` of the samples."""
    return (torch.rand(batch) / share).clamp(max=drafts).long()


def _start_up(model: Emulator, past: Tensor, given: Conditions | None, new_context: Callable[[], Context]) -> State:
    state = State(past, [torch.zeros_like(pool(past[:, -1], ratio)) for ratio in model.ratios])
    for level in range(len(state.drafts)):
        state.drafts[level] = _guessed(model, state, level, given, new_context())[level + 1]
    return state


def _step(model: Emulator, state: State, given: Conditions | None, ctx: Context) -> State:
    past = state.past
    field, *ahead = _guessed(model, state, len(state.drafts), given, ctx)
    return State(torch.cat([past[:, 1:], field[:, None]], dim=1), ahead)


def _guessed(model: Emulator, state: State, mode: int, given: Conditions | None, ctx: Context) -> list[Tensor]:
    """The model's levels. A cell that is masked throughout, and so is in no loss, keeps its present value."""
    present = state.past[:, -1]
    modes = torch.full((len(present),), mode, device=present.device)
    levels = [level.to(present.dtype) for level in _call(model, state, modes, given, ctx)]
    if (mask := _mask_of(given)) is None:
        return levels
    is_free = (~mask).to(present.dtype)
    return [
        level.where(pool(is_free, ratio) > 0, pool(present, ratio))
        for level, ratio in zip(levels, (1, *model.ratios), strict=True)
    ]


def _call(model: Emulator, state: State, mode: Tensor, given: Conditions | None, ctx: Context) -> list[Tensor]:
    if isinstance(model, ConditionedEmulator):
        return model(state.past, state.drafts, mode, ctx, given)
    return model(state.past, state.drafts, mode, ctx)


def _mask_of(given: Conditions | None) -> Tensor | None:
    return None if given is None else given.mask


def _by_sample(flags: Tensor, like: Tensor) -> Tensor:
    return flags.view(-1, *[1] * (like.ndim - 1))


def _distance(guess: Tensor, truth: Tensor, mask: Tensor | None, ratio: int) -> Tensor:
    error = guess - pool(truth, ratio)
    return _mean(error.square() + error.abs(), mask, ratio)


def _mean(values: Tensor, mask: Tensor | None, ratio: int) -> Tensor:
    """Each sample's mean of values on a pooled grid, whose cells count by the share of them that is not masked."""
    if mask is None:
        return values.flatten(1).mean(1)
    weights = pool((~mask).to(values.dtype), ratio).flatten(1)
    return (values.flatten(1) * weights).sum(1) / weights.sum(1).clamp(min=1e-6)
