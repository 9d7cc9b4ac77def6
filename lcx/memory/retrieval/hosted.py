"""The indexes that faiss searches. It works in float32, on a copy of the keys."""

import math
from collections.abc import Sequence
from typing import Any

import faiss
import numpy as np
import torch
from torch import Tensor

from lcx.memory.retrieval.graph import KeyGraph
from lcx.memory.retrieval.index import Index


class Graphs(Index):
    """An index with one graph for each query head of a group, or one for all."""

    graphs: Sequence[Any]

    def search(self, q: Tensor, count: int, effort: float) -> Tensor:
        beam = faiss.SearchParametersHNSW(efSearch=math.ceil(max(1, effort) * count))
        counted = faiss.cvar.hnsw_stats
        before = counted.ndis
        pairs = zip(self.graphs, q.chunk(len(self.graphs)), strict=True)
        found = [graph.search(_rows(own), count, params=beam)[1] for graph, own in pairs]
        self.products += counted.ndis - before
        return torch.from_numpy(np.stack(found)).view(*q.shape[:2], count)


class QueryGraphs(Graphs):
    def __init__(self, keys: Tensor, queries: Tensor, degree: int, neighbours: int) -> None:
        self.storage = faiss.IndexFlatIP(keys.shape[1])
        self.storage.add(_rows(keys))
        shared = KeyGraph(keys.float(), degree)
        self.graphs = [host(self.storage, shared.shaped_by(own.float(), neighbours), shared.entry) for own in queries]
        self.nbytes = self.storage.codes.size() + sum(map(_link_bytes, self.graphs))


class SmallWorld(Graphs):
    """Malkov and Yashunin's HNSW, arXiv 1603.09320, which knows only the keys."""

    def __init__(self, keys: Tensor, degree: int) -> None:
        self.graphs = [graph := faiss.IndexHNSWFlat(keys.shape[1], max(2, degree), faiss.METRIC_INNER_PRODUCT)]
        graph.add(_rows(keys))
        self.nbytes = 4 * keys.numel() + _link_bytes(graph)


class InvertedFile(Index):
    """The keys in as many clusters as each has members, of which the most promising are scanned."""

    def __init__(self, keys: Tensor) -> None:
        self.lists = faiss.index_factory(keys.shape[1], f"IVF{math.isqrt(len(keys))},Flat", faiss.METRIC_INNER_PRODUCT)
        self.lists.cp.min_points_per_centroid = 1  # or it prints a warning
        self.lists.train(_rows(keys))
        self.lists.add(_rows(keys))
        self.nbytes = faiss.serialize_index(self.lists).nbytes

    def search(self, q: Tensor, count: int, effort: float) -> Tensor:
        lists = self.lists
        counted = faiss.cvar.indexIVF_stats
        probes = faiss.SearchParametersIVF(nprobe=max(1, math.ceil(lists.nlist * effort * count / lists.ntotal)))
        before = counted.ndis
        found = lists.search(_rows(q), count, params=probes)[1]
        self.products += counted.ndis - before + len(found) * lists.nlist
        return torch.from_numpy(found).view(*q.shape[:2], count)


def host(storage: Any, links: np.ndarray, entry: int) -> Any:
    """Our graph, [keys, an even number] with -1 at the rows' ends, as the only level of an HNSW index.

    This sets faiss's own fields, so a test holds its search to a plain one.
    """
    count, width = links.shape
    index = faiss.IndexHNSW(storage, width // 2)
    index.ntotal = count
    index.hnsw.entry_point = entry
    index.hnsw.max_level = 0
    faiss.copy_array_to_vector(np.ones(count, np.int32), index.hnsw.levels)
    faiss.copy_array_to_vector(np.arange(count + 1, dtype=np.uint64) * width, index.hnsw.offsets)
    faiss.copy_array_to_vector(links.ravel(), index.hnsw.neighbors)
    return index


def _link_bytes(graph: Any) -> int:
    return 4 * (graph.hnsw.neighbors.size() + graph.hnsw.levels.size()) + 8 * graph.hnsw.offsets.size()


def _rows(x: Tensor) -> np.ndarray:
    return x.reshape(-1, x.shape[-1]).float().contiguous().numpy()
