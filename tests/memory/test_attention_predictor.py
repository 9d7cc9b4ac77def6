from pathlib import Path

import pytest
import torch

from lcx.core.errors import UserError
from lcx.memory import AttentionPredictor
from lcx.memory.rows import in_blocks
from lcx.models.row_predictor import RowPredictor, TraceSpec
from tests.memory.subjects import LENGTH, TOKENS, decoder, dense_pass, follow, read


@pytest.fixture
def network():
    torch.manual_seed(0)
    made = RowPredictor(spec=TraceSpec(history=5, block=4), gain=100)
    Path("predictor.json").write_text(made.to_json())
    return made


def memory_of(**options):
    policy = AttentionPredictor(
        **{"predictor": ".", "tokens": 30, "sinks": 3, "recent": 6, "dense_layers": 0} | options
    )
    return policy.compress(read(policy, decoder()))


def test_the_network_is_the_papers_and_sees_two_blocks_to_each_side(network):
    rows = torch.rand(3, 7, 20)
    assert sum(weight.numel() for weight in network.parameters()) == 4833
    reach = torch.autograd.functional.jacobian(network, rows)[1, 9].abs().sum(1).nonzero().tolist()
    assert reach == [[1, block] for block in range(7, 12)]
    torch.testing.assert_close(network(rows.roll(3, 2))[:, 5:-2], network(rows)[:, 2:-5])
    assert torch.equal(RowPredictor.load(".")(rows), network(rows))


@pytest.mark.parametrize("size", [1, 4])
def test_pooling_takes_each_blocks_largest(size):
    row = torch.rand(10)
    assert in_blocks(row, size).tolist() == [max(row[at : at + size].tolist()) for at in range(0, 10, size)]


def test_with_calibration_at_every_step_the_history_is_the_dense_rows(network):
    memory = memory_of(calibrate_every=1)
    memory.feed(TOKENS[LENGTH : LENGTH + 3])
    weights = dense_pass(decoder(), TOKENS[: LENGTH + 3])[1][0].weights
    torch.testing.assert_close(memory.layers[0].rows, in_blocks(weights[:, -5:], 4))


def test_calibration_changes_the_history_but_not_its_own_step(network):
    memories = [memory_of(calibrate_every=period) for period in (2, None)]
    assert torch.equal(*(each.feed(TOKENS[LENGTH : LENGTH + 2], 2) for each in memories))
    assert not torch.equal(*(each.layers[0].rows for each in memories))
    assert memories[0].bytes_moved > memories[1].bytes_moved


def test_the_authors_read_a_question_densely_and_it_seeds_the_history(network):
    logits, layers = dense_pass(decoder())
    found = {}
    for protocol in ("sparse", "authors"):
        memory = memory_of(protocol=protocol)
        found[protocol] = memory.feed_batch([memory], [TOKENS[LENGTH:]], 3, is_question=True)[0]
    torch.testing.assert_close(found["authors"], logits[-3:])
    torch.testing.assert_close(memory.layers[-1].rows, in_blocks(layers[-1].weights[:, -5:], 4))
    assert not torch.allclose(found["sparse"], logits[-3:])


@pytest.mark.parametrize(("tokens", "ends"), [(512, (64, 64)), (300, (32, 64)), (60, (16, 15))])
def test_the_authors_sinks_are_whole_blocks(tokens, ends):
    assert AttentionPredictor(selector="average", tokens=tokens).ends(2000) == ends


def test_the_set_is_known_a_token_ahead_so_prefetching_changes_nothing(network, monkeypatch):
    (logits, visible), (same, _) = (follow(memory_of(prefetch=ahead), monkeypatch) for ahead in (True, False))
    assert torch.equal(logits, same)
    assert visible[:, :, -1, [0, 1, 2, *range(-6, 0)]].all()
    other = memory_of()
    other.feed(TOKENS[LENGTH:-1])
    for layer, expected in zip(other.layers, visible[:, :, -1, :-1], strict=True):
        assert [sorted({*head.tolist()} - {-1}) for head in layer.tokens] == [
            row.nonzero()[:, 0].tolist() for row in expected
        ]


def test_the_previous_row_chooses_the_blocks_that_were_heaviest(monkeypatch):
    memory = memory_of(selector="previous", predictor=None, block=4, sinks=4, recent=7)
    heaviest = in_blocks(dense_pass(decoder())[1][0].weights[0, LENGTH - 1, 4:84], 4).topk(4).indices + 1
    assert follow(memory, monkeypatch)[1][0, 0, LENGTH, 4:84].nonzero()[:, 0].add(4).div(
        4
    ).long().unique().tolist() == sorted(heaviest.tolist())


@pytest.mark.parametrize(
    ("options", "told"), [({}, "traces/quick"), ({"predictor": "nowhere"}, "no whole predictor.json")]
)
def test_a_missing_predictor_is_explained(options, told):
    with pytest.raises(UserError, match=told):
        AttentionPredictor(**options)
