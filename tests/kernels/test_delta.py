import runpy
import sys
from pathlib import Path

import pytest
import torch
from torch.nn import functional as F

from lcx.kernels.backend import use_backend
from lcx.kernels.delta import gated_delta_rule
from tests.kernels.paths import CHUNKED, CPU, EVERY_DTYPE_WITH_FLOAT64_SLOW, TRITON, on, slow_without_a_gpu

ORACLES = Path(sys.prefix, "oracles")  # where the Makefile installs flash-linear-attention


def inputs(batch, length, heads, size, d, rate=0.2):
    q, k = F.normalize(torch.randn(2, batch, length, heads, size), dim=-1)
    log_decay, beta = torch.rand(2, batch, length, heads)
    return [q, k, torch.randn(batch, length, heads, d), -rate * log_decay, beta, torch.randn(batch, heads, size, d)]


def rule(*tensors, **options):
    return gated_delta_rule(*tensors[:5], state=tensors[5], **options)


@on(CPU, TRITON, CHUNKED)
@pytest.mark.parametrize("shape", [(1, 1, 1, 1, 1), (2, 15, 2, 3, 5), (1, 64, 1, 16, 16), (1, 131, 1, 40, 35)], ids=str)
def test_awkward_shapes(path, shape):
    path.check(rule, inputs(*shape))


@on(*EVERY_DTYPE_WITH_FLOAT64_SLOW)
def test_every_dtype(path):
    path.check(rule, inputs(1, 70, 1, 16, 16))


@on(CPU, TRITON, CHUNKED)
@pytest.mark.parametrize("rate", [0.0, 300.0])
def test_no_decay_and_one_that_underflows(path, rate):
    path.check(gated_delta_rule, inputs(1, 70, 1, 8, 8, rate)[:5])


@on(CPU, TRITON, CHUNKED)
def test_one_key_written_over_and_over_holds_its_last_value(path):
    """The powers of such a chunk's matrix reach 1e17, so its inverse cannot be summed from them."""
    _, k, v, log_decay, beta, _ = inputs(1, 70, 1, 8, 8, rate=0)
    k = k[:, :1].expand_as(k)
    y, _ = gated_delta_rule(*path.place([k, k, v, log_decay, torch.ones_like(beta)]), backend=path.backend)
    torch.testing.assert_close(y.cpu(), v, rtol=0, atol=1e-5)


def test_a_nan_stays_in_its_head():
    tensors = inputs(2, 20, 1, 3, 5)
    for tensor in tensors[:5]:
        tensor[0, 7] = torch.nan
    y, _ = rule(*(tensor.requires_grad_() for tensor in tensors))
    assert y[0, 7:].isnan().all()
    assert all(tensor[1].isfinite().all() for tensor in (y, *torch.autograd.grad(y.square().sum(), tensors)))


def test_no_tokens_leave_the_state_as_it_is():
    tensors = inputs(1, 0, 2, 3, 5)
    torch.testing.assert_close(rule(*tensors), (tensors[2], tensors[5]))


@on(*map(slow_without_a_gpu, [CPU, TRITON, CHUNKED]))
def test_torch_compile_takes_it_in_one_graph(path):
    tensors = [tensor.requires_grad_() for tensor in path.place(inputs(1, 5, 1, 4, 4))]
    with use_backend(path.backend):
        results = [each(*tensors) for each in (rule, torch.compile(rule, fullgraph=True, backend="aot_eager"))]
    torch.testing.assert_close(*[(y, h, torch.autograd.grad(y.sum() + h.square().sum(), tensors)) for y, h in results])


def test_a_mistake_is_named():
    *tensors, state = inputs(1, 4, 2, 3, 5)
    with pytest.raises(ValueError, match=r"state must be floating-point \[1, 2, 3, 5\]"):
        rule(*tensors, state.mT)


@on(CPU, CPU._replace(backend="reference"))
def test_it_equals_flash_linear_attentions_plain_version_with_all_gradients(path, monkeypatch):
    if not ORACLES.exists():
        pytest.skip("`make test` installs flash-linear-attention")
    monkeypatch.syspath_prepend(ORACLES)  # for einops
    # The file alone, since importing its package looks for a GPU.
    naive = runpy.run_path(str(ORACLES / "fla/ops/gated_delta_rule/naive.py"))["naive_recurrent_gated_delta_rule"]
    q, k, v, g, beta, state = tensors = [tensor.requires_grad_() for tensor in inputs(2, 37, 2, 6, 10)]
    theirs = naive(q=q, k=k, v=v, g=g, beta=beta, scale=1.0, initial_state=state, output_final_state=True)
    results = [
        (y, h, torch.autograd.grad(y.sin().sum() + h.sin().sum(), tensors))
        for y, h in (rule(*tensors, backend=path.backend), theirs)
    ]
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)
