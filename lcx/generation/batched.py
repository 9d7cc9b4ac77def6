"""A language model's replies to many prompts at once."""

from collections.abc import Callable, Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from lcx.core.mixer import Cache, Context
from lcx.generation.loop import Replies, generate
from lcx.generation.model import Tokens


class Request(NamedTuple):
    prompt: Tokens
    temperature: float
    """0 is greedy."""
    seed: int


@torch.no_grad()
def generate_batched(
    model: nn.Module, requests: Sequence[Request], max_new_tokens: int, is_done: Callable[[Tokens], bool], pack: int
) -> list[Tokens]:
    """The reply to each request, with about `pack` tokens in one cache.

    A cache takes no padding, so only prompts of one length share a batch.
    """
    replies: Replies = {}
    by_length = sorted((len(request.prompt), number) for number, request in enumerate(requests))
    for length, group in groupby(by_length, key=lambda each: each[0]):
        numbers = [number for _, number in group]
        rows = max(1, pack // (length + max_new_tokens))
        for batch in (numbers[at : at + rows] for at in range(0, len(numbers), rows)):
            by_row = _generate_batch(model, [requests[number] for number in batch], max_new_tokens, is_done)
            replies |= {batch[row]: reply for row, reply in by_row.items()}
    return [replies[number] for number in range(len(requests))]


def _generate_batch(
    model: nn.Module, requests: Sequence[Request], max_new_tokens: int, is_done: Callable[[Tokens], bool]
) -> Replies:
    prompts, temperatures, seeds = zip(*requests, strict=True)
    unread = torch.tensor(prompts, device=next(model.parameters()).device)
    temperature = torch.tensor(temperatures, device=unread.device)[:, None]
    uniform = np.array([np.random.default_rng(seed).random(max_new_tokens) for seed in seeds])
    draws = iter(torch.tensor(uniform, device=unread.device).split(1, dim=1))
    length = unread.shape[1] + max_new_tokens
    ctx = Context(cache=Cache(length), length=length)

    def next_tokens(unfinished: Replies) -> Tensor:
        nonlocal unread
        unread = _sample_by_draw(model(unread, ctx, 1)[:, 0].double(), temperature, next(draws))
        return unread[list(unfinished), 0]

    return generate(next_tokens, range(len(requests)), max_new_tokens, lambda _, reply: is_done(reply))


def _sample_by_draw(logits: Tensor, temperature: Tensor, draw: Tensor) -> Tensor:
    """Each row samples with a uniform draw of its own, so that it does not matter which rows share its batch."""
    below = (logits / temperature.where(temperature > 0, 1)).softmax(-1).cumsum(-1)[:, :-1] <= draw
    return below.sum(-1, keepdim=True).where(temperature > 0, logits.argmax(-1, keepdim=True))
