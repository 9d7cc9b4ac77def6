import pytest
import torch
from mambapy.mamba import MambaBlock, MambaConfig

from lcx.kernels.backend import backends_used, use_backend
from lcx.kernels.scan import selective_scan


def inputs(batch, length, width, state, dtype=torch.float64):
    torch.manual_seed(length)
    x, delta = torch.randn(batch, length, width), torch.rand(batch, length, width)
    A, D = -torch.rand(width, state) * 8, torch.randn(width)
    B, C = torch.randn(batch, length, 2 * state).chunk(2, dim=-1)  # views, as a projection leaves them
    return [tensor.to(dtype).requires_grad_() for tensor in (x, delta, A, B, C, D)]


def with_gradients(scan, tensors, **options):
    y = scan(*tensors, **options)
    upstream = torch.linspace(-1, 1, y.numel(), dtype=y.dtype).view_as(y)
    return [y, *torch.autograd.grad(y, tensors, upstream)]


@pytest.mark.parametrize(
    "shape", [(1, 1, 1, 1), (2, 15, 16, 16), (3, 17, 20, 5), (2, 64, 33, 16), (1, 200, 7, 3)], ids=str
)
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-12), (torch.float32, 5e-6)])
def test_cpu_equals_the_float64_reference_with_all_gradients(shape, dtype, tolerance):
    fast = with_gradients(selective_scan, inputs(*shape, dtype), backend="cpu")
    plain = with_gradients(selective_scan, inputs(*shape), backend="reference")
    for ours, theirs in zip(fast, plain, strict=True):
        torch.testing.assert_close(ours.double(), theirs, rtol=0, atol=tolerance * (1 + theirs.abs().max().item()))


def test_reference_equals_mambapy():
    tensors, peer = inputs(2, 23, 6, 4), MambaBlock(MambaConfig(d_model=3, n_layers=1))
    ours = with_gradients(selective_scan, tensors, backend="reference")
    torch.testing.assert_close(ours, with_gradients(peer.selective_scan, tensors))


def test_without_decay_it_is_causal_linear_attention():
    x, _, A, B, C, _ = inputs(2, 40, 5, 3)
    torch.testing.assert_close(selective_scan(x, torch.ones_like(x), 0 * A, B, C), (C @ B.mT).tril() @ x)


@pytest.mark.parametrize("exponent", [-200.0, -87.0, -20.0, -0.3, 0.0, 5.0, 200.0, float("nan")])
def test_the_fast_exponential_holds_over_the_whole_range(exponent):
    x, ones = torch.tensor([[[1.0], [0.0]]]), torch.ones(1, 2, 1)
    decayed = selective_scan(x, torch.tensor([[[1e-3], [1.0]]]), torch.tensor([[exponent]]), 1e3 * ones, ones)
    torch.testing.assert_close(decayed[0, 1, 0], torch.tensor(exponent).exp(), rtol=1e-5, atol=1e-38, equal_nan=True)


def test_results_do_not_depend_on_the_thread_count_and_leave_it_alone():
    before, results = torch.get_num_threads(), []
    try:
        for threads in (1, 2):
            torch.set_num_threads(threads)
            results.append(with_gradients(selective_scan, inputs(3, 40, 48, 4, torch.float32))[:3])
            assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(before)
    torch.testing.assert_close(*results, rtol=0, atol=0)


def test_the_back_end_that_ran_is_recorded():
    with use_backend("reference"):
        selective_scan(*inputs(1, 2, 2, 2))
        assert backends_used() == {"scan": ["reference"]}


def test_a_wrong_shape_or_back_end_is_named():
    x, delta, A, B, C, _ = inputs(2, 5, 4, 3)
    with pytest.raises(ValueError, match=r"C must be \[2, 5, 3\]"):
        selective_scan(x, delta, A, B, C[:, :4])
    with pytest.raises(ValueError, match="no triton kernels"):
        selective_scan(x, delta, A, B, C, backend="triton")
