"""The plain PyTorch back end against the reference, with chunks so small that every test has several."""

import random

import pytest
import torch

from lcx.kernels.attention import attention, chunked
from lcx.kernels.backend import use_backend
from lcx.kernels.decode import chunked as chunked_decode
from lcx.kernels.decode import decode
from tests.kernels import test_scan, test_ssd
from tests.kernels.paths import CHUNKED, on
from tests.kernels.test_attention import OPTIONS, check_everything, draw_problem, qkv
from tests.kernels.test_decode import packed, random_decoding
from tests.kernels.test_operators import peak_bytes

EXACT = CHUNKED._replace(dtype=torch.float64)
EVERY_DTYPE = CHUNKED, EXACT, CHUNKED._replace(dtype=torch.float16), CHUNKED._replace(dtype=torch.bfloat16)


@pytest.fixture(autouse=True)
def _small_chunks(monkeypatch):
    monkeypatch.setattr(chunked, "CELLS", 1)
    monkeypatch.setattr(chunked_decode, "FEWEST_KEYS", 40)


@pytest.mark.parametrize("seed", range(30))
def test_random_problems_of_attention(seed):
    check_everything(EXACT, *draw_problem(seed, 110))


@pytest.mark.parametrize("name", ["window", "window both ways", "sinks", "wide blocks", "narrow blocks"])
def test_strips_that_leave_keys_out(name):
    check_everything(EXACT, qkv(260, heads=1, key_heads=1), OPTIONS[name]())


@pytest.mark.parametrize(("queries", "keys"), [(1, 130), (40, 200), (200, 20), (130, 1)])
@pytest.mark.parametrize("causal", [False, True])
def test_unequal_lengths_with_a_window(queries, keys, causal):
    check_everything(EXACT, qkv(queries, keys), {"causal": causal, "window": 11, "block_size": 7})


@on(*EVERY_DTYPE)
def test_every_operator_in_every_dtype(path):
    check_everything(path, qkv(70, 140, key_heads=1), {"causal": True, "tau": 10.0, "alibi": torch.rand(2) / 8})
    path.check(decode, [torch.randn(1, 2, 1, 8), *torch.randn(2, 99, 8)], False, causal=True, **packed([[90, 9]]))
    path.check(test_scan.scan, test_scan.inputs(1, 70, 8, 16))
    path.check(test_ssd.scan, test_ssd.inputs(1, 70, 2, 16, 1, 16))


def test_large_logits_neither_overflow_nor_vanish():
    q, k, v = qkv(20)
    CHUNKED.check(attention, [q.abs() + 10, -k.abs() - 10, v], differentiate=False, causal=True)


@pytest.mark.parametrize("seed", range(16))
def test_random_problems_of_decoding(seed):
    draw = random.Random(seed)
    batch, key_heads, group, queries = (draw.randint(1, most) for most in (2, 2, 3, 5))
    lengths = [[draw.choice([0, draw.randint(1, 100)]) for _ in range(key_heads)] for _ in range(batch)]
    inputs, options = random_decoding(draw, lengths, group, queries, is_packed=bool(seed % 2))
    EXACT.check(decode, inputs, False, causal=seed > 3, **options)


def test_a_nan_in_a_slot_that_is_not_chosen_stays_out():
    pool = torch.full((9, 8), torch.nan)
    pool[3:5] = 1
    out, _ = decode(
        torch.ones(1, 1, 1, 8), pool, pool, causal=True, slots=torch.tensor([[[3, -1, 4]]]), backend="chunked"
    )
    torch.testing.assert_close(out, torch.ones_like(out))


@pytest.mark.parametrize(
    "shape", [(1, 1, 1, 1), (2, 3, 16, 16), (1, 64, 20, 5), (2, 129, 3, 4), (1, 101, 4, 2)], ids=str
)
def test_the_selective_scan(shape):
    EXACT.check(test_scan.scan, test_scan.inputs(*shape))


@pytest.mark.parametrize("shape", [(1, 1, 1, 1, 1, 1), (2, 15, 2, 16, 1, 6), (2, 131, 4, 5, 2, 3)], ids=str)
def test_mamba_2s_scan(shape):
    EXACT.check(test_ssd.scan, test_ssd.inputs(*shape))


@pytest.mark.parametrize("rate", [0.0, 300.0])
def test_the_scans_hold_under_no_decay_and_a_strong_one(rate):
    CHUNKED.check(test_ssd.scan, test_ssd.inputs(1, 140, 2, 8, 1, 8, rate))
    x, delta, A, *others = test_scan.inputs(1, 140, 4, 4)
    CHUNKED.check(test_scan.scan, [x, delta, rate * A, *others])


def test_memory_is_linear_in_length_forward_and_backward():
    with use_backend("chunked"):
        short, long = (peak_bytes(length, CHUNKED.device) for length in (128, 512))
    with use_backend("reference"):
        quadratic = peak_bytes(512, CHUNKED.device)
    assert long < 4.4 * short
    assert long < quadratic / 4
