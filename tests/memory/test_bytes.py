"""Budgets in bytes, quantisation, and compressing as the prefill goes."""

from pkgutil import resolve_name
from types import SimpleNamespace

import pytest
import torch

from lcx import UserError
from lcx.attention.dense import Dense
from lcx.attention.window import Window
from lcx.config.catalog import Catalog
from lcx.memory import H2O, KeyNorm, KVzip, Quantised, Streaming
from lcx.memory.policy import FULL
from lcx.memory.quantised_store import GROUP, NEVER, QuantisedKV
from lcx.memory.store import PackedKV
from lcx.models.decoder import Decoder
from tests.memory.subjects import (
    FOLLOWING,
    FORMAT,
    HEADS,
    KEY_HEADS,
    LAYERS,
    LENGTH,
    PROTECTED,
    TOKENS,
    decoder,
    dense_pass,
    follow,
)  # fmt: skip
from tests.memory.test_policies import EVICTING, POLICIES, make

LONG = torch.randint(1, 256, (400,), generator=torch.Generator().manual_seed(1))


def grouped(group):
    """A decoder with so many query heads to its one key head."""
    torch.manual_seed(0)
    return Decoder(
        spec=SimpleNamespace(vocabulary=256, length=64), mixer=lambda layer, **shape: Dense(**shape, kv_heads=1),
        dim=16 * group, heads=group, layers=3, hidden=8, dropout=0, tie_embeddings=False,
    ).eval()  # fmt: skip


def memory_of(policy, model, tokens=TOKENS[:LENGTH]):
    return policy.read(model, tokens, room=FOLLOWING, protected=PROTECTED, prompt_format=FORMAT)


@pytest.mark.parametrize("name", POLICIES)
@pytest.mark.parametrize(("group", "length"), [(1, 150), (3, 20), (8, 400)])
def test_no_default_holds_more_on_the_device_than_the_full_cache(name, group, length):
    needed = {"selector": "average"} if name == "attention_predictor" else {}
    policy = resolve_name(Catalog().defaults("memory", name)["_target_"])(**needed)
    own, full = (memory_of(each, grouped(group), LONG[:length]).held().device for each in (policy, FULL))
    assert own <= full
    share = (2 + 0.75) / 3 if hasattr(policy, "dense_layers") else 0.75  # two of the three layers may be left whole
    assert own <= share * full or name == "oracle" or length == 20


@pytest.mark.parametrize(
    ("name", "options"),
    [(name, {}) for name in POLICIES if name not in ("oracle", "quantised", "retrieval")]
    + [("kvzip", {"prefix": "beside"}), ("kvzip", {"prefill_chunk": 150}), ("h2o", {"prefill_chunk": 150})],
)
def test_a_budget_in_bytes_is_met_and_used(name, options):
    model = grouped(2)
    full = memory_of(FULL, model, LONG).held().device
    for budget in (0.4, f"{0.4 * full / 1000}kB"):
        policy = make(name, bytes=budget, **options, **{"chunk": 400} if name == "kvzip" else {})
        assert 0.37 * full < memory_of(policy, model, LONG).held().device <= 0.4 * full


@pytest.mark.parametrize(("budget", "bits"), [(0.6, 8), (0.3, 4), (0.2, 2)])
def test_a_budget_in_bytes_chooses_the_quantised_caches_bits(budget, bits):
    memory = memory_of(Quantised(bytes=budget), grouped(2), LONG)
    assert {layer.store.context.bits for layer in memory.layers} == {bits}
    assert memory.held().device <= budget * memory_of(FULL, grouped(2), LONG).held().device


def test_quantising_lets_more_tokens_into_the_same_bytes():
    plain, coded = (memory_of(KeyNorm(bytes=0.1, bits=bits), grouped(2), LONG) for bits in (None, 4))
    assert coded.held().device <= 0.1 * memory_of(FULL, grouped(2), LONG).held().device
    assert (coded.layers[0].store.context.positions < NEVER).sum() > 3 * len(plain.layers[0].store.context.k)


@pytest.mark.parametrize(
    ("name", "options", "told"),
    [("oracle", {"bytes": 0.5}, "cannot hold 90 tokens"), ("knorm", {"bytes": 0.5, "tokens": 9}, "both budgets")],
)
def test_a_budget_that_cannot_be_met_is_refused(name, options, told):
    with pytest.raises(UserError, match=told):
        memory_of(make(name, **options), decoder())


def test_a_size_has_a_unit_that_is_known():
    assert [KVzip(bytes=size).bytes for size in ("2kB", "1 KiB", 300, "0.5")] == [2000, 1024, 300, 0.5]
    with pytest.raises(ValueError, match="500MB"):
        KVzip(bytes="2 buckets")


