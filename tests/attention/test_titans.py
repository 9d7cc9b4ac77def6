import itertools

import pytest
import torch
from torch.nn import functional as F

from lcx.attention.titans import rule
from lcx.attention.titans.lmm import MemoryAlone
from lcx.attention.titans.mac import MemoryAsContext
from lcx.attention.titans.mag import MemoryAsGate
from lcx.attention.titans.mal import MemoryAsLayer
from lcx.core.errors import UserError
from lcx.core.mixer import Cache, Context

VARIANTS = [MemoryAlone, MemoryAsContext, MemoryAsGate, MemoryAsLayer]


def draw(length, sizes=(4, 4)):
    torch.manual_seed(0)
    q, k, v = torch.randn(3, length, 4, dtype=torch.float64)
    weights = [torch.randn(shape, dtype=torch.float64) / 2 for shape in itertools.pairwise(sizes)]
    return F.normalize(q, dim=-1), F.normalize(k, dim=-1), v, weights


def in_chunks(q, k, v, weights, theta, eta, alpha, chunk):
    """For one sequence and one head."""
    theta, eta, alpha = (torch.as_tensor(gate, dtype=q.dtype).expand(1, 1, len(q)) for gate in (theta, eta, alpha))
    gates = rule.Gates(theta, eta.log().clamp(min=-1e4), (1 - alpha).log().clamp(min=-1e4))
    state = rule.State([matrix[None, None] for matrix in weights], [0 * matrix[None, None] for matrix in weights])
    read, state = rule.write_and_read(q[None, None], k[None, None], v[None, None], gates, state, chunk)
    return read[0, 0], *([matrix[0, 0] for matrix in part] for part in state)


def token_by_token(q, k, v, weights, theta, eta, alpha, chunk):
    """The paper's two equations, with autograd for the surprise."""

    def mlp(matrices, x):
        for index, matrix in enumerate(matrices):
            x = (F.silu(x) if index else x) @ matrix
        return x

    momenta, reads = [0 * matrix for matrix in weights], []
    for t in range(len(q)):
        if t % chunk == 0:
            stale = [matrix + 0 for matrix in weights]
        loss = (mlp(stale, k[t]) - v[t]).square().sum()
        surprise = torch.autograd.grad(loss, stale, create_graph=True)
        excess = (sum(part.square().sum() for part in surprise) / (4 * loss)).clamp(min=1)
        momenta = [eta[t] * S - theta[t] * u / excess for S, u in zip(momenta, surprise, strict=True)]
        weights = [(1 - alpha[t]) * W + S for W, S in zip(weights, momenta, strict=True)]
        reads.append(mlp(weights, q[t]))
    return torch.stack(reads), weights, momenta


@pytest.mark.parametrize("sizes", [(4, 4), (4, 8, 4), (4, 8, 8, 4)], ids=str)
@pytest.mark.parametrize("chunk", [1, 4, 12])
def test_the_chunk_form_equals_a_token_loop_with_all_gradients(sizes, chunk):
    q, k, v, weights = draw(12, sizes)
    k = 0.9 * k  # with a unit key, a linear memory sits on the very edge of the guard, where it has no derivative
    gates = list(torch.rand(3, 12, dtype=torch.float64) * torch.tensor([[0.1], [0.9], [0.3]]))
    leaves = [tensor.requires_grad_() for tensor in (q, k, v, *weights, *gates)]
    results = []
    for form in (in_chunks, token_by_token):
        read, *state = form(q, k, v, weights, *gates, chunk)
        results.append([read, state, torch.autograd.grad(read.sin().sum(), leaves)])
    torch.testing.assert_close(*results)


def test_one_write_of_a_linear_memory_stores_its_value_exactly():
    _, k, v, weights = draw(5)
    torch.testing.assert_close(in_chunks(k, k, v, weights, 0.5, 0, 0, chunk=1)[0], v)


def test_one_chunk_of_an_empty_linear_memory_is_linear_attention():
    q, k, v, [matrix] = draw(9)
    theta = torch.rand(9, dtype=torch.float64)
    torch.testing.assert_close(in_chunks(q, k, v, [0 * matrix], theta, 0, 0, 16)[0], (q @ k.T * 2 * theta).tril() @ v)


def test_shut_gates_leave_the_memory_alone_and_full_forgetting_leaves_the_last_write():
    q, k, v, [matrix] = draw(8)
    torch.testing.assert_close(in_chunks(q, k, v, [matrix], 0, 0.5, 0, 4)[1], [matrix])
    last_write = -0.1 * torch.outer(k[-1], 2 * (k[-1] @ matrix - v[-1]))
    torch.testing.assert_close(in_chunks(q, k, v, [matrix], 0.1, 0, 1, 8)[1], [last_write])


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("harsh", [False, True])
@torch.inference_mode()
def test_4096_copies_of_one_token_leave_the_memory_bounded(variant, harsh):
    torch.manual_seed(0)
    mixer = variant(dim=16, heads=2, length=256, depth=4 if harsh else 2)
    if harsh:  # the largest step, strong momentum, no forgetting, and weights far larger than at first
        mixer.memory.gates.bias.copy_(torch.tensor([20.0, 2.0, -20.0]).repeat_interleave(2))
        for matrix in mixer.memory.first_weights:
            matrix.normal_()
    first = [matrix.clone() for matrix in mixer.memory.first_weights]
    y = mixer(3 * torch.randn(1, 1, 16).expand(1, 4096, 16), ctx := Context(cache=Cache(4096)))
    assert y.isfinite().all()
    assert max(matrix.abs().max() for matrix in ctx.recall(mixer.memory).state.weights) < 10
    torch.testing.assert_close(list(mixer.memory.first_weights), first, rtol=0, atol=0)


@pytest.mark.parametrize("variant", VARIANTS)
def test_only_the_memory_reaches_past_the_window(variant):
    def reach(step):
        torch.manual_seed(0)
        mixer, x = variant(dim=16, heads=2, length=64, step=step).double(), torch.randn(1, 60, 16, dtype=torch.float64)
        mixer.memory.forgetting = False
        return torch.autograd.grad(mixer(x.requires_grad_(), Context())[0, -1].sum(), x)[0][0, 3].abs().max()

    assert reach(step=0) == 0
    assert reach(step=1) > 1e-5


def test_chunks_that_do_not_fill_a_segment_are_refused():
    with pytest.raises(UserError, match=r"window=31 to be a multiple of attention\.chunk=16"):
        MemoryAsContext(dim=8, heads=2, length=64, window=31)
