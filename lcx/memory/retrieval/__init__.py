"""RetrievalAttention."""

from collections.abc import Sequence
from typing import Any, Literal, Self

import torch
from torch import Tensor

from lcx.core.extras import library
from lcx.core.options import Count, Positive
from lcx.kernels.attention import merge
from lcx.kernels.decode import decode
from lcx.memory.layer import CacheLayer
from lcx.memory.policy import SinksAndRecent
from lcx.memory.prefill import LayerPrefill
from lcx.memory.retrieval.index import Flat, Index
from lcx.memory.storage import Storage
from lcx.memory.store import Rules, without_sink_logits
from lcx.memory.transfer import upload


class Retrieval(SinksAndRecent):
    """Liu et al., "RetrievalAttention: Accelerating Long-Context LLM Inference via Vector Retrieval", NeurIPS 2025,
    arXiv 2409.10516.

    The context's first and last tokens stay on the device, and the rest are searched in host memory. The paper has no
    code, and does not say what becomes of new tokens. In lcx they stay on the device, outside the budget, and are not
    added to the search index.
    """

    index: Literal["graph", "hnsw", "ivf", "flat"] = "graph"
    effort: Positive = 2.0
    degree: Count = 16
    neighbours: Count = 32

    paper_ends = (128, 512)

    def __post_init__(self) -> None:
        if self.index != "flat":
            library("faiss", "faiss")

    def queries_needed(self, length: int) -> int:
        return length if self.index == "graph" else 1

    def make_layer(self, layer: LayerPrefill, analysis: Any) -> CacheLayer:
        length = layer.prefill.length
        return (
            CacheLayer(layer.store, layer.rules) if sum(self.ends(length)) >= length else RetrievingLayer(self, layer)
        )

    def device_bytes(self, layer: LayerPrefill) -> int:
        length = layer.prefill.length
        return layer.store.bytes_for(min(length, sum(self.ends(length))))

    def within_bytes(self, allowed: float, layers: Sequence[LayerPrefill], most: float = 1) -> Self | None:
        """What it reads on the host costs the device nothing, so a budget in bytes never raises `keep`."""
        return super().within_bytes(allowed, layers, min(most, self.kept_share))

    def index_for(self, keys: Tensor, queries: Tensor) -> Index:
        """An index of one head's `keys`, [tokens, head size], for its group's `queries`, [heads, tokens, head size]."""
        if self.index == "flat":
            return Flat(keys)
        from lcx.memory.retrieval import hosted

        if self.index == "graph":
            return hosted.QueryGraphs(keys, queries, self.degree, self.neighbours)
        return hosted.SmallWorld(keys, self.degree) if self.index == "hnsw" else hosted.InvertedFile(keys)


class RetrievingLayer(CacheLayer):
    def __init__(self, policy: Retrieval, layer: LayerPrefill) -> None:
        whole = layer.store
        length = layer.prefill.length
        sinks, recent = policy.ends(length)
        positions = whole.even()[2]
        is_static = (positions < sinks) | (positions >= length - recent)
        super().__init__(whole.keeping(is_static), layer.rules)
        self.host = whole.keeping(~is_static).on_host()
        rules = without_sink_logits(self.rules)
        self.host_rules = {key: each.cpu() if isinstance(each, Tensor) else each for key, each in rules.items()}
        self.effort = policy.effort
        self.count = policy.budget(length) - sinks - recent
        keys = self.host.even()[0]
        groups = torch.cat(layer.query_chunks, 1).chunk(whole.heads)
        is_exact = self.count in (0, keys.shape[1])
        self.indexes = [
            Flat(each[0]) if is_exact else policy.index_for(*each) for each in zip(keys, groups, strict=True)
        ]

    def attend(self, q: Tensor, k: Tensor, v: Tensor, first: int) -> Tensor:
        q_on_host = q.cpu()  # first, so that the device works on its part during the search
        self.store = self.store.appended(k, v, first)
        near = self.store.attend(q, first, self.rules)
        out, lse = self._attend_on_host(q_on_host, first)
        self.transfers.count(q, out, lse)
        out, lse = upload([out.contiguous(), lse.contiguous()], q.device)
        return merge([near, (out, lse)])[0]

    def retrieve(self, q: Tensor) -> Tensor:
        """The places found among the indexed keys, [heads, queries, count], with -1 where a search came up short."""
        pairs = zip(self.indexes, q.chunk(len(self.indexes)), strict=True)
        return torch.cat([index.search(group, self.count, self.effort) for index, group in pairs])

    def storage(self) -> Storage:
        return {**super().storage(), "host": self.host.tensors, "host_index": self.indexes}

    def _attend_on_host(self, q: Tensor, first: int) -> tuple[Tensor, Tensor]:
        """Each query has its own keys, so to the kernel it is a row of the batch."""
        places = self.retrieve(q)
        host = self.host
        slots = host.slots_of(places.flatten(1)).view_as(places).transpose(0, 1)
        positions = first + torch.arange(q.shape[1])[:, None]
        rules: Rules = self.host_rules | {"q_positions": positions, "k_positions": host.positions}
        out, lse = decode(q.transpose(0, 1)[:, :, None], host.k, host.v, slots=slots, backend="cpu", **rules)
        return out[:, :, 0].transpose(0, 1), lse[:, :, 0].T