@pytest.mark.parametrize("bits", [8, 4, 2])
@pytest.mark.parametrize("size", [64, 7])
def test_each_number_is_within_half_a_step_of_its_own_groups_range(bits, size):
    lengths = torch.tensor([70, 0, 1, 32])
    k, v = torch.randn(2, 103, size, generator=torch.Generator().manual_seed(0))
    k[:, 0] = 50 * k[:, 0] + 100  # a channel of outliers, which must not coarsen the others
    store = PackedKV.packed(k, v, torch.arange(103, dtype=torch.int32), lengths)
    coded = QuantisedKV.of(store, bits)
    back = coded.unpacked()
    is_real = back.positions < NEVER
    assert (back.positions[is_real].tolist(), back.lengths.tolist()) == ([*range(103)], [96, 0, 32, 32])

    def assert_near(found, true, axis):
        least, most = true.aminmax(dim=axis, keepdim=True)
        assert ((found - true).abs() <= 0.51 * (most - least + 0.012 * least.abs()) / (2**bits - 1) + 1e-5).all()

    assert_near(back.v[is_real], v, 1)
    for group in torch.arange(103).split([32, 32, 6, 1, 32]):
        assert_near(back.k[is_real][group], k[group], 0)
    assert coded.k.codes.untyped_storage().nbytes() == 5 * GROUP * -(-size * bits // 8)


def test_fewer_bits_hold_fewer_bytes_and_stray_further_from_the_full_cache():
    model = decoder().float()
    expected = dense_pass(model)[0][LENGTH:]
    memories = [memory_of(Quantised(bits=bits), model) for bits in (8, 4, 2)]
    sizes = [memory.held().device for memory in (memory_of(FULL, model), *memories)]
    errors = [(memory.feed(TOKENS[LENGTH:], FOLLOWING) - expected).norm() / expected.norm() for memory in memories]
    assert sizes[0] / 2 > sizes[1] > sizes[2] > sizes[3]
    assert errors[0] < 0.02 < errors[1] < errors[2]


@pytest.mark.parametrize("name", EVICTING)
def test_at_full_budget_a_context_in_parts_gives_dense_logits(name):
    model = decoder(positions="alibi")
    logits = memory_of(make(name, keep=1, prefill_chunk=35), model).feed(TOKENS[LENGTH:], FOLLOWING)
    torch.testing.assert_close(logits, dense_pass(model)[0][LENGTH:], rtol=0, atol=1e-10)


def test_windows_and_quantised_parts_are_joined_too():
    windowed, model = decoder(Window, window=40, sinks=2), decoder()
    logits = memory_of(KeyNorm(prefill_chunk=25), windowed).feed(TOKENS[LENGTH:], FOLLOWING)
    torch.testing.assert_close(logits, dense_pass(windowed)[0][LENGTH:], rtol=0, atol=1e-10)
    logits = memory_of(Quantised(bits=8, prefill_chunk=40), model).feed(TOKENS[LENGTH:], FOLLOWING)
    torch.testing.assert_close(logits, dense_pass(model)[0][LENGTH:], rtol=0, atol=0.05)


@pytest.mark.parametrize("name", ["kvzip", "snapkv"])
def test_a_part_sees_just_what_was_kept_of_the_earlier_ones(name, monkeypatch):
    model = decoder()
    logits, visible = follow(memory_of(make(name, tokens=27, prefill_chunk=30), model), monkeypatch)
    kept = visible[:, :, LENGTH, :LENGTH]
    assert kept.view(-1, 3, 30).sum((0, 2)).tolist() == [9 * LAYERS * HEADS] * 3
    for start in (30, 60):
        visible[:, :, start : start + 30, :start] = kept[:, :, None, :start]
    torch.testing.assert_close(logits, dense_pass(model, visible=visible)[0][LENGTH:], rtol=0, atol=1e-10)


def test_streaming_keeps_the_same_in_parts_and_h2o_adds_up_their_attention():
    whole, parts = (memory_of(Streaming(tokens=20, prefill_chunk=chunk), decoder()) for chunk in (None, 30))
    assert torch.equal(*(each.layers[0].store.even()[2] for each in (whole, parts)))
    received = dense_pass(decoder(), TOKENS[:LENGTH])[1][-1].weights.unflatten(0, (KEY_HEADS, -1)).sum((1, 2))
    torch.testing.assert_close(memory_of(H2O(keep=1, prefill_chunk=30), decoder()).layers[-1].received, received)


def test_the_peak_is_what_is_kept_beside_one_part():
    model = grouped(2)
    full = memory_of(FULL, model, LONG)
    whole, parts = (memory_of(KeyNorm(keep=0.2, prefill_chunk=chunk), model, LONG) for chunk in (None, 40))
    assert full.peak_bytes == full.held().device
    assert whole.held() == parts.held()
    assert whole.peak_bytes / full.peak_bytes == pytest.approx(1.2, abs=0.04)
    # A part is a tenth, and one of the three layers is held twice while it is joined.
    assert parts.peak_bytes / full.peak_bytes == pytest.approx(0.2 + 0.1 + 0.18 / 3, abs=0.01)
