import random

import pytest
import torch

from lcx.kernels.scan import selective_scan
from lcx.kernels.ssd import chunked_scan
from tests.kernels.paths import CPU, EVERY_DTYPE_WITH_FLOAT64_SLOW, TRITON, on


def inputs(batch, length, heads, d, groups, size, rate=1.0):
    x, delta = torch.randn(batch, length, heads, d), torch.rand(batch, length, heads) / 4
    A, (B, C) = -rate * torch.rand(heads), torch.randn(2, batch, length, groups, size)
    return [x, delta, A, B, C, torch.randn(heads), torch.randn(batch, heads, size, d)]


def scan(*tensors, **options):
    return chunked_scan(*tensors[:6], state=tensors[6], **options)


@on(CPU, TRITON)
@pytest.mark.parametrize(
    "shape",
    [(1, 1, 1, 1, 1, 1), (2, 15, 2, 16, 1, 16), (1, 64, 4, 5, 2, 3), (1, 65, 1, 80, 1, 70), (1, 131, 2, 8, 2, 8)],
    ids=str,
)
def test_awkward_shapes(path, shape):
    path.check(scan, inputs(*shape))


@on(CPU, TRITON)
@pytest.mark.parametrize("seed", range(3))
def test_random_problems_without_a_state_or_a_skip(path, seed):
    draw = random.Random(seed)
    shape = 1, draw.randint(1, 150), 2, draw.randint(1, 30), draw.randint(1, 2), draw.randint(1, 30)
    path.check(chunked_scan, inputs(*shape)[:5])


@on(*EVERY_DTYPE_WITH_FLOAT64_SLOW)
def test_every_dtype(path):
    path.check(scan, inputs(1, 70, 2, 16, 1, 16))


@on(CPU, TRITON)
@pytest.mark.parametrize("rate", [0.0, 300.0])
def test_no_decay_and_one_that_underflows(path, rate):
    path.check(scan, inputs(1, 100, 1, 8, 1, 8, rate))


def test_a_nan_stays_in_its_head():
    tensors = inputs(2, 20, 1, 5, 1, 3)
    for index in (0, 1, 3, 4):
        tensors[index][0, 7] = torch.nan
    y, _ = scan(*(tensor.requires_grad_() for tensor in tensors))
    gradients = torch.autograd.grad(y.square().sum(), [tensors[index] for index in (0, 1, 3, 4, 6)])
    assert y[0, 7:].isnan().all()
    assert all(tensor[1].isfinite().all() for tensor in (y, *gradients))


def test_the_reference_is_mamba_ones_with_a_decay_tied_within_each_head():
    x, delta, A, B, C, D, _ = inputs(2, 20, 3, 4, 1, 5)
    steps, rates, skips = (tensor.repeat_interleave(4, -1) for tensor in (delta, A, D))
    first = selective_scan(x.flatten(2), steps, rates[:, None].expand(-1, 5), B[:, :, 0], C[:, :, 0], skips)
    torch.testing.assert_close(chunked_scan(x, delta, A, B, C, D, backend="reference")[0].flatten(2), first)
