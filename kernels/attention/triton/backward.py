"""The backward pass. By default it is two kernels that each compute the weights again.

That is seven matrix products, but it needs no atomic sums, so the gradients are reproducible. With five products, the
keys' kernel also adds its part of the queries' gradients to a sum, in whatever order its programs happen to run.

With weights p, the gradient of a logit is p * (dout . v + shift), where shift = dlse - dout . out.
"""

from typing import Any, NamedTuple

import triton
import triton.language as tl

from lcx.kernels.attention.triton.lists import Lists
from lcx.kernels.attention.triton.logits import LARGEST_TILE, Problem, load_level, row_start, to_logits
from lcx.kernels.attention.triton.walk import over_keys, over_queries, place, tile_at
from lcx.kernels.gpu import INF, Strided, dot, load_tile, store_tile


class Rows(NamedTuple):
    """Two numbers for each query, in float32: [batch, heads, whole_tiles(queries)]."""

    levels: Any  # from `load_level`
    shifts: Any


@triton.jit(do_not_specialize=["query_count", "key_count", "lse", "dlse"])
def query_gradients(
    q: Strided, k: Strided, v: Strided, out: Strided, lse: tl.tensor, dout: Strided, dlse: tl.tensor,
    rows: Rows, dq: Strided, query_count: int, key_count: int, settings: tl.tuple, lists: Lists,
    D: tl.constexpr, WIDTH: tl.constexpr, QUERIES: tl.constexpr, KEYS: tl.constexpr,
) -> None:  # fmt: skip
    """Also fills in `rows`, for `key_gradients`."""
    problem = Problem(query_count, key_count, *settings)
    b, h, tile = place(problem.queries, problem.heads, QUERIES, True)
    kv, query = h // problem.group, tile * QUERIES + tl.arange(0, QUERIES)
    queries = load_tile(q, b, h, tile * QUERIES, problem.queries, D, QUERIES, WIDTH)
    douts = load_tile(dout, b, h, tile * QUERIES, problem.queries, D, QUERIES, WIDTH)
    level, shift = _fill_rows(out, lse, douts, dlse, rows, problem.queries, problem.heads, b, h, tile, D)
    dqueries = tl.full([QUERIES, WIDTH], 0, tl.float32)
    for MASKED in tl.static_range(2):
        walk = over_keys(problem, lists, b, h, tile, MASKED, QUERIES, KEYS)
        for step in range(walk.begin, walk.end):
            first = tile_at(lists, walk, step, MASKED) * KEYS
            keys = load_tile(k, b, kv, first, problem.keys, D, KEYS, WIDTH)
            values = load_tile(v, b, kv, first, problem.keys, D, KEYS, WIDTH)
            key = first + tl.arange(0, KEYS)
            logits, gain = to_logits(dot(queries, keys.T), problem, b, h, query[:, None], key[None, :], MASKED)
            dproducts = tl.exp2(logits - level[:, None]) * gain * (dot(douts, values.T) + shift[:, None])
            dqueries = dot(dproducts.to(keys.dtype), keys, dqueries)
    store_tile(dq, b, h, tile * QUERIES, problem.queries, D, dqueries * problem.scale)


