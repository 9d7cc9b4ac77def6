"""The backward pass, in two kernels that each compute the weights again.

That is seven matrix products where five would do, but it needs no atomic sums, so the gradients are reproducible.
With weights p, the gradient of a logit is p * (dout . v + shift), where shift = dlse - dout . out.
"""

import triton
import triton.language as tl

from lcx.kernels.attention.triton.logits import Problem, load_level, to_logits
from lcx.kernels.attention.triton.walk import place, steps_over_keys, steps_over_queries, tile_at
from lcx.kernels.gpu import Strided, dot, load_tile, store_tile


@triton.jit
def query_gradients(
    q: Strided, k: Strided, v: Strided, out: Strided, lse: tl.tensor, dout: Strided, dlse: tl.tensor, shifts: tl.tensor,
    dq: Strided, problem: Problem, lists: Strided,
    D: tl.constexpr, WIDTH: tl.constexpr, QUERIES: tl.constexpr, KEYS: tl.constexpr,
) -> None:  # fmt: skip
    """Also fills in `shifts`, for `key_gradients`."""
    b, h, tile = place(problem.queries, problem.heads, QUERIES, True)
    kv, query = h // problem.group, tile * QUERIES + tl.arange(0, QUERIES)
    at, is_query = (b * problem.heads + h) * problem.queries + query, query < problem.queries
    queries = load_tile(q, b, h, tile * QUERIES, problem.queries, D, QUERIES, WIDTH)
    douts = load_tile(dout, b, h, tile * QUERIES, problem.queries, D, QUERIES, WIDTH)
    outs = load_tile(out, b, h, tile * QUERIES, problem.queries, D, QUERIES, WIDTH)
    shift = tl.load(dlse + at, is_query, other=0) - tl.sum(douts.to(tl.float32) * outs.to(tl.float32), 1)
    tl.store(shifts + at, shift, is_query)
    level = load_level(lse + at, is_query)
    dqueries = tl.full([QUERIES, WIDTH], 0, tl.float32)
    for MASKED in tl.static_range(2):
        begin, end = steps_over_keys(problem, lists, b, h, tile, MASKED, QUERIES, KEYS)
        for step in range(begin, end):
            first = tile_at(lists, b, h, tile, step) * KEYS
            keys = load_tile(k, b, kv, first, problem.keys, D, KEYS, WIDTH)
            values = load_tile(v, b, kv, first, problem.keys, D, KEYS, WIDTH)
            key = first + tl.arange(0, KEYS)
            logits, gain = to_logits(dot(queries, keys.T), problem, b, h, query[:, None], key[None, :], MASKED)
            dproducts = tl.exp2(logits - level[:, None]) * gain * (dot(douts, values.T) + shift[:, None])
            dqueries = dot(dproducts.to(keys.dtype), keys, dqueries)
    store_tile(dq, b, h, tile * QUERIES, problem.queries, D, dqueries * problem.scale)


@triton.jit
def key_gradients(
    q: Strided, k: Strided, v: Strided, lse: tl.tensor, dout: Strided, shifts: tl.tensor, dk: Strided, dv: Strided,
    problem: Problem, lists: Strided, D: tl.constexpr, WIDTH: tl.constexpr, QUERIES: tl.constexpr, KEYS: tl.constexpr,
) -> None:  # fmt: skip
    """A tile of keys stays on chip, and meets every query head that it serves. Tiles here are [keys, queries]."""
    b, kv, tile = place(problem.keys, problem.heads // problem.group, KEYS, False)
    key = tile * KEYS + tl.arange(0, KEYS)
    keys = load_tile(k, b, kv, tile * KEYS, problem.keys, D, KEYS, WIDTH)
    values = load_tile(v, b, kv, tile * KEYS, problem.keys, D, KEYS, WIDTH)
    dkeys, dvalues = tl.full([KEYS, WIDTH], 0, tl.float32), tl.full([KEYS, WIDTH], 0, tl.float32)
    for member in range(problem.group):
        h = kv * problem.group + member
        for MASKED in tl.static_range(2):
            begin, end = steps_over_queries(problem, lists, b, h, tile, MASKED, QUERIES, KEYS)
            for step in range(begin, end):
                first = tile_at(lists, b, h, tile, step) * QUERIES
                queries = load_tile(q, b, h, first, problem.queries, D, QUERIES, WIDTH)
                douts = load_tile(dout, b, h, first, problem.queries, D, QUERIES, WIDTH)
                query = first + tl.arange(0, QUERIES)
                at, is_query = (b * problem.heads + h) * problem.queries + query, query < problem.queries
                logits, gain = to_logits(dot(keys, queries.T), problem, b, h, query[None, :], key[:, None], MASKED)
                weights = tl.exp2(logits - load_level(lse + at, is_query)[None, :])
                dvalues = dot(weights.to(douts.dtype), douts, dvalues)
                dproducts = weights * gain * (dot(values, douts.T) + tl.load(shifts + at, is_query, other=0)[None, :])
                dkeys = dot(dproducts.to(queries.dtype), queries, dkeys)
    store_tile(dk, b, kv, tile * KEYS, problem.keys, D, dkeys * problem.scale)
    store_tile(dv, b, kv, tile * KEYS, problem.keys, D, dvalues)
