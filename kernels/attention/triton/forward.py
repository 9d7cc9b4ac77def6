"""The forward pass, as in FlashAttention-2 (Dao, 2023, arXiv 2307.08691): a tile of queries stays on chip."""

import triton
import triton.language as tl

from lcx.kernels.attention.triton.lists import Lists
from lcx.kernels.attention.triton.logits import Problem, to_logits
from lcx.kernels.attention.triton.walk import over_keys, place, tile_at
from lcx.kernels.gpu import INF, LN_2, Strided, dot, load_tile, store_tile

LOWEST = tl.constexpr(-1e38)  # finite, so that a hidden logit minus the running maximum is -inf and not NaN


@triton.jit(do_not_specialize=["query_count", "key_count", "lse"])
def attend(
    q: Strided, k: Strided, v: Strided, out: Strided, lse: tl.tensor,
    query_count: int, key_count: int, settings: tl.tuple, lists: Lists,
    D: tl.constexpr, WIDTH: tl.constexpr, QUERIES: tl.constexpr, KEYS: tl.constexpr,
) -> None:  # fmt: skip
    problem = Problem(query_count, key_count, *settings)
    b, h, tile = place(problem.queries, problem.heads, QUERIES, True)
    kv, query = h // problem.group, tile * QUERIES + tl.arange(0, QUERIES)
    queries = load_tile(q, b, h, tile * QUERIES, problem.queries, D, QUERIES, WIDTH)
    largest, mass = tl.full([QUERIES], LOWEST, tl.float32), tl.full([QUERIES], 0, tl.float32)
    mixed = tl.full([QUERIES, WIDTH], 0, tl.float32)
    for MASKED in tl.static_range(2):
        walk = over_keys(problem, lists, b, h, tile, MASKED, QUERIES, KEYS)
        for step in range(walk.begin, walk.end):
            first = tile_at(lists, walk, step, MASKED) * KEYS
            keys = load_tile(k, b, kv, first, problem.keys, D, KEYS, WIDTH)
            key = first + tl.arange(0, KEYS)
            logits = to_logits(dot(queries, keys.T), problem, b, h, query[:, None], key[None, :], MASKED)[0]
            before, largest = largest, tl.maximum(largest, tl.max(logits, 1))
            weights, fade = tl.exp2(logits - largest[:, None]), tl.exp2(before - largest)
            mass = mass * fade + tl.sum(weights, 1)
            values = load_tile(v, b, kv, first, problem.keys, D, KEYS, WIDTH)
            mixed = dot(weights.to(values.dtype), values, mixed * fade[:, None])
    portion, level = finish_softmax(largest, mass)
    store_tile(out, b, h, tile * QUERIES, problem.queries, D, mixed * portion[:, None])
    tl.store(lse + (b * problem.heads + h) * problem.queries + query, level, query < problem.queries)


@triton.jit
def finish_softmax(largest: tl.tensor, mass: tl.tensor) -> tuple[tl.tensor, ...]:
    """What to multiply the weighted values by, and the log-sum-exp in natural units."""
    divisor = tl.where(mass == 0, 1.0, mass)
    return 1 / divisor, tl.where(mass == 0, -INF, (largest + tl.log2(divisor)) * LN_2)
