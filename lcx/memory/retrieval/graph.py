"""The query-aware graph of Chen et al., "RoarGraph", VLDB 2024, arXiv 2408.08933, under the inner product.

We pool the candidates of all queries that share a best key. For the edges that connect the graph we take each key's
exact neighbours, where they search for them. And we add edges until the entry reaches every key.
"""

import numba
import numpy as np
import torch
from torch import Tensor

from lcx.kernels.compile_time import watch_numba

watch_numba()

Array = np.ndarray
NEAREST = 64
SPARE = 2
"""Each key's slots for the edges that repair."""
PRODUCTS_AT_ONCE = 2**22

compiled = numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})


class KeyGraph:
    """What depends on the keys alone, and so serves every query head of a group."""

    def __init__(self, keys: Tensor, degree: int) -> None:
        self.keys = keys.contiguous()
        self.degree = degree
        self.entry = int((keys - keys.mean(0)).norm(dim=1).argmin())
        self.nearest = _top(self.keys, self.keys, NEAREST)
        self.links = self._both_ways(np.arange(len(keys)), self.nearest, fill=False)

    def shaped_by(self, queries: Tensor, neighbours: int) -> Array:
        """The links, [keys, 2 * degree + SPARE], in which each query's best key is linked to its next best."""
        top = _top(queries, self.keys, neighbours)
        links = _joined(self._both_ways(top[:, 0], top[:, 1:], fill=True), self.links)
        _repair(links, self.nearest, self.entry)
        return links

    def _both_ways(self, pivots: Array, candidates: Array, *, fill: bool) -> Array:
        one_way = self._pruned(np.repeat(pivots, candidates.shape[1]), candidates.ravel(), fill=fill, always=True)
        sources, slots = np.nonzero(one_way >= 0)
        targets = one_way[sources, slots]
        return self._pruned(np.append(sources, targets), np.append(targets, sources), fill=fill, always=False)

    def _pruned(self, sources: Array, targets: Array, *, fill: bool, always: bool) -> Array:
        count = len(self.keys)
        edges = np.unique((sources.astype(np.int64) * count + targets)[sources != targets])
        bounds = np.searchsorted(edges, np.arange(count + 1) * count)
        return _prune(self.keys.numpy(), bounds, edges % count, self.degree, fill, always)


def _top(queries: Tensor, keys: Tensor, count: int) -> Array:
    blocks = queries.split(max(1, PRODUCTS_AT_ONCE // len(keys)))
    return torch.cat([(block @ keys.T).topk(min(count, len(keys))).indices for block in blocks]).numpy()


@compiled
def _product(keys: Array, a: int, b: int) -> float:
    total = np.float32(0)
    for channel in range(keys.shape[1]):
        total += keys[a, channel] * keys[b, channel]
    return total  # type: ignore[return-value]


@compiled
def _prune(keys: Array, bounds: Array, targets: Array, degree: int, fill: bool, always: bool) -> Array:
    """Nearest first, a candidate is accepted unless an accepted one is nearer to it than the pivot is.

    `fill` tops a list up with the nearest that were rejected. Without `always`, a list that fits is left as it is.
    """
    links = np.full((len(keys), degree), -1, np.int32)
    for pivot in range(len(keys)):
        candidates = targets[bounds[pivot] : bounds[pivot + 1]]
        if len(candidates) <= degree and (fill or not always):
            links[pivot, : len(candidates)] = candidates
            continue
        nearness = np.array([_product(keys, pivot, each) for each in candidates])
        order = np.argsort(-nearness)
        accepted = 0
        rejected = []
        for at in order:
            rival = 0
            while rival < accepted and _product(keys, links[pivot, rival], candidates[at]) <= nearness[at]:
                rival += 1
            if rival < accepted:
                rejected.append(candidates[at])
                continue
            links[pivot, accepted] = candidates[at]
            accepted += 1
            if accepted == degree:
                break
        for slot in range(accepted, degree if fill else 0):
            links[pivot, slot] = rejected[slot - accepted]
    return links


@compiled
def _joined(first: Array, second: Array) -> Array:
    links = np.full((len(first), first.shape[1] + second.shape[1] + SPARE), -1, np.int32)
    for node in range(len(first)):
        size = 0
        for target in np.append(first[node], second[node]):
            if target >= 0 and target not in links[node, :size]:
                links[node, size] = target
                size += 1
    return links


@compiled
def _repair(links: Array, nearest: Array, entry: int) -> None:
    """Hang each key that cannot be reached on the nearest that can and has a free slot, or else on the latest hung."""
    reached = np.zeros(len(links), np.bool_)
    latest = entry
    for node in np.append(entry, np.arange(len(links))):
        if reached[node]:
            continue
        if node != entry:
            hooks = [each for each in nearest[node] if reached[each] and links[each, -1] < 0]
            hook = hooks[0] if hooks else latest
            latest = node
            links[hook, np.argmin(links[hook])] = node
        reached[node] = True
        waiting = [node]
        while waiting:
            for target in links[waiting.pop()]:
                if target >= 0 and not reached[target]:
                    reached[target] = True
                    waiting.append(np.int64(target))
