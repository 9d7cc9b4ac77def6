"""The generation loop, and sampling."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from lcx.generation.model import Tokens

Replies = dict[int, Tokens]
"""The tokens generated so far, by the number of their sequence."""


def generate(
    next_tokens: Callable[[Replies], Tensor],
    sequences: Iterable[int],
    max_new_tokens: int,
    is_done: Callable[[int, Tokens], bool],
) -> Replies:
    """Generate several replies side by side. How their keys and values are cached is up to the caller.

    Args:
        next_tokens: From the unfinished replies, which are empty at first, to the next token of each, [replies].
        sequences: The numbers of the sequences to continue.
        max_new_tokens: The limit on a reply's length.
        is_done: From a sequence's number and its reply to whether that has ended. The token that ends it stays in it.
    """
    replies: Replies = {number: [] for number in sequences}
    unfinished = replies
    while unfinished:
        for reply, token in zip(unfinished.values(), next_tokens(unfinished).tolist(), strict=True):
            reply.append(token)
        unfinished = {
            number: reply
            for number, reply in unfinished.items()
            if len(reply) < max_new_tokens and not is_done(number, reply)
        }
    return replies


def sample(logits: Tensor, temperature: float, generator: torch.Generator | None = None) -> Tensor:
    """One token for each row of `logits`, [rows, vocabulary]. Temperature 0 is greedy."""
    if not temperature:
        return logits.argmax(-1)
    shifted = logits - logits.amax(-1, keepdim=True)  # or a tiny temperature would overflow
    return (shifted / temperature).softmax(-1).multinomial(1, generator=generator)[:, 0]
