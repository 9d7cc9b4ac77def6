"""Reading a context, or the next part of one, and keeping what a policy will want to know of it."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from lcx.generation.model import LanguageModel
from lcx.generation.prompt_format import PromptFormat
from lcx.kernels.attention import attention, attention_output, merge
from lcx.memory.layer import CacheLayer
from lcx.memory.memory import CHUNK, PolicyMemory
from lcx.memory.passes import run
from lcx.memory.store import PackedKV, Rules, without_sink_logits
from lcx.models.pretrained.recurrent import State


@dataclass(frozen=True, kw_only=True, eq=False)
class Prefill:
    """Tokens that a model has read, with all of their keys and values.

    As a rule they are a whole context. Under `prefill_chunk` they are one part of it, behind the `earlier` ones.
    """

    model: LanguageModel
    prompt_format: PromptFormat | None
    context: Tensor
    """All of the context's tokens."""
    start: int
    end: int
    """The positions between which this part lies."""
    protected: int
    """So many of this part's first tokens are an instruction or a chat's header, and no part of the text."""
    room: int
    """How many tokens are expected to follow the context."""
    earlier: PolicyMemory | None
    state: State
    """Of a hybrid's recurrent layers, after this part."""
    stores: Sequence[PackedKV]
    rules: Sequence[Rules]
    query_chunks: Sequence[list[Tensor]]
    """These three have an entry for each attention layer. The queries lie on the host."""

    @property
    def tokens(self) -> Tensor:
        return self.context[self.start : self.end]

    @property
    def length(self) -> int:
        return self.end - self.start

    @property
    def planned_length(self) -> int:
        return len(self.context) + self.room

    @property
    def layers(self) -> list["LayerPrefill"]:
        """Made anew each time, since a cycle of references would keep the full cache alive."""
        parts = zip(self.stores, self.rules, self.query_chunks, strict=True)
        return [LayerPrefill(self, index, *each) for index, each in enumerate(parts)]


@dataclass(frozen=True)
class LayerPrefill:
    """One attention layer's keys, values and queries after the prefill, which is the pass over the context.

    A policy must not change them. `index` is the layer's number, from 0.
    """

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
        """Each token's position in the context, from 0: [key heads, tokens]."""
        return self.store.even()[2]

    @property
    def queries(self) -> Tensor:
        """The queries, after any rotary embedding: [query heads, tokens, head size].

        Query heads that share a key head are adjacent. Only the last `queries_needed` tokens are included.
        """
        return self.last_queries(self.prefill.length)

    @property
    def query_heads(self) -> int:
        return len(self.query_chunks[0])

    @property
    def earlier(self) -> CacheLayer | None:
        """This layer's compressed cache of the context's earlier chunks under `prefill_chunk`, or None."""
        return self.prefill.earlier.layers[self.index] if self.prefill.earlier else None

    def last_queries(self, count: int) -> Tensor:
        return torch.cat(self.query_chunks, 1)[:, -count:].to(self.keys.device)

    def is_among_first(self, count: int) -> bool:
        """Whether this is one of the first `count` layers. The last layer never counts as one.

        A policy that leaves the first layers uncompressed therefore still acts on a shallow model.
        """
        return self.index < min(count, len(self.prefill.stores) - 1)


def prefill(
    model: LanguageModel, context: Tensor, *, queries: int, room: int, protected: int = 0,
    prompt_format: PromptFormat | None = None, earlier: PolicyMemory | None = None, end: int | None = None,
) -> Prefill:  # fmt: skip
    """Read a `context`, [length], from where `earlier` stops up to `end`, and keep each layer's last `queries`."""
    start = earlier.length if earlier else 0
    stop = end or len(context)
    state = earlier.state if earlier else {}
    stores: list[PackedKV] = []
    layer_rules: list[Rules] = []
    query_chunks: list[list[Tensor]] = []

    def for_layer(index: int, q: Tensor, k: Tensor, v: Tensor, rules: Rules) -> Tensor:
        if index == len(stores):
            stores.append(PackedKV.empty(k[0], stop - start))
            layer_rules.append(rules)
            query_chunks.append([])
        stores[index] = stores[index].appended(k[0], v[0], first)
        query_chunks[index].append(q[0, :, max(0, stop - queries - first) :].to("cpu", copy=True))
        keys, values, positions = stores[index].even()
        if earlier is None:
            return attention_output(q, keys[None], values[None], **rules)
        own_positions = positions[0, -q.shape[2] :]
        own = attention(q, keys[None], values[None], q_positions=own_positions, k_positions=positions[0], **rules)
        return merge([own, attend_to_earlier(earlier.layers[index], q, own_positions)])[0]

    for first in range(start, stop, CHUNK):
        tokens = context[None, first : min(first + CHUNK, stop)]
        state = run(model, tokens, for_layer, firsts=[first], length=len(context) + room, state=state)[1]
    return Prefill(
        model=model, prompt_format=prompt_format, context=context, start=start, end=stop,
        protected=min(max(protected - start, 0), stop - start), room=room, earlier=earlier, state=state,
        stores=stores, rules=layer_rules, query_chunks=query_chunks,
    )  # fmt: skip


def attend_to_earlier(layer: CacheLayer, q: Tensor, positions: Tensor) -> tuple[Tensor, Tensor]:
    """The output and log-sum-exp of q, [1, heads, queries, head size], over what is kept of the earlier parts."""
    out, lse = layer.store.context.unpacked().attend(q[0], positions, without_sink_logits(layer.rules))
    return out[None], lse[None]
