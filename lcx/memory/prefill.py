"""Reading a context with full attention, in chunks, and keeping what a policy will want to know of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, Protocol

import torch
from torch import Tensor

from lcx.core.mixer import Context
from lcx.kernels.attention import attention
from lcx.kernels.inputs import without_autocast
from lcx.memory.store import Rules, Store
from lcx.memory.voice import Voice

CHUNK = 2048

ForLayer = Callable[[int, Tensor, Tensor, Tensor, Rules], Tensor]
"""From a layer's number, its new q, k and v as [heads, tokens, head size] and its rules, to its output."""


class LanguageModel(Protocol):
    def __call__(self, tokens: Tensor, ctx: Context, last: int, /) -> Tensor: ...


def run(model: LanguageModel, tokens: Tensor, first: int, length: int, last: int, for_layer: ForLayer) -> Tensor:
    """The logits after the `last` of `tokens`. The mixers keep nothing, and `for_layer` answers in their place."""
    layers = count()

    def attend(q: Tensor, k: Tensor, v: Tensor, **options: Any) -> tuple[Tensor, Any]:
        rules = {key: each for key, each in options.items() if each is not None and not key.endswith("positions")}
        with without_autocast(q):
            return for_layer(next(layers), q[0].to(v.dtype), k[0].to(v.dtype), v[0], rules)[None], None

    positions = first + torch.arange(len(tokens), device=tokens.device)[None]
    return model(tokens[None], Context(positions=positions, length=length, attend=attend), last)[0]


@dataclass
class Seen:
    """By one layer."""

    store: Store
    rules: Rules
    queries: list[Tensor] = field(default_factory=list)
    """On the host, by chunk."""

    def last_queries(self, count: int | None = None) -> Tensor:
        return torch.cat(self.queries, 1)[:, -(count or 0) :].to(self.store.k.device)


@dataclass(frozen=True, kw_only=True)
class Prefill:
    model: LanguageModel
    voice: Voice | None
    tokens: Tensor
    protected: int
    """The first so many tokens are an instruction or a chat's header, and no part of the text."""
    room: int
    """How many tokens are expected to follow."""
    layers: Sequence[Seen]

    @property
    def length(self) -> int:
        return len(self.tokens)


def prefill(
    model: LanguageModel, tokens: Tensor, *, queries: int, room: int, protected: int = 0, voice: Voice | None = None
) -> Prefill:
    """It keeps at least the last so many `queries` of each layer."""
    layers: list[Seen] = []

    def for_layer(number: int, q: Tensor, k: Tensor, v: Tensor, rules: Rules) -> Tensor:
        if number == len(layers):
            layers.append(Seen(Store.empty(k, len(tokens) + room), rules))
        seen = layers[number]
        seen.store = seen.store.appended(k, v, first)
        if (wanted := first + q.shape[1] - (len(tokens) - queries)) > 0:
            seen.queries.append(q[:, -wanted:].to("cpu", copy=True))
        keys, values, _ = seen.store.even()
        return attention(q[None], keys[None], values[None], **rules)[0][0]

    for first in range(0, len(tokens), CHUNK):
        run(model, tokens[first : first + CHUNK], first, len(tokens) + room, 1, for_layer)
    return Prefill(model=model, voice=voice, tokens=tokens, protected=protected, room=room, layers=layers)
