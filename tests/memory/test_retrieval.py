import numpy as np
import pytest
import torch

from lcx.memory import Retrieval
from lcx.memory.retrieval.graph import SPARE, KeyGraph

KEYS, DEGREE = 300, 4


@pytest.fixture(scope="module")
def vectors():
    """Keys of very different norms, and queries that lie away from them."""
    random = torch.Generator().manual_seed(0)
    keys = torch.randn(KEYS, 8, generator=random) * torch.rand(KEYS, 1, generator=random) + 1
    return keys, torch.randn(2, 220, 8, generator=random) - 2


def beam_search(keys, links, entry, q, beam):
    scores, held, expanded, seen = (keys @ q).tolist(), [entry], set(), {entry}
    while waiting := [node for node in held if node not in expanded]:
        expanded.add(waiting[0])
        seen |= (new := {*links[waiting[0]].tolist()} - seen - {-1})
        held = sorted([*held, *new], key=scores.__getitem__, reverse=True)[:beam]
    return held


def test_the_graph_is_simple_and_its_entry_reaches_every_key(vectors):
    keys, queries = vectors
    graph = KeyGraph(keys, DEGREE)
    links = graph.shaped_by(queries[0], 8)
    assert links.shape == (KEYS, 2 * DEGREE + SPARE)
    for node, row in enumerate(links):
        own = row[: np.count_nonzero(row >= 0)]
        assert len({*own.tolist()} - {node, -1}) == len(own)
    assert len(beam_search(keys, links, graph.entry, queries[0, 0], KEYS)) == KEYS


@pytest.mark.parametrize("effort", [1, 3])
def test_faiss_searches_our_graph_as_a_plain_beam_search_does(vectors, effort):
    keys, queries = vectors
    built, later = queries[:, :200], queries[:, 200:]
    index, graph = Retrieval(degree=DEGREE, neighbours=8).index_for(keys, built), KeyGraph(keys, DEGREE)
    links = graph.shaped_by(built[1], 8)
    expected = [beam_search(keys, links, graph.entry, q, 10 * effort)[:10] for q in later[1]]
    assert index.search(later, 10, effort)[1].tolist() == expected
    assert 10 * effort < index.products / 40 < KEYS


@pytest.mark.parametrize("kind", ["graph", "ivf", "flat"])
def test_with_enough_effort_the_search_is_exact_whatever_the_querys_scale(vectors, kind):
    keys, queries = vectors
    index, later = Retrieval(index=kind, degree=DEGREE).index_for(keys, queries[:, :200]), queries[:, 200:]
    exact = (later @ keys.T).topk(10).indices.sort().values
    for scale in (1, 64):
        assert torch.equal(index.search(scale * later, 10, KEYS / 10).sort().values, exact)
    assert index.products >= 2 * 40 * (KEYS - 1)


def test_hnsw_finds_keys_by_their_product(vectors):
    keys = vectors[0]
    found = Retrieval(index="hnsw").index_for(keys, keys[None]).search(keys[None, :20], 1, 100)[0, :, 0]
    assert torch.equal(found, (keys[:20] @ keys.T).argmax(1))
