"""Each baseline's choice in the first layer, whose queries and keys no policy changes, against a plain loop."""

import pytest
import torch

from lcx.memory import H2O, ExpectedAttention, KeyNorm, Oracle, Quest, Random, SnapKV, Streaming
from lcx.memory.quest import page_bounds, page_scores
from tests.memory.subjects import LENGTH, TOKENS, decoder, dense_pass, follow, read

LAST = len(TOKENS) - 1


@pytest.fixture
def chosen(monkeypatch):
    def by(policy, head=0):
        visible = follow(policy.compress(read(policy, decoder())), monkeypatch)[1][0, head]
        return [row.nonzero()[:, 0].tolist() for row in visible]

    return by


@pytest.fixture(scope="module")
def first_layer():
    return dense_pass(decoder())[1][0]


def test_streaming_keeps_the_sinks_and_the_latest(chosen):
    assert chosen(Streaming(tokens=10, sinks=3))[LAST] == [0, 1, 2, *range(LAST - 6, LAST + 1)]


def test_the_oracle_reads_the_heaviest(chosen, first_layer):
    assert chosen(Oracle(tokens=7), head=3)[LAST] == sorted(first_layer.weights[3, LAST].topk(7).indices.tolist())


def test_h2o_drops_whichever_older_token_has_had_least_attention(chosen, first_layer):
    group = first_layer.weights[:2]
    received = group[:, :LENGTH].sum((0, 1))
    kept = [*received[: LENGTH - 6].topk(6).indices.tolist(), *range(LENGTH - 6, LENGTH)]
    for position, got in enumerate(chosen(H2O(tokens=12))[LENGTH:], start=LENGTH):
        kept.append(position)
        kept.remove(min((each for each in kept if each <= position - 6), key=received.__getitem__))
        rows = group[:, position, kept]
        received[kept] += (rows / rows.sum(1, keepdim=True)).sum(0)
        assert got == sorted(kept)


def test_snapkv_keeps_the_window_and_what_it_votes_for(chosen, first_layer):
    before = LENGTH - 8
    votes = first_layer.weights[:2, before:LENGTH, :before].mean((0, 1))
    pooled = torch.stack([votes[max(0, at - 2) : at + 3].sum() for at in range(before)])
    policy = SnapKV(tokens=20, window=8, neighbours=2, pooling="mean")
    assert chosen(policy)[LENGTH] == [*sorted(pooled.topk(12).indices.tolist()), *range(before, LENGTH + 1)]


def test_key_norm_keeps_the_shortest_keys(chosen, first_layer):
    shortest = first_layer.k[0, :LENGTH].norm(dim=1).argsort()[:9]
    assert chosen(KeyNorm(tokens=9))[LENGTH] == [*sorted(shortest.tolist()), LENGTH]


def test_random_keeps_the_sinks_and_draws_the_rest_for_each_head(chosen):
    first, again, other_head = (chosen(Random(tokens=20, sinks=2), head)[LENGTH] for head in (0, 0, 2))
    assert first == again != other_head
    assert first != chosen(Random(tokens=20, sinks=2, draw=1))[LENGTH]
    assert first[:2] == other_head[:2] == [0, 1]


def test_expected_attention_is_the_mean_over_queries_drawn_from_the_gaussian():
    model, policy = decoder(), ExpectedAttention(window=40, sinks=2)
    model.mixers[0].qkv.weight.data /= 3  # so that a sample's mean of exponentials settles
    layer = read(policy, model).layers[0]
    weights = []
    for q in layer.queries[:2]:
        drawn = torch.distributions.MultivariateNormal(q.mean(0), q.T.cov(correction=0)).sample([100_000])
        expected = (drawn @ layer.keys[0, 2:].T / 8**0.5).exp().mean(0)
        weights.append(expected / expected.sum())
    scores = policy.score(layer)[0]
    torch.testing.assert_close(scores[2:], sum(weights) / 2 * layer.values[0, 2:].norm(dim=1), rtol=0.01, atol=0)
    assert scores[:2].isinf().all()


@pytest.mark.parametrize("page", [1, 4])
def test_a_pages_score_bounds_its_keys_and_is_exact_for_one(first_layer, page):
    q, k = first_layer.q[:, -1:], first_layer.k
    products = (q @ k.repeat_interleave(2, 0).mT)[:, 0]
    slack = page_scores(q, page_bounds(k, page)).repeat_interleave(page, 1)[:, : len(TOKENS)] - products
    assert slack.min() > -1e-12
    assert (slack.max() < 1e-12) == (page == 1)


@pytest.mark.parametrize("offload", [True, False])
def test_quest_reads_the_newest_page_and_the_best_others(chosen, first_layer, offload):
    q, pages = first_layer.q[1, LAST], first_layer.k[0].split(4)
    scores = torch.stack([torch.maximum(q * page.amin(0), q * page.amax(0)).sum() for page in pages[:-1]])
    best = {*scores.topk(4).indices.tolist(), len(pages) - 1}
    assert chosen(Quest(tokens=20, page=4, dense_layers=0, offload=offload), head=1)[LAST] == [
        at for at in range(LAST + 1) if at // 4 in best
    ]
