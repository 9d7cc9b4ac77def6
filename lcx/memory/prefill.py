"""Reading a context with full attention, in chunks, and keeping what a policy will want to know of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import torch
from torch import Tensor

from lcx.core.mixer import Context
from lcx.generation.model import LanguageModel
from lcx.generation.prompt_format import PromptFormat
from lcx.kernels.attention import attention_output
from lcx.kernels.inputs import without_autocast
from lcx.memory.store import PackedKV, Rules

CHUNK = 2048

ForLayer = Callable[[int, Tensor, Tensor, Tensor, Rules], Tensor]
"""From a layer's number, its new q, k and v as [heads, tokens, head size] and its rules, to its output."""


def run(model: LanguageModel, tokens: Tensor, first: int, length: int, last: int, for_layer: ForLayer) -> Tensor:
    """The logits after the `last` of `tokens`, which stand from position `first` on in a sequence of `length`.

    The mixers keep nothing, and `for_layer` attends in their place.
    """
    layers = count()

    def attend(q: Tensor, k: Tensor, v: Tensor, **options: Any) -> tuple[Tensor, Any]:
        rules = {key: each for key, each in options.items() if each is not None and not key.endswith("positions")}
        with without_autocast(q):
            return for_layer(next(layers), q[0].to(v.dtype), k[0].to(v.dtype), v[0], rules)[None], None

    positions = first + torch.arange(len(tokens), device=tokens.device)[None]
    return model(tokens[None], Context(positions=positions, length=length, attend=attend), last)[0]


@dataclass(frozen=True, kw_only=True, eq=False)
class Prefill:
    """A context that a model has read with full attention."""

    model: LanguageModel
    prompt_format: PromptFormat | None
    tokens: Tensor
    protected: int
    """The first so many tokens are an instruction or a chat's header, and no part of the text."""
    room: int
    """How many tokens are expected to follow."""
    stores: Sequence[PackedKV]
    rules: Sequence[Rules]
    query_chunks: Sequence[list[Tensor]]
    """These three have an entry for each layer. The queries lie on the host."""

    @property
    def length(self) -> int:
        return len(self.tokens)

    @property
    def layers(self) -> list["LayerPrefill"]:
        """Made anew each time, since a cycle of references would keep the full cache alive."""
        parts = zip(self.stores, self.rules, self.query_chunks, strict=True)
        return [LayerPrefill(self, index, *each) for index, each in enumerate(parts)]


@dataclass(frozen=True)
class LayerPrefill:
    """One attention layer's part of a prefill, which a policy reads and must not change. `index` counts from 0."""

    prefill: Prefill
    index: int
    store: PackedKV
    rules: Rules
    query_chunks: list[Tensor]

    @property
    def keys(self) -> Tensor:
        """The keys, after any rotary embedding: [key heads, tokens, head size]."""
        return self.store.even()[0]

    @property
    def values(self) -> Tensor:
        """The values: [key heads, tokens, head size]."""
        return self.store.even()[1]

    @property
    def positions(self) -> Tensor:
        """Each token's position, from 0: [key heads, tokens]."""
        return self.store.even()[2]

    @property
    def queries(self) -> Tensor:
        """The queries, after any rotary embedding: [query heads, tokens, head size].

        Those heads that share a key head are neighbours. Only the last `Policy.queries_needed` tokens are here.
        """
        return self.last_queries(self.prefill.length)

    def last_queries(self, count: int) -> Tensor:
        return torch.cat(self.query_chunks, 1)[:, -count:].to(self.keys.device)

    def is_among_first(self, count: int) -> bool:
        """The last layer never is, so that a policy that spares the first ones acts on a shallow model too."""
        return self.index < min(count, len(self.prefill.stores) - 1)


def prefill(
    model: LanguageModel, tokens: Tensor, *, queries: int, room: int, protected: int = 0,
    prompt_format: PromptFormat | None = None,
) -> Prefill:  # fmt: skip
    """Read `tokens`, [length], in chunks, and keep the last so many `queries` of each layer."""
    stores: list[PackedKV] = []
    layer_rules: list[Rules] = []
    query_chunks: list[list[Tensor]] = []

    def for_layer(index: int, q: Tensor, k: Tensor, v: Tensor, rules: Rules) -> Tensor:
        if index == len(stores):
            stores.append(PackedKV.empty(k, len(tokens) + room))
            layer_rules.append(rules)
            query_chunks.append([])
        stores[index] = stores[index].appended(k, v, first)
        if (wanted := first + q.shape[1] - (len(tokens) - queries)) > 0:
            query_chunks[index].append(q[:, -wanted:].to("cpu", copy=True))
        keys, values, _ = stores[index].even()
        return attention_output(q[None], keys[None], values[None], **rules)[0]

    for first in range(0, len(tokens), CHUNK):
        run(model, tokens[first : first + CHUNK], first, len(tokens) + room, 1, for_layer)
    return Prefill(
        model=model, prompt_format=prompt_format, tokens=tokens, protected=protected, room=room,
        stores=stores, rules=layer_rules, query_chunks=query_chunks,
    )  # fmt: skip
