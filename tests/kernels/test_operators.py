"""What holds for every operator: back ends, autocast, torch.compile, memory and errors."""

import gc
import itertools
import logging
import tracemalloc
import weakref

import pytest
import torch
from torch.utils.checkpoint import checkpoint

from lcx.kernels import backend, selfcheck
from lcx.kernels.attention import attention, attention_output, block_maxima, key_weights, merge
from lcx.kernels.backend import backends_used, use_backend
from lcx.kernels.decode import decode
from lcx.kernels.scan import selective_scan
from lcx.kernels.ssd import chunked_scan
from tests.kernels.paths import CHUNKED, CPU, HALF, TRITON, needs_gpu, on, slow_without_a_gpu

OPERATORS = {"attention", "block_maxima", "decode", "key_weights", "scan", "ssd"}


def everything(x):
    """Each operator once, on [1, 2, length, 8]. Returns what is differentiable, and then the rest."""
    positions, sequence = torch.arange(x.shape[2], device=x.device), x.transpose(1, 2)
    rules = {"causal": True, "q_positions": positions, "k_positions": positions, "window": 9, "tau": 10.0}
    rules |= {"softcap": 3.0, "sink_logits": x[0, :, 0, 0]}
    out, lse = merge([attention(x, x, x, **rules), attention(x, 2 * x, x, causal=False)])
    steps, rates, pool = sequence.abs(), -x[0, 0, :8].abs(), x.detach()[0, 0]
    first = selective_scan(sequence[:, :, 0], steps[:, :, 1], rates, sequence[:, :, 0], sequence[:, :, 1])
    second, _ = chunked_scan(sequence, steps[..., 0], rates[0, :2], sequence, sequence)
    decoded = decode(x.detach()[:, :, :1], pool, pool, slots=positions[None, None], causal=True)
    summaries = key_weights(x, x, lse, **rules), block_maxima(x, x, lse, **rules)
    return [out, lse, first, second], [decoded, summaries]


def with_gradient(function, x):
    results, others = function(x.requires_grad_())
    return results, others, torch.autograd.grad(sum(result.float().sin().sum() for result in results), x)


@on(CPU, slow_without_a_gpu(TRITON), slow_without_a_gpu(CHUNKED))
def test_torch_compile_takes_them_in_one_graph(path):
    x = path.place(torch.randn(1, 2, 12, 8))
    with use_backend(path.backend):
        compiled = with_gradient(torch.compile(everything, fullgraph=True, backend="aot_eager"), x)
        assert backends_used() == {operator: [path.backend] for operator in OPERATORS}
        torch.testing.assert_close(compiled, with_gradient(everything, x))


@pytest.mark.slow
@pytest.mark.exhaustive
def test_inductor_takes_them_at_any_length():
    compiled = torch.compile(everything, fullgraph=True, dynamic=True)
    for length in (12, 77):
        x = torch.randn(1, 2, length, 8)
        torch.testing.assert_close(with_gradient(compiled, x), with_gradient(everything, x), rtol=1e-3, atol=1e-3)


@on(CPU._replace(dtype=torch.bfloat16), HALF, CHUNKED._replace(dtype=HALF.dtype))
def test_autocast_lowers_attention_but_no_sum(path):
    x = torch.randn(1, 2, 12, 8, device=path.device) / 2
    with use_backend(path.backend), torch.autocast(path.device, path.dtype):
        (out, lse, *scans), _, _ = lowered = with_gradient(everything, x)
    assert [result.dtype for result in (out, lse, *scans)] == [path.dtype, *[torch.float32] * 3]
    with use_backend("reference"):
        torch.testing.assert_close(lowered, with_gradient(everything, x), rtol=0.05, atol=0.05, check_dtype=False)


def peak_bytes(length, device):
    """Of torch's allocations, those inside an operator too, plus Numba's and NumPy's, which tracemalloc sees."""
    x = torch.randn(1, 2, length, 8, device=device)
    if device == "cuda":
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        with_gradient(everything, x)
        return torch.cuda.max_memory_allocated() - before
    tracemalloc.start()
    with_gradient(everything, x)
    others = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True) as profile:
        with_gradient(everything, x)
    events = [event for event in profile.profiler.kineto_results.events() if event.name() == "[memory]"]
    return others + max(itertools.accumulate(event.nbytes() for event in sorted(events, key=lambda e: e.start_ns())))


