"""Quest."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from lcx.core.options import Count, Natural
from lcx.memory.layer import BytesHeld, CacheLayer, TokenwiseLayer, storage_bytes
from lcx.memory.policy import Policy
from lcx.memory.prefill import LayerPrefill
from lcx.memory.rows import best, tokens_of


class Quest(Policy):
    """Tang et al., "Quest: Query-Aware Sparsity for Efficient Long-Context LLM Inference", ICML 2024, arXiv 2406.10774.

    All keys stay on the device. Each query reads the newest page, and those whose keys could score highest.
    """

    page: Count = 16
    dense_layers: Natural = 2

    def make_layer(self, layer: LayerPrefill, analysis: Any) -> CacheLayer:
        return (
            CacheLayer(layer.store, layer.rules) if layer.is_among_first(self.dense_layers) else QuestLayer(self, layer)
        )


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
        self.bounds = page_bounds(self.store.even()[0], policy.page)

    def step(self, q: Tensor, k: Tensor, v: Tensor, position: int) -> Tensor:
        self.store = self.store.appended(k, v, position)
        page = self.policy.page
        budget = self.policy.budget(position + 1)
        newest = page_bounds(self.store.even()[0][:, position - position % page :], page)
        self.bounds = torch.cat([self.bounds[:, : position // page], newest], 1)
        if budget > position:
            return self.store.attend(q, position, self.rules)[0]
        places = tokens_of(best(page_scores(q, self.bounds), max(1, budget // page), last=1), page)
        return self.store.attend(q, position, self.rules, places.where(places <= position, -1))[0]

    def held(self) -> BytesHeld:
        return replace(super().held(), index=storage_bytes(self.bounds))
