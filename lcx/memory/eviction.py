"""StreamingLLM and H2O, which forget a token for good whenever they are over their budget."""

from typing import Any, Self

import torch
from torch import Tensor
from torch.nn import functional as F

from lcx.core.options import Natural, Share
from lcx.kernels.attention import attention, key_weights
from lcx.kernels.inputs import accumulator
from lcx.memory.layer import CacheLayer, TokenwiseLayer
from lcx.memory.policy import EvictingPolicy
from lcx.memory.prefill import LayerPrefill, Prefill
from lcx.memory.rows import attention_rows, best, marked
from lcx.memory.shared_store import SharedKV, query_positions
from lcx.memory.storage import Storage
from lcx.memory.store import PackedKV

ROWS = 64  # of the attention map at a time


class BoundedPolicy(EvictingPolicy):
    """A policy whose budget holds at every token, those that follow the context too."""

    def worth(self, positions: Tensor, received: Tensor | None, length: int) -> Tensor:
        """The score of each token that a head holds now, [key heads, tokens]. The lowest is evicted next."""
        raise NotImplementedError

    def make_layer(self, layer: LayerPrefill, analysis: Tensor | None) -> CacheLayer:
        return EvictingLayer(self, layer, analysis)


class Streaming(BoundedPolicy):
    """Xiao et al., "Efficient Streaming Language Models with Attention Sinks", ICLR 2024, arXiv 2309.17453.

    StreamingLLM keeps the first tokens and the latest. Unlike in the paper, the tokens keep their original positions.
    """

    sinks: Natural = 4

    def worth(self, positions: Tensor, received: Tensor | None, length: int) -> Tensor:
        is_sink = positions < min(self.sinks, self.budget(length) - 1)
        return positions.double().masked_fill(is_sink, torch.inf)


class H2O(BoundedPolicy):
    """Zhang et al., "H2O: Heavy-Hitter Oracle", NeurIPS 2023, arXiv 2306.14048.

    The policy keeps the latest tokens, and those that have received the most attention. Query heads that share a key
    head add up their attention.
    """

    recent_share: Share = 0.5

    def queries_needed(self, length: int) -> int:
        return length

    def analyse(self, prefill: Prefill) -> list[Any]:
        return [_received(layer) for layer in prefill.layers]

    def device_bytes(self, layer: LayerPrefill) -> int:
        sums = layer.store.heads * self.budget(layer.prefill.length)
        return super().device_bytes(layer) + sums * accumulator(layer.store.k).itemsize

    def worth(self, positions: Tensor, received: Tensor | None, length: int) -> Tensor:
        assert received is not None
        recent = max(1, int(self.recent_share * self.budget(length)))
        return received.masked_fill(positions >= length - recent, torch.inf)


def _candidates(layer: LayerPrefill) -> PackedKV:
    """The tokens that have just been read, behind those that are left of the context's earlier parts."""
    return layer.earlier.store.context.unpacked().joined(layer.store) if layer.earlier else layer.store


def _received(layer: LayerPrefill) -> Tensor:
    """The attention that each of the candidates has had so far, [key heads, tokens]."""
    q = layer.queries
    k, v, positions = _candidates(layer).even()
    if isinstance(earlier := layer.earlier, EvictingLayer) and earlier.received is not None:
        received = F.pad(earlier.received, (0, layer.prefill.length))
        for at in range(0, q.shape[1], ROWS):  # the kernel knows no positions that differ by head
            rows = attention_rows(q[:, at : at + ROWS], layer.prefill.start + at, k, positions, layer.rules)
            received += rows.reshape(len(k), -1, k.shape[1]).sum(1)
        return received
    lse = attention(q[None], k[None], v[None], **layer.rules)[1]
    return key_weights(q[None], k[None], lse, **layer.rules)[1][0].unflatten(0, (len(k), -1)).sum(1)


class EvictingLayer(TokenwiseLayer):
    """It writes over what it evicts. So unlike other layers it appends into its store, and each fork has a copy."""

    def __init__(self, policy: BoundedPolicy, layer: LayerPrefill, received: Tensor | None) -> None:
        length = layer.prefill.end
        whole = _candidates(layer)
        positions = whole.even()[2]
        kept = marked(best(policy.worth(positions, received, length), policy.budget(length)), positions.shape[1])
        super().__init__(whole.keeping(kept), layer.rules)
        self.policy = policy
        self.room = 1 + policy.budget(layer.prefill.planned_length) - policy.budget(length)
        self.received = None if received is None else received[kept].view(whole.heads, -1)

    def step(self, q: Tensor, k: Tensor, v: Tensor, position: int) -> Tensor:
        store = self.store.context.unpacked()
        if not store.room:
            store = PackedKV.of(*store.even(), self.room)
        store = store.appended(k, v, position)
        received = None if self.received is None else F.pad(self.received, (0, 1))
        positions = store.even()[2]
        if positions.shape[1] > self.policy.budget(position + 1):
            least = self.policy.worth(positions, received, position + 1).argmin(1)
            store = store.without(least)
            received = None if received is None else received.scatter(1, least[:, None], received[:, -1:])[:, :-1]
        if received is not None:
            keys, _, positions = store.even()
            row = attention_rows(q, position, keys, positions, self.rules)
            self.received = received + row.view(len(keys), -1, row.shape[2]).sum(1)
        self.store = SharedKV(store)
        return store.attend(q, query_positions((position,), 1, q.device)[0], self.rules)[0]

    def fork(self) -> Self:
        forked = super().fork()
        forked.store = SharedKV(PackedKV.of(*self.store.even(), self.room))
        return forked

    def storage(self) -> Storage:
        return {**super().storage(), "index": [] if self.received is None else [self.received]}