@on(
    slow_without_a_gpu(CPU),
    slow_without_a_gpu(CPU._replace(backend="reference")),
    pytest.param(TRITON, marks=needs_gpu),
)
def test_only_the_reference_holds_length_by_length(path):
    length = 1024 if path.backend == "reference" else 4096
    with use_backend(path.backend):
        with_gradient(everything, torch.randn(1, 2, 8, 8, device=path.device))  # compiling takes memory too
        holds_a_map = peak_bytes(length, path.device) >= length**2  # at just one byte a cell
    assert holds_a_map == (path.backend == "reference")


def test_results_do_not_depend_on_the_thread_count_and_leave_it_alone():
    before, results, x = torch.get_num_threads(), [], torch.randn(1, 2, 150, 8)
    try:
        for threads in (1, 2):
            torch.set_num_threads(threads)
            results.append(with_gradient(everything, x))
            assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(before)
    torch.testing.assert_close(*results, rtol=0, atol=0)


def test_a_kernel_on_two_threads_frees_its_tensors_without_the_garbage_collector():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    gc.disable()
    try:
        for _ in range(2):  # the first call may compile
            x = torch.randn(1, 2, 150, 8)
            storage = weakref.ref(x.untyped_storage())
            attention(x, x, x, causal=True, backend="cpu")
            del x
        assert storage() is None
    finally:
        gc.enable()
        torch.set_num_threads(before)


def test_no_tokens_give_empty_results_or_zeros():
    some, none = torch.randn(1, 2, 3, 4), torch.randn(1, 2, 0, 4)
    out, lse = attention(some, none, none, causal=True)
    assert not out.any()
    assert lse.isneginf().all()
    assert attention(none, some, some, causal=True)[0].shape == none.shape
    assert not key_weights(none, some, lse[..., :0], causal=True)[0].any()
    assert block_maxima(some, none, lse, causal=True).shape == (1, 2, 1, 0)
    assert block_maxima(none, some, lse[..., :0], causal=True).shape == (1, 2, 0, 1)


@pytest.fixture
def as_on_a_gpu(monkeypatch):
    """`auto` as it is where the cpu kernels cannot run."""
    real = backend.obstacle
    monkeypatch.setattr(backend, "obstacle", lambda name, *rest: "no" if name == "cpu" else real(name, *rest))
    selfcheck.trusted.cache_clear()
    yield torch.randn(1, 1, 5, 4, device=TRITON.device, requires_grad=True)
    selfcheck.trusted.cache_clear()


def test_auto_checks_triton_once_without_disturbing_the_caller(as_on_a_gpu):
    def layer(x):
        return attention(x, x, x, causal=True)[0]

    random_state = torch.get_rng_state()
    with use_backend("auto"):
        checkpoint(layer, as_on_a_gpu, use_reentrant=False).sum().backward()
        assert backends_used() == {"attention": ["triton"]}
    assert selfcheck.trusted.cache_info().misses == 1
    assert torch.equal(torch.get_rng_state(), random_state)


@pytest.mark.parametrize("fault", ["wrong gradients", "no compiler"])
def test_auto_falls_back_from_a_faulty_triton_with_one_warning(as_on_a_gpu, monkeypatch, caplog, fault):
    def faulty(*arguments):
        if fault == "no compiler":
            raise RuntimeError("ptxas failed")
        for gradient in arguments[-3:]:
            gradient.zero_()

    monkeypatch.setattr("lcx.kernels.attention.triton.attention_backward", faulty)
    with use_backend("auto"), torch.inference_mode():
        for _ in range(2):
            attention(as_on_a_gpu, as_on_a_gpu, as_on_a_gpu, causal=True)
        assert backends_used() == {"attention": ["chunked"]}
        attention(as_on_a_gpu, as_on_a_gpu, as_on_a_gpu, causal=True, backend="triton")
        assert backends_used() == {"attention": ["chunked", "triton"]}
    [(_, level, message)] = caplog.record_tuples
    assert level == logging.WARNING
    assert ("ptxas failed" if fault == "no compiler" else "error 1.0e+00") in message


Q, POOL, ONE = torch.zeros(2, 4, 5, 8), torch.zeros(9, 8), torch.ones(2, 2, dtype=torch.long)
X, STEPS = torch.zeros(2, 5, 4), torch.arange(5)


