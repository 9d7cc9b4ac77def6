"""Quest."""

from typing import Any

import torch
from torch import Tensor

from lcx.core.options import Auto, Count, Natural, Share
from lcx.memory.layer import CacheLayer, TokenwiseLayer
from lcx.memory.offload import NewToken, OffloadedLayer, slot_bytes
from lcx.memory.policy import Policy
from lcx.memory.prefill import LayerPrefill
from lcx.memory.rows import best, tokens_of
from lcx.memory.storage import Storage


class Quest(Policy):
    """Tang et al., "Quest: Query-Aware Sparsity for Efficient Long-Context LLM Inference", ICML 2024, arXiv 2406.10774.

    The cache is divided into pages of tokens. Each query reads the newest page, and the pages whose keys could score
    highest. The paper leaves all keys on the device, and so holds more than the full cache does. With `offload`, lcx
    holds them in host memory and fetches the same pages.
    """

    keep: Share | Auto = "auto"
    page: Count = 16
    dense_layers: Natural = 2
    offload: bool = True

    def acts_on(self, layer: LayerPrefill) -> bool:
        return not layer.is_among_first(self.dense_layers)

    def make_layer(self, layer: LayerPrefill, analysis: Any) -> CacheLayer:
        return OffloadedQuestLayer(self, layer) if self.offload else QuestLayer(self, layer)

    def device_bytes(self, layer: LayerPrefill) -> int:
        length = layer.prefill.length
        keys = layer.store.k
        bounds = layer.store.heads * -(-length // self.page) * 2 * keys.shape[1] * keys.itemsize
        return bounds + (slot_bytes(layer, self.capacity(length)) if self.offload else super().device_bytes(layer))

    def capacity(self, length: int) -> int:
        """The slots that a query head needs for the token that follows so many."""
        return max(self.budget(length + 1), self.page) + 1

    def extended(self, bounds: Tensor, k: Tensor, position: int) -> Tensor:
        """The pages' bounds with those of one more key, [key heads, 1, head size]."""
        newest = bounds[:, position // self.page :].unflatten(2, (2, -1)).flatten(1, 2)
        return torch.cat([bounds[:, : position // self.page], page_bounds(torch.cat([newest, k], 1), 3)], 1)

    def wanted(self, q: Tensor, bounds: Tensor, position: int) -> Tensor:
        """The tokens that the query at this position reads, [query heads, n]. Its newest page may end beyond it."""
        budget = self.budget(position + 1)
        if budget > position:
            return torch.arange(budget, device=q.device).expand(len(q), -1)
        return tokens_of(best(page_scores(q, bounds), max(1, budget // self.page), last=1), self.page)


def page_bounds(k: Tensor, page: int) -> Tensor:
    """Each channel's least and greatest value in each page, [heads, pages, 2 * head size]."""
    filled = torch.cat([k, k[:, -1:].expand(-1, -k.shape[1] % page, -1)], 1)
    return torch.cat(filled.unflatten(1, (-1, page)).aminmax(dim=2), -1)


def page_scores(q: Tensor, bounds: Tensor) -> Tensor:
    """The most that one query's product with a key of each page can be, [query heads, pages]."""
    signed = torch.cat([q.clamp(max=0), q.clamp(min=0)], -1).view(len(bounds), -1, bounds.shape[2])
    return (signed @ bounds.mT).flatten(0, 1)


class QuestLayer(TokenwiseLayer):
    def __init__(self, policy: Quest, layer: LayerPrefill) -> None:
        super().__init__(layer.store, layer.rules)
        self.policy = policy
        self.bounds = page_bounds(layer.keys, policy.page)

    def step(self, q: Tensor, k: Tensor, v: Tensor, position: int) -> Tensor:
        self.store = self.store.appended(k, v, position)
        self.bounds = self.policy.extended(self.bounds, k, position)
        places = self.policy.wanted(q, self.bounds, position)
        return self.store.attend(q, position, self.rules, places.where(places <= position, -1))[0]

    def storage(self) -> Storage:
        return {**super().storage(), "index": [self.bounds]}


class OffloadedQuestLayer(OffloadedLayer):
    def __init__(self, policy: Quest, layer: LayerPrefill) -> None:
        super().__init__(layer, policy.capacity(layer.prefill.length))
        self.policy = policy
        self.bounds = page_bounds(layer.keys, policy.page)

    def step(self, q: Tensor, k: Tensor, v: Tensor, position: int) -> Tensor:
        new = NewToken(k, v, position)
        self.bounds = self.policy.extended(self.bounds, k, position)
        places = self.policy.wanted(q, self.bounds, position)
        self.fetch(places.where(places < position, -1), new)
        return self.read(q, new)

    def storage(self) -> Storage:
        return {**super().storage(), "index": [self.bounds]}
