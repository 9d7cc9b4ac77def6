"""What holds for every policy. One joins these tests by being in conf/memory."""

from pkgutil import resolve_name

import pytest
import torch

from lcx.attention.scale_invariant import ScaleInvariant
from lcx.attention.window import Window
from lcx.config.catalog import Catalog
from lcx.memory.policy import FULL
from lcx.memory.rows import attention_rows
from tests.helpers import slow_except
from tests.memory.subjects import FOLLOWING, FORMAT, LENGTH, TOKENS, decoder, dense_pass, follow, read

POLICIES = sorted(Catalog().files("memory").keys() - {"full"})
SMALL = {
    "attention_predictor": {"selector": "average", "block": 4, "dense_layers": 0},
    "quest": {"page": 4, "dense_layers": 0},
    "snapkv": {"window": 8},
    "kvzip": {"chunk": 40},
    "quantised": {"bits": None},
}
SCORING = ("expected_attention", "knorm", "kvzip", "quantised", "random", "snapkv")
EVICTING = (*SCORING, "h2o", "streaming")
OFFLOADED = ("attention_predictor", "lrqk", "quest", "retrieval")
ONCE = (*SCORING, "retrieval")
"""Their budget is for the context, and the tokens that follow are kept beside it."""
VARIANTS = [("quest", {"offload": False}), ("kvzip", {"bits": 4})]
MIXERS = {
    "dense": {},
    "alibi": {"positions": "alibi"},
    "window": {"mixer": Window, "window": 95, "sinks": 2},
    "scale_invariant": {"mixer": ScaleInvariant},
}


def make(name, **options):
    defaults = Catalog().defaults("memory", name)
    own = {key: value for key, value in defaults.items() if not key.startswith("_")}
    cls = resolve_name(defaults["_target_"])
    assert all(getattr(cls, key) == value for key, value in own.items()), "Python's defaults must be the YAML file's"
    return cls(**{"keep": 0.3} | SMALL.get(name, {}) | options)


def compressed(name, model, room=FOLLOWING, **options):
    policy = make(name, **options)
    return policy.compress(read(policy, model, room))


@pytest.mark.parametrize("name", POLICIES)
@pytest.mark.parametrize("budget", [{"keep": 1}, {"tokens": 1000}], ids=["share", "tokens"])
def test_the_full_budget_gives_dense_logits(name, budget, monkeypatch):
    monkeypatch.setattr("lcx.memory.prefill.CHUNK", 32)
    model = decoder()
    logits = compressed(name, model, room=2, **budget).feed(TOKENS[LENGTH:], FOLLOWING)  # so the stores must grow
    torch.testing.assert_close(logits, dense_pass(model)[0][LENGTH:], rtol=0, atol=1e-10)


@pytest.mark.parametrize("name", POLICIES)
@pytest.mark.parametrize("mixer", slow_except(["dense", "window"], MIXERS))
def test_a_smaller_budget_gives_dense_attention_masked_to_its_choice(name, mixer, monkeypatch):
    model = decoder(**MIXERS[mixer])
    logits, visible = follow(compressed(name, model), monkeypatch)
    torch.testing.assert_close(logits, dense_pass(model, visible=visible)[0][LENGTH:], rtol=0, atol=1e-10)
    torch.testing.assert_close(compressed(name, model).feed(TOKENS[LENGTH:], FOLLOWING), logits, rtol=0, atol=1e-10)

    counts, steps = visible[:, :, LENGTH:].sum(-1).double(), torch.arange(1, FOLLOWING + 1)
    if name in ONCE:
        assert (counts.mean((0, 1)) <= 0.3 * LENGTH + steps).all()
    else:
        assert (counts <= 0.3 * (LENGTH + steps)).all()
    assert counts.mean() > 0.2 * LENGTH


@pytest.mark.parametrize("name", POLICIES)
def test_a_question_leaves_no_trace_for_the_next(name):
    memory = compressed(name, decoder())
    first = memory.fork().feed(TOKENS[-6:], 6)
    memory.fork().feed(TOKENS[:FOLLOWING])
    memory.fork().feed(TOKENS[:50])
    assert torch.equal(memory.fork().feed(TOKENS[-6:], 6), first)


