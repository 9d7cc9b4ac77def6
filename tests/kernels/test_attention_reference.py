"""The reference against peers and closed forms, since every other test leans on it."""

import math

import pytest
import torch
from torch.nn import functional as F

from lcx.kernels.attention import attention, block_maxima, key_weights

PLAIN = {"backend": "reference"}


def qkv(queries, keys, heads=2):
    return torch.randn(2, heads, queries, 8, dtype=torch.float64), *torch.randn(2, 2, 2, keys, 8, dtype=torch.float64)


def weights(queries, keys, **options):
    """The attention map when all products are zero, read off through one-hot values."""
    q, k = (torch.zeros(1, 1, length, keys, dtype=torch.float64) for length in (queries, keys))
    return attention(q, k, torch.eye(keys, dtype=torch.float64)[None, None], **PLAIN, **options)[0][0, 0]


@pytest.mark.parametrize("causal", [False, True])
def test_it_equals_torch(causal):
    q, k, v = qkv(19, 19, heads=6)
    theirs = F.scaled_dot_product_attention(q, k, v, is_causal=causal, enable_gqa=True, scale=0.3)
    torch.testing.assert_close(attention(q, k, v, causal=causal, scale=0.3, **PLAIN)[0], theirs)


SEGMENTS = torch.tensor([-1, 0, 0, 1, 1])
PACKED = {"q_segments": SEGMENTS, "k_segments": SEGMENTS}
PACKED |= dict.fromkeys(["q_positions", "k_positions"], torch.tensor([0, 1, 2, 1, 2]))
CHEQUERED = torch.tensor([[[[True, False, True], [False, True, False]]]])


@pytest.mark.parametrize(
    ("options", "picture"),
    [
        ({"causal": True}, "xxx. xxxx"),
        ({"causal": True}, ".. x. xx"),
        ({"causal": True, "window": 2}, "x.... xx... .xx.. ..xx. ...xx"),
        ({"causal": True, "window": 2, "sinks": 1}, "x.... xx... xxx.. x.xx. x..xx"),
        ({"causal": False, "window": 2}, "xx.. xxx. .xxx ..xx"),
        ({"causal": False, "key_mask": torch.tensor([False, True, True])}, ".xx .xx"),
        ({"causal": True, **PACKED}, "x.... xx... xxx.. x..x. x..xx"),
        ({"causal": False, "block_mask": CHEQUERED, "block_size": 2}, "xx..x xx..x ..xx."),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_who_sees_whom(options, picture):
    rows = picture.split()
    seen = weights(len(rows), len(rows[0]), **options) > 0
    assert ["".join(".x"[cell] for cell in row) for row in seen.tolist()] == rows


def test_scale_invariant_weights_fall_as_the_square_of_distance():
    expected = (1 + torch.arange(99, -1, -1, dtype=torch.float64) / 10) ** -2
    torch.testing.assert_close(weights(1, 100, causal=True, tau=10)[0], expected / expected.sum())


@pytest.mark.parametrize(("distance", "gain", "shift"), [(0, 1, 0), (10, 1.5448, -1.3863), (65_535, 4.31, -17.5758)])
def test_the_scale_invariant_logit_has_its_published_form(distance, gain, shift):
    one, positions = torch.ones(1, 1, 1, 1), {"q_positions": torch.tensor([distance]), "k_positions": torch.tensor([0])}
    logit = attention(3 * one, one, one, causal=True, tau=10, **positions, **PLAIN)[1]
    assert logit.item() == pytest.approx(3 * gain + shift, abs=3e-4)


def test_a_cap_comes_after_the_scale_and_before_alibi():
    one = torch.ones(1, 1, 1, 1)
    rules = {"q_positions": torch.tensor([4]), "k_positions": torch.tensor([0]), "alibi": torch.tensor([0.5])}
    logit = attention(120 * one, one, one, causal=True, scale=0.5, softcap=30, **rules, **PLAIN)[1]
    assert logit.item() == pytest.approx(30 * math.tanh(2) - 2)


def test_a_learned_sink_takes_its_share_of_the_weight():
    sink = torch.tensor([5.0], dtype=torch.float64).log()
    expected = torch.tensor([[0, 0], [1 / 6, 0], [1 / 7, 1 / 7]], dtype=torch.float64)
    torch.testing.assert_close(weights(3, 2, causal=True, sink_logits=sink), expected)


def test_alibi_weights_fall_geometrically():
    row = weights(1, 9, causal=True, alibi=torch.tensor([0.25]))[0]
    torch.testing.assert_close(row.log().diff(), torch.full((8,), 0.25, dtype=torch.float64))


def test_the_summaries_are_those_of_torchs_map():
    q, k, v = qkv(23, 23)
    table = F.scaled_dot_product_attention(q, k, torch.eye(23, dtype=q.dtype).expand(2, 2, -1, -1), is_causal=True)
    lse = attention(q, k, v, causal=True, **PLAIN)[1]
    torch.testing.assert_close(key_weights(q, k, lse, causal=True, **PLAIN), (table.amax(2), table.sum(2)))
    pooled = block_maxima(q, k, lse, causal=True, block_size=5, **PLAIN)
    torch.testing.assert_close(pooled, F.max_pool2d(table, 5, ceil_mode=True))
