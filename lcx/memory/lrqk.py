"""LRQK. Every tensor has one entry for each query head, and the names are the paper's."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from lcx.core.options import Auto, Count, Natural, NonNegative, Positive, Share
from lcx.kernels.inputs import accumulator
from lcx.memory.layer import CacheLayer
from lcx.memory.offload import NewToken, OffloadedLayer, slot_bytes
from lcx.memory.policy import SinksAndRecent
from lcx.memory.prefill import LayerPrefill
from lcx.memory.rows import best
from lcx.memory.storage import Storage

CODES_SHARE = 0.75  # of a budget in bytes. Look-ups suffer more from a low rank than from reading few tokens.


class Factors(NamedTuple):
    """Q is about a_q b_q, K about a_k b_k, and Q K^T about a_q a_k^T."""

    a_q: Tensor
    a_k: Tensor
    b_q: Tensor
    b_k: Tensor


class LRQK(SinksAndRecent):
    """Li et al., "Efficient Low Rank Attention for Long-Context Inference in Large Language Models", NeurIPS 2025,
    arXiv 2510.23649.

    The KV cache is held in host memory. The device ranks the tokens by a low-rank approximation of the keys, and
    fetches the best ones that it lacks. Unlike the authors' code, lcx always runs all `iterations`, adds a tiny ridge
    penalty to each solve, and writes each new token to the host at once.
    """

    keep: Share | Auto = "auto"
    rank: Count | Auto = "auto"
    iterations: Count = 2
    reuse: bool = True
    basis_weight: Positive = 1.0
    logit_weight: NonNegative = 1.0
    sinks: Natural | Auto = 0

    paper_ends = (4, 64)

    def queries_needed(self, length: int) -> int:
        return length

    def make_layer(self, layer: LayerPrefill, analysis: Any) -> CacheLayer:
        return LowRankLayer(self, layer, self._factors_of(layer))

    def device_bytes(self, layer: LayerPrefill) -> int:
        slots = slot_bytes(layer, self.budget(layer.prefill.length + 1))
        return slots + self._index_bytes(layer, self._rank_for(layer))

    def within_bytes(self, allowed: float, layers: Sequence[LayerPrefill], most: float = 1) -> Self | None:
        """`rank=auto` is lowered until the codes take no more than their share of the bytes."""
        affordable = int(CODES_SHARE * allowed / sum(self._index_bytes(layer, 1) for layer in layers))
        rank = max(1, min(affordable, self._rank_for(layers[0]))) if self.rank == "auto" else self.rank
        return SinksAndRecent.within_bytes(self.with_options(rank=rank), allowed, layers, most)

    def sweep(self, q: Tensor, k: Tensor, a_q: Tensor, a_k: Tensor) -> Factors:
        """One round of block descent. Each update is the exact minimum, given the others."""
        b_q = _basis(a_q, q)
        b_k = _basis(a_k, k)
        weight = self.basis_weight
        a_q = q @ _over(k.mT @ a_k + weight * b_q.mT, a_k.mT @ a_k + weight * b_q @ b_q.mT)
        a_k = k @ _over(q.mT @ a_q + weight * b_k.mT, a_q.mT @ a_q + weight * b_k @ b_k.mT)
        return Factors(a_q, a_k, b_q, b_k)

    def codes(self, q: Tensor, k: Tensor, b_q: Tensor, b_k: Tensor, keys: Tensor, a: Tensor) -> tuple[Tensor, Tensor]:
        """The codes of a new query and key, fitted also to the logits with the `keys` at hand, whose codes are `a`."""
        weight = self.logit_weight
        logit = q @ k.mT
        gram_k = b_k @ b_k.mT
        aim = q @ b_q.mT + weight * q @ keys.mT @ a
        gram_q = b_q @ b_q.mT + weight * a.mT @ a
        k_code = _over(k @ b_k.mT, gram_k)
        for _ in range(self.iterations):
            q_code = _over(aim + weight * logit * k_code, gram_q + weight * k_code.mT @ k_code)
            k_code = _over(k @ b_k.mT + weight * logit * q_code, gram_k + weight * q_code.mT @ q_code)
        return q_code, k_code

    def _rank_for(self, layer: LayerPrefill) -> int:
        size = layer.store.k.shape[1]
        return max(1, size // 4) if self.rank == "auto" else min(self.rank, size)

    def _index_bytes(self, layer: LayerPrefill, rank: int) -> int:
        keys = layer.store.k
        codes = layer.prefill.length * keys.itemsize
        return layer.query_heads * rank * (codes + 2 * keys.shape[1] * accumulator(keys).itemsize)

    def _factors_of(self, layer: LayerPrefill) -> Factors:
        q = layer.queries
        k = layer.keys
        q, k = q.to(accumulator(q)), k.to(accumulator(q)).repeat_interleave(len(q) // len(k), 0)
        rank = self._rank_for(layer)
        generator = torch.Generator(q.device).manual_seed(0)
        a_q, a_k = torch.randn(2, *q.shape[:2], rank, generator=generator, device=q.device).to(q)
        for _ in range(self.iterations):
            a_q, a_k, *_ = self.sweep(q, k, a_q, a_k)
        return Factors(a_q[:, -1:].clone(), a_k.to(layer.store.k.dtype), _basis(a_q, q), _basis(a_k, k))


class LowRankLayer(OffloadedLayer):
    def __init__(self, policy: LRQK, layer: LayerPrefill, factors: Factors) -> None:
        length = layer.prefill.length
        super().__init__(layer, policy.budget(length + 1), reuse=policy.reuse)
        self.policy = policy
        self.ends = policy.ends(length)
        last_query, self.a_k, self.b_q, self.b_k = factors
        self.fetch(self._wanted(last_query, length))

    def step(self, q: Tensor, k: Tensor, v: Tensor, position: int) -> Tensor:
        self.arrive()
        wide_q = q.to(self.b_q)
        wide_k = k.to(self.b_k).repeat_interleave(len(q) // len(k), 0)
        at_hand = self.a_k.take_along_dim(self.tokens.long().clamp(min=0)[..., None], 1) * (self.tokens >= 0)[..., None]
        codes = self.policy.codes(wide_q, wide_k, self.b_q, self.b_k, self.kv[0].to(wide_k), at_hand.to(wide_k))
        self.b_q, self.b_k = refitted(self.b_q, codes[0], wide_q), refitted(self.b_k, codes[1], wide_k)
        new = NewToken(k, v, position)
        self.fetch(self._wanted(codes[0], position), new)
        self.a_k = torch.cat([self.a_k, codes[1].to(self.a_k)], 1)
        return self.read(q, new)

    def storage(self) -> Storage:
        return {**super().storage(), "index": [self.a_k, self.b_q, self.b_k]}

    def _wanted(self, code: Tensor, position: int) -> Tensor:
        """The token at `position` is one of the budget and of the recent ones, and needs no fetching."""
        sinks, recent = self.ends
        scores = (code.to(self.a_k) @ self.a_k.mT)[:, 0]
        return best(scores, self.policy.budget(position + 1) - 1, first=sinks, last=recent - 1)


def refitted(basis: Tensor, code: Tensor, target: Tensor) -> Tensor:
    """One gradient step with an exact line search, after which `code` gives `target`."""
    return basis - code.mT @ (code @ basis - target) / (code @ code.mT).clamp(min=1e-12)


def _basis(codes: Tensor, targets: Tensor) -> Tensor:
    return _over(targets.mT @ codes, codes.mT @ codes).mT


def _over(x: Tensor, gram: Tensor) -> Tensor:
    """x gram^-1. The ridge is of the size of round-off, for contexts with fewer tokens or directions than the rank."""
    limits = torch.finfo(gram.dtype)
    eye = torch.eye(gram.shape[1], dtype=gram.dtype, device=gram.device)
    ridge = limits.eps * gram.diagonal(dim1=1, dim2=2).sum(1)[:, None, None] + limits.tiny**0.5
    return torch.linalg.solve_ex(gram + ridge * eye, x.mT)[0].mT