@pytest.mark.parametrize(("name", "options"), [*((name, {}) for name in POLICIES), *VARIANTS])
@pytest.mark.parametrize("is_question", [False, True])
def test_each_row_of_a_batch_gets_what_it_would_alone(name, options, is_question):
    memory = compressed(name, decoder(**MIXERS["window"], positions="alibi"), **options)
    questions, reply = [TOKENS[:2], TOKENS[10:17], TOKENS[20:25]], TOKENS[30:32]

    def answers(asked):
        forks = [memory.fork() for _ in asked]
        first = memory.feed_batch(forks, asked, 3, is_question=is_question)
        return [*map(torch.cat, zip(first, memory.feed_batch(forks, [reply] * len(asked), 2), strict=True))]

    torch.testing.assert_close(answers(questions), [answers([each])[0] for each in questions], rtol=0, atol=1e-10)


@pytest.mark.parametrize("name", POLICIES)
@pytest.mark.parametrize(
    ("length", "budget"), [(1, {}), (3, {"tokens": 40}), (30, {"tokens": 1}), (30, {"keep": 0.01})]
)
def test_the_least_contexts_and_budgets_give_finite_logits(name, length, budget):
    policy, model = make(name, **budget), decoder().float()
    memory = policy.compress(policy.prefill(model, TOKENS[:length], room=4, prompt_format=FORMAT))
    assert memory.feed(TOKENS[-9:], 9).isfinite().all()


@pytest.mark.parametrize("name", POLICIES)
def test_bytes_are_freed_on_the_tier_where_the_method_says(name):
    model = decoder()
    full, memory = FULL.compress(read(FULL, model)).held(), compressed(name, model, keep=0.1)
    memory.feed(TOKENS[LENGTH:])
    held, is_offloaded = memory.held(), name in OFFLOADED
    assert held.kv >= full.kv if name == "oracle" else held.kv < 0.3 * full.kv
    assert (held.host > 0.8 * full.kv, memory.bytes_moved > 0) == (is_offloaded, is_offloaded)


@pytest.mark.parametrize("name", POLICIES)
def test_a_layer_with_a_short_window_keeps_just_that_and_loses_nothing(name, monkeypatch):
    monkeypatch.setattr("lcx.memory.layer.TRIM_EVERY", 3)
    model = decoder(Window, window=20, sinks=2)
    memory = compressed(name, model, room=3, keep=0.05)
    logits = torch.cat([memory.feed(token) for token in TOKENS[LENGTH:].split(1)])
    torch.testing.assert_close(logits, dense_pass(model)[0][LENGTH:], rtol=0, atol=1e-10)
    assert {layer.store.even()[0].shape[1] for layer in memory.layers} == {2 + 19 + FOLLOWING % 5}


@pytest.mark.parametrize("name", POLICIES)
def test_mixed_precision_stays_near_single(name):
    model = decoder().float()
    single = compressed(name, model, keep=0.9).feed(TOKENS[LENGTH:], FOLLOWING)
    with torch.autocast("cpu"):
        mixed = compressed(name, model, keep=0.9).feed(TOKENS[LENGTH:], FOLLOWING)
    assert (mixed - single).norm() < 0.1 * single.norm()


@pytest.mark.parametrize("name", ["streaming", "h2o"])
def test_a_budget_in_tokens_holds_however_long_the_reply(name):
    memory = compressed(name, decoder(), tokens=20)
    memory.feed(TOKENS[:1])
    before = memory.held().kv
    memory.feed(TOKENS)
    assert memory.held().kv == before


@pytest.mark.parametrize("mixer", MIXERS)
def test_rows_are_those_of_the_attention_map(mixer):
    model = decoder(**MIXERS[mixer])
    layer, rules = dense_pass(model)[1][1], read(FULL, model).layers[1].rules
    rows = attention_rows(layer.q[:, 70:75], 70, layer.k, torch.arange(len(TOKENS)).expand(2, -1), rules)
    torch.testing.assert_close(rows, layer.weights[:, 70:75])