def attend(k=Q, v=Q, q=Q, **options):
    return attention(q, k, v, causal=True, **options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: attend(q=Q[0]), r"q must be floating-point \[batch, heads, queries, d\]; got float32 \[4, 5, 8\]"),
        (lambda: attend(v=Q[:, :, :4]), r"v must be floating-point \[2, 4, 5, 8\] on cpu; got float32 \[2, 4, 4, 8\]"),
        (lambda: attend(Q.long()), "k must be floating-point .* got int64"),
        (lambda: attend(Q.to("meta")), "on cpu; got float32 .* on meta"),
        (lambda: attend(Q.double()), "one dtype; got torch.float32, torch.float64"),
        (lambda: attend(Q[:, :3], Q[:, :3]), "4 query heads cannot be shared evenly among 3"),
        (lambda: attend(key_mask=torch.ones(2, 5)), r"key_mask must be boolean \[2, 5\]"),
        (lambda: attend(q_positions=STEPS), "q_positions and k_positions go together"),
        (lambda: attend(k_segments=STEPS), "q_segments and k_segments go together"),
        (lambda: attend(q_positions=STEPS, k_positions=STEPS / 2), "k_positions must be integer"),
        (lambda: attend(q_positions=STEPS, k_positions=STEPS + 2**32), "within ±2..30"),
        (lambda: attend(window=0), "window must be a 64-bit whole number from 1 up"),
        (lambda: attend(tau=-1), "tau must be a positive number"),
        (lambda: attend(softcap=0), "softcap must be a positive number"),
        (lambda: attend(softcap=torch.inf), "softcap must be finite"),
        (lambda: attend(sink_logits=torch.ones(2)), r"sink_logits must be floating-point \[4\]"),
        (lambda: attention_output(Q, Q, Q, causal=True, softcap=1.0, backend="sdpa"), "no softcap"),
        (lambda: attend(alibi=torch.ones(4, requires_grad=True)), "no gradient"),
        (lambda: attend(block_mask=Q > 0, block_size=2), r"block_mask must be boolean \[2, 4, 3, 3\]"),
        (lambda: attend(backend="sdpa"), "sdpa cannot do this call of attention.*Use backend=auto"),
        (lambda: attention_output(Q, Q, Q, causal=True, tau=1.0, backend="sdpa"), "no tau"),
        (lambda: attention_output(Q, Q, Q, causal=True, backend="sdpa_cudnn"), "needs a GPU"),
        (lambda: attend(backend="cuda"), "no back end cuda"),
        (lambda: attend(*[Q.to("meta")] * 3, backend="cpu"), "cannot run on meta"),
        (lambda: attention(Q, Q, Q, causal=None), "causal must be True or False"),
        (lambda: merge([]), "at least one"),
        (lambda: merge([(Q, Q[..., 0]), (Q, Q)]), "Each log-sum-exp must be"),
        (lambda: decode(Q, POOL, POOL, causal=True), "either starts and lengths, or slots"),
        (lambda: decode(Q, POOL, POOL, starts=ONE, lengths=9 * ONE, causal=True), "outside the pool's 9 slots"),
        (lambda: decode(Q, POOL, POOL, slots=9 * ONE[..., None], causal=True), "outside the pool's 9 slots"),
        (lambda: decode(Q.clone().requires_grad_(), POOL, POOL, causal=True), "no backward pass"),
        (lambda: selective_scan(X, X, X[0].T, X, X), r"B must be floating-point \[2, 5, 5\]"),
        (lambda: chunked_scan(Q, Q[..., 0], X[0, :, 0], Q[:, :, :2], Q[:, :, :2]), "5 heads cannot be shared"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    ("interpret", "x", "message"),
    [
        ("0", Q, "need a GPU"),
        ("1", Q.double(), "no float64"),
        ("1", Q.bfloat16(), "interpreter gets bfloat16 wrong"),
        ("1", torch.zeros(1, 1, 1, 257), "up to 256, not 257"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_triton_is_refused_and_not_swapped(monkeypatch, interpret, x, message):
    pytest.importorskip("triton")
    monkeypatch.setenv("TRITON_INTERPRET", interpret)
    with pytest.raises(ValueError, match=message):
        attend(x, x, x, backend="triton")
