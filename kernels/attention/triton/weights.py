"""Summaries of the attention map, from weights that are computed again. Tiles here are [keys, queries]."""

import triton
import triton.language as tl

from lcx.kernels.attention.triton.lists import Lists
from lcx.kernels.attention.triton.logits import Problem, block_at, load_level, to_logits
from lcx.kernels.attention.triton.walk import over_queries, place, tile_at
from lcx.kernels.gpu import Strided, dot, load_tile


@triton.jit(do_not_specialize=["query_count", "key_count", "lse"])
def summarise(
    q: Strided, k: Strided, lse: tl.tensor, largest: tl.tensor, sums: tl.tensor, maxima: tl.tensor, CUT: tl.constexpr,
    query_count: int, key_count: int, settings: tl.tuple, lists: Lists,
    D: tl.constexpr, WIDTH: tl.constexpr, QUERIES: tl.constexpr, KEYS: tl.constexpr,
) -> None:  # fmt: skip
    """Fills `largest` and `sums` for each key, or `maxima` for each block. With CUT, blocks end inside tiles."""
    problem = Problem(query_count, key_count, *settings)
    b, h, tile = place(problem.keys, problem.heads, KEYS, False)
    head, key = b * problem.heads + h, tile * KEYS + tl.arange(0, KEYS)
    is_key = key < problem.keys
    keys = load_tile(k, b, h // problem.group, tile * KEYS, problem.keys, D, KEYS, WIDTH)
    top, mass = tl.full([KEYS], 0, tl.float32), tl.full([KEYS], 0, tl.float32)
    for MASKED in tl.static_range(2):
        walk = over_queries(problem, lists, b, h, tile, MASKED, QUERIES, KEYS)
        for step in range(walk.begin, walk.end):
            first = tile_at(lists, walk, step, MASKED) * QUERIES
            queries = load_tile(q, b, h, first, problem.queries, D, QUERIES, WIDTH)
            query = first + tl.arange(0, QUERIES)
            is_query = query < problem.queries
            logits = to_logits(dot(keys, queries.T), problem, b, h, query[None, :], key[:, None], MASKED)[0]
            weights = tl.exp2(logits - load_level(lse + head * problem.queries + query, is_query)[None, :])
            if maxima is None:
                top, mass = tl.maximum(top, tl.max(weights, 1)), mass + tl.sum(weights, 1)
            elif CUT:
                at = block_at(problem, b, h, query[None, :], key[:, None])
                tl.atomic_max(maxima + at, weights, is_key[:, None] & is_query[None, :], sem="relaxed")
            else:
                peak = tl.max(tl.where(is_key, tl.max(weights, 1), 0.0), 0)
                tl.atomic_max(maxima + block_at(problem, b, h, first, tile * KEYS), peak, sem="relaxed")
    if maxima is None:
        tl.store(largest + head * problem.keys + key, top, is_key)
        tl.store(sums + head * problem.keys + key, mass, is_key)
