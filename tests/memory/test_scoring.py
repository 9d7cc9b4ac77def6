"""A user's own policy, written as the manual shows."""

import gc
import weakref
from pathlib import Path

import pytest
import torch

from lcx import UserError
from lcx.memory import ScoringPolicy, attached
from lcx.models.pretrained import toy
from lcx.records.folder import RunFolder
from tests.memory.subjects import KEY_HEADS, LAYERS, LENGTH, TOKENS, decoder, dense_pass, follow, read


class KeyNorm(ScoringPolicy):
    def score(self, layer):
        return -layer.keys.norm(dim=-1)


def scoring(score, **options):
    return type("Mine", (ScoringPolicy,), {"score": lambda _, layer: score(layer)})(**options)


def kept_by(policy):
    return [layer.store.even()[2].tolist() for layer in policy.compress(read(policy, decoder())).layers]


def test_the_highest_scores_are_kept_and_attention_is_masked_to_them(monkeypatch):
    model, policy = decoder(), KeyNorm()
    logits, visible = follow(policy.compress(read(policy, model)), monkeypatch)
    for layer, seen in zip(dense_pass(model)[1], visible, strict=True):
        shortest = layer.k[:, :LENGTH].norm(dim=-1).argsort()[:, : int(0.3 * LENGTH)]
        assert seen[::2, -1, :LENGTH].nonzero()[:, 1].tolist() == shortest.sort().values.flatten().tolist()
    torch.testing.assert_close(logits, dense_pass(model, visible=visible)[0][LENGTH:], rtol=0, atol=1e-10)


def test_a_layer_shows_the_whole_contexts_queries_and_keys(monkeypatch):
    monkeypatch.setattr("lcx.memory.prefill.CHUNK", 32)
    shown = []
    kept_by(scoring(lambda layer: shown.append(layer) or layer.values.sum(-1)))
    assert [layer.index for layer in shown] == [*range(LAYERS)]
    for layer, expected in zip(shown, dense_pass(decoder(), TOKENS[:LENGTH])[1], strict=True):
        torch.testing.assert_close((layer.queries, layer.keys), (expected.q, expected.k))


def test_an_annotated_attribute_is_a_checked_option_and_scores_may_be_integers():
    class Near(ScoringPolicy):
        position: int = 0

        def score(self, layer):
            return -(layer.positions - self.position).abs()

    assert kept_by(Near(position=40, tokens=3)) == [[[39, 40, 41]] * KEY_HEADS] * LAYERS
    with pytest.raises(ValueError, match="position"):
        Near(position="middle")


def test_a_constructor_of_its_own_survives_a_change_of_budget():
    class Signed(ScoringPolicy):
        def __init__(self, sign, **budget):
            super().__init__(**budget)
            self.sign = sign

        def score(self, layer):
            return self.sign * layer.positions

    assert kept_by(Signed(-1, tokens=50).with_keep(2 / LENGTH)) == [[[0, 1]] * KEY_HEADS] * LAYERS


def test_the_full_cache_is_freed_with_the_prefill():
    policy = KeyNorm()
    prefill = read(policy, decoder())
    full_keys = weakref.ref(prefill.stores[0].k)
    gc.disable()
    try:
        memory = policy.compress(prefill)
        del prefill
        assert (full_keys(), memory.length) == (None, LENGTH)
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("score", "fault"),
    [
        (lambda layer: layer.queries.sum(-1), r"the shape \[4, 90\]"),
        (lambda layer: layer.positions / 0, "NaN"),
        (lambda layer: None, "a value of type NoneType"),
    ],
)
def test_a_bad_score_is_refused_with_the_class_and_the_shape(score, fault):
    with pytest.raises(UserError, match=rf"Mine\.score returned {fault} .* \[key heads, tokens\], here \[2, 90\]"):
        kept_by(scoring(score))


def test_a_class_without_a_score_is_refused():
    with pytest.raises(UserError, match="Mine must define score"):
        type("Mine", (ScoringPolicy,), {})()


def test_it_runs_around_generate_and_is_saved():
    model = toy.network().eval()
    with attached(model, KeyNorm(keep=0.2)) as memory:
        memory.read(TOKENS[:80])
        memory.save("context.pt")
        reply = model.generate(TOKENS[None], max_new_tokens=6, do_sample=False)
        memory.load("context.pt")
        assert torch.equal(model.generate(TOKENS[None], max_new_tokens=6, do_sample=False), reply)
    assert not torch.equal(model.generate(TOKENS[None], max_new_tokens=6, do_sample=False), reply)


@pytest.mark.parametrize(
    "tiny", ["longqa/tiny task.curve=[0.5]", "lm/tiny data.eval_tokens=96", "icl/tiny data.val_items=2"]
)
def test_it_runs_in_each_task_from_a_file_that_holds_only_its_target(cli, tiny):
    Path("mine/memory").mkdir(parents=True)
    Path("mine/memory/key_norm.yaml").write_text(f"_target_: {__name__}.KeyNorm\n")
    options = f"+experiment={tiny} stages=[fit,validate] memory=key_norm tracking.uri=none output_dir=run"
    outcome = cli("--config-dir", "mine", *options.split())
    assert outcome.status == 0, outcome.err
    assert RunFolder("run").read_result().metrics["cost/kv_bytes"] > 0
