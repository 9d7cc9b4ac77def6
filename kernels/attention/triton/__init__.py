"""Attention in Triton: what the host does around the kernels."""

from typing import Any

import torch
import triton
from torch import Tensor

from lcx.kernels import gpu
from lcx.kernels.attention import tiles
from lcx.kernels.attention.rules import Rules, cuts_tiles
from lcx.kernels.attention.triton.backward import key_gradients, query_gradients
from lcx.kernels.attention.triton.forward import attend
from lcx.kernels.attention.triton.logits import Problem
from lcx.kernels.attention.triton.tilings import tiling
from lcx.kernels.attention.triton.walk import list_tiles
from lcx.kernels.attention.triton.weights import summarise
from lcx.kernels.gpu import Strided, strided


def attention(q: Tensor, k: Tensor, v: Tensor, rules: Rules, out: Tensor, lse: Tensor) -> None:
    _Call(q, k, rules).for_each_query_tile(attend, *map(strided, (q, k, v, out)), lse)


def attention_backward(
    q: Tensor, k: Tensor, v: Tensor, out: Tensor, lse: Tensor, dout: Tensor, dlse: Tensor, rules: Rules,
    dq: Tensor, dk: Tensor, dv: Tensor,
) -> None:  # fmt: skip
    call = _Call(q, k, rules)
    inputs = [strided(x) for x in (q, k, v)]
    upstream = strided(dout)
    shifts = torch.empty_like(lse)
    call.for_each_query_tile(
        query_gradients, *inputs, strided(out), lse, upstream, dlse.contiguous(), shifts, strided(dq)
    )
    call.for_each_key_tile(key_gradients, k.shape[1], *inputs, lse, upstream, shifts, strided(dk), strided(dv))


def key_weights(q: Tensor, k: Tensor, lse: Tensor, rules: Rules, largest: Tensor, total: Tensor) -> None:
    arguments = strided(q), strided(k), lse.contiguous(), largest, total, None, False
    _Call(q, k, rules).for_each_key_tile(summarise, q.shape[1], *arguments)


def block_maxima(q: Tensor, k: Tensor, lse: Tensor, rules: Rules, maxima: Tensor) -> None:
    arguments = strided(q), strided(k), lse.contiguous(), None, None, maxima, cuts_tiles(rules.block_size)
    _Call(q, k, rules, pools_blocks=True).for_each_key_tile(summarise, q.shape[1], *arguments)


class _Call:
    """Launches kernels, each with its tile sizes and its lists of tiles, for one q, k and set of rules."""

    def __init__(self, q: Tensor, k: Tensor, rules: Rules, pools_blocks: bool = False) -> None:
        self.q = q
        self.rules = rules
        self.blocked = pools_blocks or rules.block_mask is not None
        batch, heads, queries, _ = q.shape
        keys = k.shape[2]
        by_index = all(rule is None for rule in (rules.key_mask, rules.q_positions, rules.q_segments, rules.window))
        self.seen = None if by_index and rules.block_mask is None else tiles.sight(q, k, rules)
        marks: dict[str, Any] = dict.fromkeys(tiles.Sight._fields)
        if self.seen and not by_index:
            marks |= {
                name: x.expand(batch, -1).contiguous() for name, x in self.seen._asdict().items() if x is not None
            }
            if rules.q_positions is None:
                marks |= {"q_positions": None, "k_positions": None}
        fine_mask = rules.block_mask if cuts_tiles(rules.block_size) else None
        self.problem = Problem(
            heads=heads,
            group=heads // k.shape[1],
            queries=queries,
            keys=keys,
            scale=rules.scale_for(q),
            reach=keys - queries if by_index and rules.causal else None,
            slopes=rules.slopes(q),
            tau=rules.tau,
            fine_mask=None if fine_mask is None else fine_mask.expand(batch, heads, -1, -1).contiguous(),
            block_size=rules.block_size,
            **marks,
        )

    def for_each_query_tile(self, kernel: Any, *arguments: Any) -> None:
        queries, keys, options = self._tiling(kernel)
        lists = self._lists(queries, keys, transposed=False)
        programs = len(self.q) * self.problem.heads * triton.cdiv(self.problem.queries, queries)
        gpu.launch(
            kernel, programs, self.q.device, *arguments, self.problem, lists, QUERIES=queries, KEYS=keys, **options
        )

    def for_each_key_tile(self, kernel: Any, heads: int, *arguments: Any) -> None:
        keys, queries, options = self._tiling(kernel)
        lists = self._lists(queries, keys, transposed=True)
        programs = len(self.q) * heads * triton.cdiv(self.problem.keys, keys)
        gpu.launch(
            kernel, programs, self.q.device, *arguments, self.problem, lists, QUERIES=queries, KEYS=keys, **options
        )

    def _tiling(self, kernel: Any) -> tuple[int, int, dict[str, int]]:
        d = self.q.shape[3]
        width = gpu.padded(self.q.shape[3])
        chosen = tiling(kernel.__name__, width, self.q.itemsize, gpu.is_roomy(self.q.device))
        held, streamed = (tiles.fitted(size, self.rules.block_size) if self.blocked else size for size in chosen[:2])
        if self.problem.first is not None or self.problem.fine_mask is not None:
            streamed = min(streamed, 64)  # the masks need registers too
        warps = chosen.warps if held == chosen.held else 4
        return held, streamed, {"D": d, "WIDTH": width, "num_warps": warps, "num_stages": chosen.stages}

    def _lists(self, queries: int, keys: int, transposed: bool) -> Strided | None:
        if self.seen is None:
            return None
        kinds = tiles.kinds(self.seen, self.rules, queries, keys)
        if self.problem.keys % keys and not transposed:
            kinds[..., -1].clamp_(max=tiles.PARTIAL)  # spare keys must be masked
        return list_tiles(kinds.mT if transposed else kinds, *self.q.shape[:2])
