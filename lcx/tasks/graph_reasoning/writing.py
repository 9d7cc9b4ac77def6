"""A language model's replies to many prompts at once."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from lcx.core.mixer import Cache, Context
from lcx.tasks.graph_reasoning.notation import Tokens


class Request(NamedTuple):
    prompt: Tokens
    temperature: float
    """0 is greedy."""
    seed: int


@torch.no_grad()
def write(
    model: nn.Module, requests: Sequence[Request], most: int, is_over: Callable[[Tokens], bool], pack: int
) -> list[Tokens]:
    """Up to `most` tokens for each request, with about `pack` tokens in one cache.

    A cache takes no padding, so only prompts of one length share a batch.
    """
    written: dict[int, Tokens] = {}
    by_length = sorted((len(request.prompt), number) for number, request in enumerate(requests))
    for length, group in groupby(by_length, key=lambda each: each[0]):
        numbers, rows = [number for _, number in group], max(1, pack // (length + most))
        for batch in (numbers[at : at + rows] for at in range(0, len(numbers), rows)):
            written.update(zip(batch, _write_batch(model, [requests[at] for at in batch], most, is_over), strict=True))
    return [written[number] for number in range(len(requests))]


def _write_batch(
    model: nn.Module, requests: Sequence[Request], most: int, is_over: Callable[[Tokens], bool]
) -> list[Tokens]:
    prompts, temperatures, seeds = zip(*requests, strict=True)
    unread = torch.tensor(prompts, device=next(model.parameters()).device)
    heat = torch.tensor(temperatures, device=unread.device)[:, None]
    draws = torch.tensor(np.array([np.random.default_rng(seed).random(most) for seed in seeds]), device=unread.device)
    length = unread.shape[1] + most
    ctx = Context(cache=Cache(length), length=length)
    written = [Tokens() for _ in prompts]
    going = list(range(len(prompts)))
    for draw in draws.T:
        unread = _choose(model(unread, ctx, 1)[:, 0].double(), heat, draw[:, None])
        tokens = unread[:, 0].tolist()
        for row in going:
            written[row].append(tokens[row])
        if not (going := [row for row in going if not is_over(written[row])]):
            break
    return written


def _choose(logits: Tensor, heat: Tensor, draw: Tensor) -> Tensor:
    """Each row samples with a uniform draw of its own, so that it does not matter which rows share its batch."""
    below = (logits / heat.where(heat > 0, 1)).softmax(-1).cumsum(-1)[:, :-1] <= draw
    return below.sum(-1, keepdim=True).where(heat > 0, logits.argmax(-1, keepdim=True))
