"""Training and rolling out a model that carries coarse drafts of the future. With none, both are the plain ones."""

from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from lcx.core.mixer import Context
from lcx.models.emulator.base import Emulator
from lcx.models.unet.layers import pool

FIELD_WEIGHT = 2  # against each draft's 1


def roll_out(model: Emulator, past: Tensor, new_context: Callable[[], Context] = Context) -> Iterator[Tensor]:
    """The frames that follow `past`, without end. The model makes its own first drafts, one a pass."""
    drafts = [torch.zeros_like(pool(past[:, -1], ratio)) for ratio in model.ratios]
    for level in range(len(drafts)):
        drafts[level] = model(past, drafts, _modes(past, level), new_context())[level + 1].to(past.dtype)
    while True:
        past, drafts = _step(model, past, drafts, new_context())
        yield past[:, -1]


def loss(model: Emulator, clip: Tensor, mode: Tensor, ctx: Context) -> Tensor:
    """The training loss on clips of [batch, frames, channels, *grid].

    A clip holds the history, and then a frame for each level. Any more are first passed on the model's own output.

    That is the pushforward trick (Brandstetter et al., 2022). A sample whose `mode` is below the number of drafts is
    at start-up: it has only so many of them, and learns only the next.
    """
    past, future = clip.tensor_split([model.history], dim=1)
    drafts = [pool(future[:, level], ratio) for level, ratio in enumerate(model.ratios)]
    with torch.no_grad():
        while future.shape[1] > len(drafts) + 1:
            past, drafts = _step(model, past, drafts, Context())
            future = future[:, 1:]
    given = [draft * _by_sample(mode > level, draft) for level, draft in enumerate(drafts)]
    field, *ahead = model(past, given, mode, ctx)
    is_running = mode == len(drafts)
    total = FIELD_WEIGHT * _distance(field, future[:, 0]) * is_running
    for level, (draft, ratio) in enumerate(zip(ahead, model.ratios, strict=True)):
        target = torch.where(_by_sample(is_running, field), future[:, level + 1], future[:, level])
        total = total + _distance(draft, pool(target, ratio)) * (is_running | (mode == level))
    return total.mean()


def draw_modes(batch: int, drafts: int, share: float) -> Tensor:
    """A mode for each sample, [batch]. Each start-up mode gets `share` of the samples."""
    return (torch.rand(batch) / share).clamp(max=drafts).long()


def _step(model: Emulator, past: Tensor, drafts: Sequence[Tensor], ctx: Context) -> tuple[Tensor, list[Tensor]]:
    field, *ahead = (level.to(past.dtype) for level in model(past, drafts, _modes(past, len(drafts)), ctx))
    return torch.cat([past[:, 1:], field[:, None]], dim=1), ahead


def _modes(past: Tensor, mode: int) -> Tensor:
    return torch.full((len(past),), mode, device=past.device)


def _by_sample(flags: Tensor, like: Tensor) -> Tensor:
    return flags.view(-1, *[1] * (like.ndim - 1))


def _distance(guess: Tensor, truth: Tensor) -> Tensor:
    error = (guess - truth).flatten(1)
    return (error.square() + error.abs()).mean(1)
