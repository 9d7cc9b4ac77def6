"""StreamingLLM and H2O, which forget a token for good whenever they are over their budget."""

from dataclasses import replace
from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional as F

from lcx.core.options import Natural, Share
from lcx.kernels.attention import attention, key_weights
from lcx.memory.layer import BytesHeld, CacheLayer, TokenwiseLayer, storage_bytes
from lcx.memory.policy import Policy
from lcx.memory.prefill import LayerPrefill, Prefill
from lcx.memory.rows import attention_rows, best, marked


class Evicting(Policy):
    def worth(self, positions: Tensor, received: Tensor | None, length: int) -> Tensor:
        """The score of each token that a head holds now, [key heads, tokens]. The lowest is evicted next."""
        raise NotImplementedError

    def make_layer(self, layer: LayerPrefill, analysis: Tensor | None) -> CacheLayer:
        return EvictingLayer(self, layer, analysis)


class Streaming(Evicting):
    """Xiao et al., "Efficient Streaming Language Models with Attention Sinks", ICLR 2024, arXiv 2309.17453.

    It keeps the first tokens and the latest. Unlike there, they keep their true positions.
    """

    sinks: Natural = 4

    def worth(self, positions: Tensor, received: Tensor | None, length: int) -> Tensor:
        is_sink = positions < min(self.sinks, self.budget(length) - 1)
        return positions.double().masked_fill(is_sink, torch.inf)


class H2O(Evicting):
    """Zhang et al., "H2O: Heavy-Hitter Oracle", NeurIPS 2023, arXiv 2306.14048.

    It keeps the latest tokens, and those that have received the most attention. Grouped heads add theirs up.
    """

    recent_share: Share = 0.5

    def queries_needed(self, length: int) -> int:
        return length

    def analyse(self, prefill: Prefill) -> list[Any]:
        return [_received(layer) for layer in prefill.layers]

    def worth(self, positions: Tensor, received: Tensor | None, length: int) -> Tensor:
        assert received is not None
        recent = max(1, int(self.recent_share * self.budget(length)))
        return received.masked_fill(positions >= length - recent, torch.inf)


def _received(layer: LayerPrefill) -> Tensor:
    q = layer.queries[None]
    k, v, _ = layer.store.even()
    lse = attention(q, k[None], v[None], **layer.rules)[1]
    return key_weights(q, k[None], lse, **layer.rules)[1][0].unflatten(0, (len(k), -1)).sum(1)


class EvictingLayer(TokenwiseLayer):
    def __init__(self, policy: Evicting, layer: LayerPrefill, received: Tensor | None) -> None:
        length = layer.prefill.length
        whole = layer.store
        kept = marked(best(policy.worth(whole.even()[2], received, length), policy.budget(length)), length)
        room = 1 + policy.budget(length + layer.prefill.room) - policy.budget(length)
        super().__init__(whole.keeping(kept, room), layer.rules)
        self.policy = policy
        self.received = None if received is None else received[kept].view(whole.heads, -1)

    def step(self, q: Tensor, k: Tensor, v: Tensor, position: int) -> Tensor:
        self.store = self.store.appended(k, v, position)
        received = None if self.received is None else F.pad(self.received, (0, 1))
        positions = self.store.even()[2]
        if positions.shape[1] > self.policy.budget(position + 1):
            least = self.policy.worth(positions, received, position + 1).argmin(1)
            self.store = self.store.without(least)
            received = None if received is None else received.scatter(1, least[:, None], received[:, -1:])[:, :-1]
        if received is not None:
            keys, _, positions = self.store.even()
            row = attention_rows(q, position, keys, positions, self.rules)
            self.received = received + row.view(len(keys), -1, row.shape[2]).sum(1)
        return self.store.attend(q, position, self.rules)[0]

    def fork(self) -> Self:
        forked = super().fork()
        forked.store = self.store.keeping(None, self.store.room)
        return forked

    def held(self) -> BytesHeld:
        return replace(super().held(), index=0 if self.received is None else storage_bytes(self.received))