@triton.jit(do_not_specialize=["query_count", "key_count"])
def key_gradients(
    q: Strided, k: Strided, v: Strided, dout: Strided, rows: Rows, dk: Strided, dv: Strided, dq_sums: tl.tensor,
    query_count: int, key_count: int, settings: tl.tuple, lists: Lists,
    D: tl.constexpr, WIDTH: tl.constexpr, QUERIES: tl.constexpr, KEYS: tl.constexpr,
) -> None:  # fmt: skip
    """A tile of keys stays on chip, and meets every query head that it serves. Tiles here are [keys, queries].

    `dq_sums` is None, or float32 [batch, heads, whole_tiles(queries), WIDTH] for the queries' unscaled gradients.
    """
    problem = Problem(query_count, key_count, *settings)
    b, kv, tile = place(problem.keys, problem.heads // problem.group, KEYS, False)
    key = tile * KEYS + tl.arange(0, KEYS)
    keys = load_tile(k, b, kv, tile * KEYS, problem.keys, D, KEYS, WIDTH)
    values = load_tile(v, b, kv, tile * KEYS, problem.keys, D, KEYS, WIDTH)
    dkeys, dvalues = tl.full([KEYS, WIDTH], 0, tl.float32), tl.full([KEYS, WIDTH], 0, tl.float32)
    for member in range(problem.group):
        h = kv * problem.group + member
        for MASKED in tl.static_range(2):
            walk = over_queries(problem, lists, b, h, tile, MASKED, QUERIES, KEYS)
            for step in range(walk.begin, walk.end):
                first = tile_at(lists, walk, step, MASKED) * QUERIES
                queries = load_tile(q, b, h, first, problem.queries, D, QUERIES, WIDTH)
                douts = load_tile(dout, b, h, first, problem.queries, D, QUERIES, WIDTH)
                query = first + tl.arange(0, QUERIES)
                at = row_start(b * problem.heads + h, problem.queries) + query
                logits, gain = to_logits(dot(keys, queries.T), problem, b, h, query[None, :], key[:, None], MASKED)
                weights = tl.exp2(logits - tl.load(rows.levels + at)[None, :])
                dvalues = dot(weights.to(douts.dtype), douts, dvalues)
                dproducts = weights * gain * (dot(values, douts.T) + tl.load(rows.shifts + at)[None, :])
                dproducts = dproducts.to(queries.dtype)
                if dq_sums is not None:
                    corner = dq_sums + (row_start(b * problem.heads + h, problem.queries) + first) * WIDTH
                    cell = tl.arange(0, QUERIES)[:, None] * WIDTH + tl.arange(0, WIDTH)[None, :]
                    tl.atomic_add(corner + cell, dot(dproducts.T, keys), sem="relaxed")
                dkeys = dot(dproducts, queries, dkeys)
    store_tile(dk, b, kv, tile * KEYS, problem.keys, D, dkeys * problem.scale)
    store_tile(dv, b, kv, tile * KEYS, problem.keys, D, dvalues)


@triton.jit(do_not_specialize=["query_count", "lse", "dlse"])
def prepare_rows(
    out: Strided, lse: tl.tensor, dout: Strided, dlse: tl.tensor, rows: Rows, query_count: int, heads: int,
    D: tl.constexpr, WIDTH: tl.constexpr, QUERIES: tl.constexpr,
) -> None:  # fmt: skip
    """Fills in `rows` where `query_gradients` does not run."""
    b, h, tile = place(query_count, heads, QUERIES, False)
    douts = load_tile(dout, b, h, tile * QUERIES, query_count, D, QUERIES, WIDTH)
    _fill_rows(out, lse, douts, dlse, rows, query_count, heads, b, h, tile, D)


@triton.jit
def _fill_rows(
    out: Strided, lse: tl.tensor, douts: tl.tensor, dlse: tl.tensor, rows: Rows, queries: int, heads: int,
    b: tl.tensor, h: tl.tensor, tile: tl.tensor, D: tl.constexpr,
) -> tuple[tl.tensor, ...]:  # fmt: skip
    """Stores and returns the levels and shifts of a tile of queries."""
    QUERIES: tl.constexpr = douts.shape[0]
    head = b * heads + h
    query = tile * QUERIES + tl.arange(0, QUERIES)
    is_query = query < queries
    outs = load_tile(out, b, h, tile * QUERIES, queries, D, QUERIES, douts.shape[1])
    level = load_level(lse + head * queries + query, is_query)
    shift = tl.load(dlse + head * queries + query, is_query, other=0)
    shift -= tl.sum(douts.to(tl.float32) * outs.to(tl.float32), 1)
    tl.store(rows.levels + row_start(head, queries) + query, level)
    tl.store(rows.shifts + row_start(head, queries) + query, shift)
    if (tile + 1) * QUERIES >= queries:  # taller tiles read past this last one
        spare = (tile + 1) * QUERIES + tl.arange(0, LARGEST_TILE)
        is_spare = spare < row_start(1, queries)
        tl.store(rows.levels + row_start(head, queries) + spare, INF, is_spare)
        tl.store(rows.shifts + row_start(head, queries) + spare, 0.0, is_spare)
    return level, shift
