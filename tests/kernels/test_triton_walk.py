"""The tiles that Triton's programs visit, against the map of what each query sees. No product is computed."""

import random

import pytest
import torch
from torch.nn import functional as F

from lcx.kernels.attention import attention, reference, tiles
from lcx.kernels.attention.rules import Rules
from tests.kernels.paths import TRITON

triton = pytest.importorskip("triton")

import triton.language as tl  # noqa: E402

from lcx.kernels.attention.triton.call import Call  # noqa: E402
from lcx.kernels.attention.triton.logits import Problem  # noqa: E402
from lcx.kernels.attention.triton.tilings import Tiling  # noqa: E402
from lcx.kernels.attention.triton.walk import over_keys, over_queries, tile_at  # noqa: E402


@triton.jit
def note_visits(
    table, BY_KEYS: tl.constexpr, query_count, key_count, settings, lists,
    D: tl.constexpr, WIDTH: tl.constexpr, QUERIES: tl.constexpr, KEYS: tl.constexpr,
):  # fmt: skip
    """Adds FULL or PARTIAL to a tile's cell for each visit, and 10 more, so that a second visit shows."""
    problem = Problem(query_count, key_count, *settings)
    tile = tl.program_id(0)
    for MASKED in tl.static_range(2):
        if BY_KEYS:
            walk = over_queries(problem, lists, 0, 0, tile, MASKED, QUERIES, KEYS)
        else:
            walk = over_keys(problem, lists, 0, 0, tile, MASKED, QUERIES, KEYS)
        for step in range(walk.begin, walk.end):
            tl.atomic_add(table + tile * 16 + tile_at(lists, walk, step, MASKED), 12 - MASKED)


def visits(queries, keys, rules, by_keys):
    """EMPTY, PARTIAL or FULL as visited, and whether any pair and every pair is seen: [query tiles, key tiles] each."""
    q, k = TRITON.place([torch.empty(1, 1, queries, 1), torch.empty(1, 1, keys, 1)])
    rules = Rules(**TRITON.place(rules)).checked(q, k)
    table = torch.zeros(16, 16, dtype=torch.int32, device=q.device)
    if by_keys:
        Call(q, k, rules).for_each_key_tile(note_visits, Tiling(16, 32, 4, 1), 1, table, True)
    else:
        Call(q, k, rules).for_each_query_tile(note_visits, Tiling(32, 16, 4, 1), table, False)
    assert set(table.unique().tolist()) <= {0, 10 + tiles.PARTIAL, 10 + tiles.FULL}
    seen = F.pad(reference._visible(q, k, rules).expand(1, 1, queries, keys)[0, 0], (0, -keys % 16))
    some, every = (F.pad(seen, (0, 0, 0, -queries % 32), value=spare) for spare in (False, True))
    some = some.unflatten(0, (-1, 32)).unflatten(2, (-1, 16)).any((1, 3))
    every = every.unflatten(0, (-1, 32)).unflatten(2, (-1, 16)).all((1, 3))
    kinds = (table.T if by_keys else table)[: len(some), : some.shape[1]] % 10
    assert kinds.sum() == (table % 10).sum()
    return kinds, some, every


@pytest.mark.parametrize("by_keys", [False, True])
@pytest.mark.parametrize("seed", range(16))
def test_each_seen_tile_is_visited_once_and_masked_if_need_be(seed, by_keys):
    draw = random.Random(seed)
    queries, keys = draw.randint(1, 130), draw.randint(1, 130)
    rules = {"causal": seed % 2 == 0, "window": draw.choice([1, 20, 70, 2**62]), "sinks": draw.choice([0, 3, 50])}
    if seed >= 12:
        rules["key_mask"] = torch.arange(keys) >= draw.randint(0, 40)
    kinds, some, every = visits(queries, keys, rules, by_keys)
    assert (kinds[some] != tiles.EMPTY).all()
    assert (kinds[~every] != tiles.FULL).all()


@pytest.mark.parametrize("by_keys", [False, True])
@pytest.mark.parametrize("listed", [False, True])
def test_a_window_visits_and_masks_no_more_than_it_must(listed, by_keys):
    positions = dict.fromkeys(["q_positions", "k_positions"], torch.arange(192) if listed else None)
    kinds, some, every = visits(192, 192, {"causal": True, "window": 80, **positions}, by_keys)
    assert torch.equal(kinds, some.int() + every.int())


def test_positions_that_change_in_place_are_read_again():
    q, k, v = TRITON.place(torch.randn(3, 1, 1, 70, 4))
    positions = TRITON.place(torch.arange(70))
    for _ in range(2):
        rules = {"causal": True, "q_positions": positions, "k_positions": positions}
        ours, exact = (attention(q, k, v, backend=backend, **rules) for backend in ("triton", "reference"))
        torch.testing.assert_close(ours, exact, atol=1e-4, rtol=0)
        positions.data.neg_()  # which leaves the tensor's version as it was
