import random

import pytest
import torch

from lcx.kernels.scan import selective_scan, selective_scan_with_state
from tests.kernels.paths import CPU, EVERY_DTYPE, HALF, TRITON, needs_gpu, on


def inputs(batch, length, width, size):
    x, delta = torch.randn(batch, length, width), torch.rand(batch, length, width)
    A, (B, C) = -torch.rand(width, size) * 8, torch.randn(2, batch, length, size)
    return [x, delta, A, B, C, torch.randn(width), torch.randn(batch, width, size)]


def scan(*tensors, **options):
    return selective_scan_with_state(*tensors[:6], state=tensors[6], **options)


@on(CPU, TRITON)
@pytest.mark.parametrize("shape", [(1, 1, 1, 1), (2, 15, 16, 16), (1, 17, 20, 5), (1, 32, 3, 64)], ids=str)
def test_awkward_shapes(path, shape):
    path.check(scan, inputs(*shape))


@on(CPU, TRITON)
@pytest.mark.parametrize("seed", range(3))
def test_random_problems_without_a_state_or_a_skip(path, seed):
    draw = random.Random(seed)
    path.check(selective_scan, inputs(draw.randint(1, 2), *(draw.randint(1, 24) for _ in range(3)))[:5])


@on(*EVERY_DTYPE)
def test_every_dtype(path):
    path.check(scan, inputs(1, 19, 8, 16))


@on(CPU, TRITON)
def test_a_sequence_can_be_cut_anywhere(path):
    def in_pieces(x, delta, A, B, C, D, state, backend):
        outputs = []
        for piece in [slice(None)] if backend == "reference" else [slice(0, 1), slice(1, 1), slice(1, None)]:
            y, state = scan(x[:, piece], delta[:, piece], A, B[:, piece], C[:, piece], D, state, backend=backend)
            outputs.append(y)
        return torch.cat(outputs, 1), state

    path.check(in_pieces, inputs(1, 9, 4, 3))


def test_the_reference_equals_mambapy():
    mamba = pytest.importorskip("mambapy.mamba")
    tensors, peer = inputs(2, 23, 6, 4)[:6], mamba.MambaBlock(mamba.MambaConfig(d_model=3, n_layers=1))
    torch.testing.assert_close(selective_scan(*tensors, backend="reference"), peer.selective_scan(*tensors))


def test_without_decay_it_is_causal_linear_attention():
    x, _, A, B, C, *_ = (tensor.double() for tensor in inputs(2, 40, 5, 3))
    torch.testing.assert_close(selective_scan(x, torch.ones_like(x), 0 * A, B, C), (C @ B.mT).tril() @ x)


@pytest.mark.parametrize("exponent", [-200.0, -87.0, -20.0, -0.3, 0.0, 5.0, 200.0, float("nan")])
def test_the_fast_exponential_holds_over_the_whole_range(exponent):
    x, ones = torch.tensor([[[1.0], [0.0]]]), torch.ones(1, 2, 1)
    decayed = selective_scan(x, torch.tensor([[[1e-3], [1.0]]]), torch.tensor([[exponent]]), 1e3 * ones, ones)
    torch.testing.assert_close(decayed[0, 1, 0], torch.tensor(exponent).exp(), rtol=1e-5, atol=1e-38, equal_nan=True)


@needs_gpu
@on(HALF)
def test_offsets_past_two_to_the_31(path):
    """The checkpoints get there first: 260 rows have 2.2 billion cells of them."""
    x, delta, A, B, C, *_ = path.place(inputs(1, 4096, 1024, 16))
    results = []
    for batch in (260, 1):
        xs, deltas, Bs, Cs = (tensor.expand(batch, -1, -1) for tensor in (x, delta, B, C))
        y = selective_scan(xs.requires_grad_(), deltas, A, Bs, Cs, backend="triton")
        results.append([y[-1].clone(), torch.autograd.grad(y, xs, y.detach())[0][-1].clone()])
    torch.testing.assert_close(*results)
