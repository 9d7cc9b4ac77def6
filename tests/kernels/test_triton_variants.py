"""Each variant of the Triton attention against the reference, and the rules by which one is chosen."""

import pytest
import torch

from lcx.kernels import tuning
from lcx.kernels.attention import attention
from tests.kernels.paths import HALF
from tests.kernels.test_attention import OPTIONS, qkv

pytest.importorskip("triton")

from lcx.kernels import gpu
from lcx.kernels.attention.triton import tilings, variants
from lcx.kernels.attention.triton.tilings import Backward, Tiling

# Between them, every path through the kernels that the default does not take.
FORWARD = Tiling(64, 64, 4, 3, tma=True, overlap=True)
SEVEN_PRODUCTS = Backward(Tiling(64, 128, 4, 2, tma=True), Tiling(64, 64, 4, 2, tma=True))
FIVE_PRODUCTS = Backward(Tiling(128, 64, 8, 2, tma=True), None)


def force(monkeypatch, forward, backward):
    monkeypatch.setattr(variants, "forward_variants", lambda *_: [forward])
    monkeypatch.setattr(variants, "backward_variants", lambda *_: [backward])


@pytest.mark.parametrize(
    ("name", "backward"),
    [("sinks", SEVEN_PRODUCTS), ("padding", FIVE_PRODUCTS), ("tau", FIVE_PRODUCTS)],
    ids=str,
)
def test_each_technique_against_the_reference(monkeypatch, name, backward):
    force(monkeypatch, FORWARD, backward)
    HALF.check(attention, qkv(260, d=24, heads=1, key_heads=1), **OPTIONS[name]())


def test_spare_keys_add_nothing_to_the_atomic_sums(monkeypatch):
    """Their logit of 0 would have an infinite weight beside logits that are all far below it."""
    force(monkeypatch, FORWARD, FIVE_PRODUCTS)
    q, k, v = qkv(64, 20, key_heads=1, batch=2)
    HALF.check(attention, [q / 8 + 2, k / 8 - 2, v / 8], causal=False)


def every_variant():
    forwards = tilings.ROOMY_FORWARD_VARIANTS, tilings.CRAMPED_FORWARD_VARIANTS
    backwards = tilings.ROOMY_BACKWARD_VARIANTS, tilings.CRAMPED_BACKWARD_VARIANTS
    for table in (*forwards, *backwards):
        yield from ((d, variant) for d, listed in table.items() for variant in listed)


@pytest.mark.slow
@pytest.mark.exhaustive
@pytest.mark.parametrize(("d", "variant"), dict.fromkeys(every_variant()), ids=str)
def test_every_variant_against_the_reference(monkeypatch, d, variant):
    if not gpu.is_roomy(torch.device(HALF.device)) and "tma" in str(variant):
        pytest.skip("needs Hopper's shared memory")
    offer = "forward_variants" if isinstance(variant, Tiling) else "backward_variants"
    monkeypatch.setattr(variants, offer, lambda *_: [variant])
    HALF.check(attention, qkv(150, 330, d, key_heads=1), causal=True, window=290)


@pytest.fixture
def timed(monkeypatch, tmp_path):
    """The names of the variants that were timed. Each is faster than the one before."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(variants, "FEWEST_PAIRS", 20 * 20)
    monkeypatch.setattr(gpu, "is_roomy", lambda device: True)
    monkeypatch.setattr(tilings, "ROOMY_FORWARD_VARIANTS", {256: [FORWARD]})
    monkeypatch.setattr(tilings, "ROOMY_BACKWARD_VARIANTS", {256: [FIVE_PRODUCTS]})
    names = []

    def timer(name, candidate):
        names.append(name)
        return 1 / 2 ** len(names)

    with tuning.timed_by(timer):
        yield names


def small(length=20):
    return qkv(length, heads=1, key_heads=1)


@pytest.mark.parametrize("deterministic", [True, False])
def test_variants_are_timed_once_and_atomic_sums_only_where_they_are_allowed(timed, deterministic):
    torch.use_deterministic_algorithms(deterministic, warn_only=True)
    HALF.check(attention, small(), causal=True)
    assert str(FORWARD) in timed
    assert (str(FIVE_PRODUCTS) in timed) != deterministic
    timed.clear()
    HALF.check(attention, small(21), causal=True)
    assert not timed


def test_a_small_call_times_nothing(timed):
    HALF.check(attention, small(19), causal=True)
    assert not timed


def test_a_layout_that_descriptors_cannot_take_is_read_without_them(timed):
    HALF.check(attention, qkv(20, d=3, heads=1, key_heads=1), causal=True)
    assert timed[1:] == [str(FORWARD._replace(tma=False))]


def test_a_wrong_variant_is_never_chosen_even_where_the_upstream_gradient_is_zero(timed, monkeypatch):
    torch.use_deterministic_algorithms(False)
    described = gpu.described
    monkeypatch.setattr(gpu, "described", lambda tensor, rows: described(tensor * 1.1, rows))
    inputs = [tensor.requires_grad_() for tensor in HALF.place(small())]
    out, _ = attention(*inputs, causal=True, backend="triton")
    out.backward(torch.zeros_like(out))
    assert len(timed) == 2
    assert not any("tma" in name for name in timed)
    HALF.check(attention, small(), causal=True)
