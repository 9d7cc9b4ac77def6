import math

import pytest
import torch

from lcx.memory import KVzip
from lcx.memory.kvzip import GO_ON, REPEAT
from tests.memory.subjects import (
    FORMAT,
    KEY_HEADS,
    LAYERS,
    LENGTH,
    PROTECTED,
    SIZE,
    TOKENS,
    decoder,
    dense_pass,
    read,
)  # fmt: skip

TEXT = LENGTH - PROTECTED


def peaks(model, instruction, chunk, among=None):
    """Of the model's own attention as it repeats a chunk, with each row scaled to add up to 1 `among` those keys."""
    tokens = torch.cat([TOKENS[:LENGTH], torch.tensor(instruction + FORMAT.generation_prompt), TOKENS[chunk]])
    weights = torch.stack([layer.weights[:, LENGTH:] for layer in dense_pass(model, tokens)[1]])
    if among is not None:
        weights = weights / weights[..., [*among, *range(LENGTH, len(tokens))]].sum(-1, keepdim=True)
    return weights[..., chunk].unflatten(1, (KEY_HEADS, -1)).amax((2, 3))


def test_in_one_chunk_a_score_is_the_most_attention_that_the_repetition_pays():
    model, policy = decoder(), KVzip()
    expected = peaks(model, FORMAT.encode(REPEAT), slice(PROTECTED, LENGTH))
    torch.testing.assert_close(torch.stack(policy.analyse(read(policy, model)))[..., PROTECTED:], expected)


def test_a_later_chunk_is_scored_in_a_smaller_softmax_and_the_cache_stays_as_it_was():
    model, policy = decoder(), KVzip(chunk=30)
    prefill = read(policy, model)
    before = [each.clone() for seen in prefill.layers for each in seen.store.tensors]
    scores = torch.stack(policy.analyse(prefill))[..., 35:65]
    assert all(map(torch.equal, before, (each for seen in prefill.layers for each in seen.store.tensors)))
    instruction, chunk = FORMAT.encode(GO_ON) + TOKENS[27:35].tolist(), slice(35, 65)
    torch.testing.assert_close(scores, peaks(model, instruction, chunk, [*range(PROTECTED), *range(35, 65)]))
    assert ((peaks(model, instruction, chunk) <= scores) & (scores <= 1)).all()


@pytest.mark.parametrize(("ranking", "axes"), [("global", (0, 1, 2)), ("per_layer", (1, 2)), ("per_head", (2,))])
def test_exactly_the_budget_survives_in_nested_sets_even_among_ties(ranking, axes):
    scores = torch.randint(4, (3, 2, 37), generator=torch.Generator().manual_seed(0)).float()
    few, more = (KVzip(keep=keep, ranking=ranking).survivors(scores) for keep in (0.3, 0.7))
    assert (few.sum(axes) == math.floor(0.3 * math.prod(scores.shape[axis] for axis in axes))).all()
    assert (more | ~few).all()
    assert (scores.where(few, 9).amin(axes) >= scores.where(~few, -1).amax(axes)).all()


@pytest.mark.parametrize("keep", [0.3, 0.01])
def test_the_storage_is_that_of_the_survivors_and_the_prefix(keep):
    policy = KVzip(keep=keep, prefix="beside")
    stores = [layer.store.context for layer in policy.compress(read(policy, decoder(), room=0)).layers]
    pairs = round(100 * keep) * LAYERS * KEY_HEADS * TEXT // 100 + LAYERS * KEY_HEADS * PROTECTED
    assert (
        sum(each.k.untyped_storage().nbytes() + each.v.untyped_storage().nbytes() for each in stores)
        == pairs * 2 * SIZE * 8
    )
    assert all(
        each.positions[first : first + PROTECTED].tolist() == [*range(PROTECTED)]
        for each in stores
        for first in each.starts
    )


@pytest.mark.parametrize(("keep", "tokens"), [(0.3, 27), (0.01, PROTECTED)])
def test_by_default_the_prefix_counts_towards_the_budget_and_is_never_cut(keep, tokens):
    policy = KVzip(keep=keep)
    lengths = torch.stack([layer.store.context.lengths for layer in policy.compress(read(policy, decoder())).layers])
    assert (lengths.sum(), lengths.min() >= PROTECTED) == (tokens * LAYERS * KEY_HEADS, True)


def test_whole_heads_are_scored_once_for_a_model(monkeypatch):
    model, policy = decoder(), KVzip(keep=0.5, ranking="whole_heads", chunk=50, prefix="beside")
    first = torch.cat([layer.store.context.lengths for layer in policy.compress(read(policy, model)).layers])
    assert sorted(first.tolist()) == [PROTECTED] * 3 + [LENGTH] * 3
    monkeypatch.delattr("lcx.memory.kvzip.score_chunk")
    other = policy.compress(policy.prefill(model, TOKENS[40:60], room=1, prompt_format=FORMAT))
    assert torch.equal(torch.cat([layer.store.context.lengths for layer in other.layers]) > 0, first > PROTECTED)
    assert other.feed(TOKENS[:3], 3).isfinite().all()
