"""torch's SDPA as a back end, and how `auto` chooses between it and lcx's own kernels."""

import pytest
import torch
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from lcx.kernels import auto, backend, tuning
from lcx.kernels.attention import attention_output, sdpa
from lcx.kernels.backend import Workload, backends_used, use_backend
from tests.kernels.paths import SDPA, on
from tests.kernels.test_attention import draw_problem, qkv


@pytest.mark.parametrize("seed", range(40))
def test_random_problems(seed):
    inputs, options = draw_problem(seed, 60)
    SDPA.check(attention_output, inputs, **options | {"tau": None, "softcap": None})


@on(SDPA, SDPA._replace(dtype=torch.float16))
@pytest.mark.parametrize(("queries", "keys"), [(1, 1), (1, 30), (30, 30), (20, 30), (30, 20)])
@pytest.mark.parametrize("causal", [False, True])
def test_the_last_query_stands_at_the_last_key(path, queries, keys, causal):
    path.check(attention_output, qkv(queries, keys, heads=4), causal=causal)


def test_alibi_keeps_its_digits_far_from_the_keys_in_16_bits():
    positions = {"q_positions": torch.arange(9000, 9008), "k_positions": torch.arange(8)}
    options = {"causal": True, "alibi": torch.tensor([0.5, 0.3]), **positions}
    SDPA._replace(dtype=torch.float16).check(attention_output, qkv(8), **options)


def test_the_backward_pass_is_told_to_be_deterministic_where_torch_would_only_warn(monkeypatch):
    seen = []
    real = F.scaled_dot_product_attention

    def watched(*arguments, **options):
        out = real(*arguments, **options)
        out.register_hook(lambda _: seen.append(sdpa.only_warns_of_nondeterminism()))
        return out

    monkeypatch.setattr(F, "scaled_dot_product_attention", watched)
    q, k, v = qkv(5)
    attention_output(q, k.requires_grad_(), v, causal=True, backend="sdpa").sum().backward()
    assert seen == [False]
    assert sdpa.only_warns_of_nondeterminism()


class Card:
    """Made-up times for `auto`, and the candidates that it has timed."""

    def __init__(self):
        self.seconds = {"chunked": 2, "sdpa_flash": 1}
        self.timed = []

    def __call__(self, name, _candidate):
        self.timed.append(name)
        return self.seconds[name]


@pytest.fixture
def card(monkeypatch, tmp_path):
    """The CPU as a GPU without Triton. Of SDPA's kernels it has only flash."""
    real = backend.obstacle

    @torch.compiler.assume_constant_result
    def obstacle(name, *rest):
        return "no" if name in ("cpu", "triton") else real(name, *rest)

    monkeypatch.setattr(backend, "obstacle", obstacle)
    monkeypatch.setattr(auto, "obstacle", obstacle)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    with tuning.timed_by(card := Card()):
        yield card


def ran(length=20, **options):
    with use_backend("auto"):
        attention_output(*qkv(length), causal=True, **options)
        return backends_used()


@pytest.mark.parametrize("faster", ["chunked", "sdpa_flash"])
def test_auto_takes_the_faster_and_records_only_that(card, faster):
    card.seconds[faster] = 0.1
    assert ran() == {"attention": [faster]}


def test_auto_times_once_for_each_bucket_and_a_new_process_not_at_all(card):
    for length in (17, 25, 32):
        ran(length)
    assert card.timed == ["chunked", "sdpa_flash"]
    ran(33)
    assert len(card.timed) == 4
    with tuning.timed_by(card):
        assert ran(18) == {"attention": ["sdpa_flash"]}
    assert len(card.timed) == 4


def test_the_next_chunk_of_a_sequence_needs_no_mask(card, monkeypatch):
    monkeypatch.setattr(backend, "LARGEST_MASK", 0)
    with use_backend("auto"):
        attention_output(*qkv(20, 70), causal=True)
        assert backends_used() == {"attention": ["sdpa_flash"]}


def test_auto_does_not_offer_sdpa_tau_or_a_large_mask(card, monkeypatch):
    monkeypatch.setattr(backend, "LARGEST_MASK", 20 * 20)
    assert ran(tau=1.0) == ran(21, window=5) == {"attention": ["chunked"]}
    assert not card.timed
    assert ran(20, window=5) == ran(21) == {"attention": ["sdpa_flash"]}


@pytest.mark.parametrize("fault", [lambda out: 1.01 * out, lambda out: out + 1e-6 * torch.rand_like(out)])
def test_auto_drops_an_sdpa_that_is_wrong_or_does_not_repeat(card, monkeypatch, fault):
    real = F.scaled_dot_product_attention
    monkeypatch.setattr(F, "scaled_dot_product_attention", lambda *inputs, **options: fault(real(*inputs, **options)))
    assert ran() == {"attention": ["chunked"]}


def test_choosing_disturbs_neither_checkpointing_nor_inference_mode_nor_random_numbers(card):
    q, k, v = qkv(20)
    q.requires_grad_()
    state = torch.get_rng_state()
    with use_backend("auto"):
        checkpoint(attention_output, q, k, v, causal=True, use_reentrant=False).sum().backward()
        with torch.inference_mode(), torch.autocast("cpu"):
            attention_output(q, k, v, causal=True)
        assert backends_used() == {"attention": ["sdpa_flash"]}
    assert torch.equal(torch.get_rng_state(), state)
    exact = attention_output(q, k, v, causal=True, backend="reference")
    torch.testing.assert_close(q.grad, torch.autograd.grad(exact.sum(), q)[0])


@pytest.mark.parametrize(("warn_only", "expected"), [(False, "sdpa_flash"), (True, "chunked")])
def test_torch_compile_takes_the_choice_in_one_graph_for_a_bucket(card, warn_only, expected):
    torch.use_deterministic_algorithms(True, warn_only=warn_only)
    graphs = []

    def layer(x, backend=None):
        return attention_output(x, x, x, causal=True, window=9, backend=backend)

    torch.compiler.reset()
    compiled = torch.compile(
        layer, fullgraph=True, dynamic=True, backend=lambda graph, _: graphs.append(graph) or graph
    )
    with use_backend("auto"):
        inputs = [torch.randn(1, 2, length, 8, requires_grad=True) for length in (20, 20, 27)]
        outputs = [compiled(x) for x in inputs[:2]]  # the second call finds the record changed, and is traced too
        graphs.clear()
        outputs.append(compiled(inputs[2]))
        assert backends_used() == {"attention": [expected]}
    assert not graphs
    torch.testing.assert_close(outputs, [layer(x, "reference") for x in inputs])


@pytest.mark.parametrize(("queries", "keys"), [(20, 30), (5000, 9000), (1, 2), (30, 20), (9000, 9000), (7, 7)])
def test_buckets_keep_equal_lengths_equal_and_unequal_ones_unequal(queries, keys):
    timed = Workload(3, 4, 2, queries, keys, 0, True, 0).in_buckets()
    assert (timed.queries == timed.keys) == (queries == keys)
