"""The forward pass, as in FlashAttention-2 (Dao, 2023, arXiv 2307.08691): a tile of queries stays on chip."""

import triton
import triton.language as tl

from lcx.kernels.attention.triton.lists import Lists
from lcx.kernels.attention.triton.logits import Problem, to_logits
from lcx.kernels.attention.triton.walk import over_keys, place, tile_at
from lcx.kernels.gpu import INF, LN_2, LOG2_E, Strided, dot, load_tile, store_tile

LOWEST = tl.constexpr(-1e38)  # finite, so that a hidden logit minus the running maximum is -inf and not NaN


@triton.jit(do_not_specialize=["query_count", "key_count", "lse"])
def attend(
    q: Strided, k: Strided, v: Strided, out: Strided, lse: tl.tensor,
    query_count: int, key_count: int, settings: tl.tuple, lists: Lists,
    D: tl.constexpr, WIDTH: tl.constexpr, QUERIES: tl.constexpr, KEYS: tl.constexpr, OVERLAP: tl.constexpr,
) -> None:  # fmt: skip
    """With OVERLAP, the values lag one tile behind the keys, so that Hopper mixes them while it computes the softmax.

    That is the pipelining within a warp group of FlashAttention-3 (Shah et al., 2024, arXiv 2407.08608).
    """
    problem = Problem(query_count, key_count, *settings)
    b, h, tile = place(problem.queries, problem.heads, QUERIES, True)
    kv = h // problem.group
    query = tile * QUERIES + tl.arange(0, QUERIES)
    queries = load_tile(q, b, h, tile * QUERIES, problem.queries, D, QUERIES, WIDTH)
    largest = tl.full([QUERIES], LOWEST, tl.float32)
    mass = tl.full([QUERIES], 0, tl.float32)
    mixed = tl.full([QUERIES, WIDTH], 0, tl.float32)
    # What OVERLAP carries from one step to the next. In 16 bits, the weights would make the compiler wait for products.
    weights = tl.full([QUERIES, KEYS], 0, tl.float32)
    fade = tl.full([QUERIES], 1, tl.float32)
    previous = problem.keys  # past the end, where the values read as zeros
    for MASKED in tl.static_range(2):
        walk = over_keys(problem, lists, b, h, tile, MASKED, QUERIES, KEYS)
        for step in range(walk.begin, walk.end):
            first = tile_at(lists, walk, step, MASKED) * KEYS
            products = dot(queries, load_tile(k, b, kv, first, problem.keys, D, KEYS, WIDTH).T)
            if OVERLAP:
                mixed = _mix(mixed, fade, weights, load_tile(v, b, kv, previous, problem.keys, D, KEYS, WIDTH))
                previous = first
            weights, fade, largest, mass = _softmax_step(products, largest, mass, problem, b, h, query, first, MASKED)
            if not OVERLAP:
                mixed = _mix(mixed, fade, weights, load_tile(v, b, kv, first, problem.keys, D, KEYS, WIDTH))
    if OVERLAP:
        mixed = _mix(mixed, fade, weights, load_tile(v, b, kv, previous, problem.keys, D, KEYS, WIDTH))
    portion, level = finish_softmax(largest, mass)
    store_tile(out, b, h, tile * QUERIES, problem.queries, D, mixed * portion[:, None])
    tl.store(lse + (b * problem.heads + h) * problem.queries + query, level, query < problem.queries)


@triton.jit
def _softmax_step(
    products: tl.tensor, before: tl.tensor, mass: tl.tensor, problem: Problem, b: tl.tensor, h: tl.tensor,
    query: tl.tensor, first: tl.tensor, MASKED: tl.constexpr,
) -> tuple[tl.tensor, ...]:  # fmt: skip
    """The weights of the keys from `first`, the factor by which earlier ones fade, and the new maximum and mass."""
    key = first + tl.arange(0, products.shape[1])
    logits = to_logits(products, problem, b, h, query[:, None], key[None, :], MASKED)[0]
    if MASKED or problem.softcap is not None or problem.tau is not None or problem.slopes is not None:
        largest = tl.maximum(before, tl.max(logits, 1))
    else:  # the same number, but each logit's scaling can now fuse with the subtraction below
        largest = tl.maximum(before, tl.max(products, 1) * (problem.scale * LOG2_E))
    weights = tl.exp2(logits - largest[:, None])
    fade = tl.exp2(before - largest)
    return weights, fade, largest, mass * fade + tl.sum(weights, 1)


@triton.jit
def _mix(mixed: tl.tensor, fade: tl.tensor, weights: tl.tensor, values: tl.tensor) -> tl.tensor:
    return dot(weights.to(values.dtype), values, mixed * fade[:, None])


@triton.jit
def finish_softmax(largest: tl.tensor, mass: tl.tensor) -> tuple[tl.tensor, ...]:
    """What to multiply the weighted values by, and the log-sum-exp in natural units."""
    divisor = tl.where(mass == 0, 1.0, mass)
    return 1 / divisor, tl.where(mass == 0, -INF, (largest + tl.log2(divisor)) * LN_2)
