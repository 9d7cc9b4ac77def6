import itertools
from functools import partial

import pytest
import torch
from torch.nn import functional as F

from lcx.kernels.backend import use_backend
from lcx.kernels.titans import Gates, State, write_and_read
from tests.kernels.paths import CHUNKED, CPU, HALF, TRITON, on, slow_without_a_gpu


def inputs(batch, length, heads, sizes):
    """Keys of all lengths, so that the guard cuts back some of the steps and not others."""
    q, k, v = torch.randn(3, batch, length, heads, sizes[0]) / sizes[0] ** 0.5
    theta, eta, alpha, stretch = torch.rand(4, batch, length, heads)
    matrices = [torch.randn(batch, heads, *shape) / shape[0] ** 0.5 for shape in itertools.pairwise(sizes)]
    momenta = [torch.randn_like(matrix) / 50 for matrix in matrices]
    return [q, 2 * stretch[..., None] * k, v, theta / 20, -eta, -alpha / 20, *matrices, *momenta]


def rule(*tensors, chunk, **options):
    depth = len(tensors[6:]) // 2
    state = State([*tensors[6:-depth]], [*tensors[-depth:]])
    read, state = write_and_read(*tensors[:3], Gates(*tensors[3:6]), state, chunk, **options)
    return read, *state.weights, *state.momenta


@on(CPU, TRITON, CHUNKED)
@pytest.mark.parametrize(
    ("shape", "chunk"),
    [
        ((1, 1, 1, (1, 1)), 1),
        ((2, 7, 2, (3, 3)), 5),
        ((1, 32, 1, (16, 32, 16)), 16),
        ((1, 19, 1, (35, 40, 35)), 15),
        ((1, 41, 1, (5, 3, 3, 5)), 18),
    ],
    ids=str,
)
def test_awkward_shapes(path, shape, chunk):
    path.check(rule, inputs(*shape), chunk=chunk)


@on(slow_without_a_gpu(CPU._replace(dtype=torch.float64)), CPU._replace(dtype=torch.bfloat16), HALF)
def test_other_dtypes(path):
    path.check(rule, inputs(1, 9, 1, (4, 8, 4)), chunk=8)


@on(CPU, TRITON, CHUNKED)
def test_a_shut_momentum_gate(path):
    tensors = inputs(1, 9, 1, (4, 4))
    tensors[4].fill_(-1e4)
    path.check(rule, tensors, chunk=8)


def test_a_nan_stays_in_its_head():
    tensors = inputs(2, 20, 1, (3, 6, 3))
    for tensor in tensors[:6]:
        tensor[0, 7] = torch.nan
    read, *_ = rule(*(tensor.requires_grad_() for tensor in tensors), chunk=8)
    assert read[0, 7:].isnan().all()
    assert all(tensor[1].isfinite().all() for tensor in (read, *torch.autograd.grad(read.square().sum(), tensors)))


@on(*map(slow_without_a_gpu, [CPU, TRITON, CHUNKED]))
def test_torch_compile_takes_it_in_one_graph(path):
    tensors = [tensor.requires_grad_() for tensor in path.place(inputs(1, 5, 1, (4, 4)))]
    results = []
    for each in (rule, torch.compile(rule, fullgraph=True, backend="aot_eager")):
        with use_backend(path.backend):
            outputs = each(*tensors, chunk=4)
        results.append([outputs, torch.autograd.grad(sum(output.square().sum() for output in outputs), tensors)])
    torch.testing.assert_close(*results)


@pytest.mark.parametrize(
    ("sizes", "chunk", "message"),
    [
        ((4, 8, 5), 4, r"weights\[1\] must be floating-point \[1, 1, 8, 4\]"),
        ((4, 8, 6, 4), 4, r"weights\[1\] must be floating-point \[1, 1, 8, 8\]"),
        ((4,), 4, "needs a layer or more"),
        ((4, 4), 0, "chunk must be"),
    ],
)
def test_a_mistake_is_named(sizes, chunk, message):
    tensors = inputs(1, 3, 1, sizes)
    weights = tensors[6 : 5 + len(sizes)]
    with pytest.raises(ValueError, match=message):
        write_and_read(*tensors[:3], Gates(*tensors[3:6]), State(weights, weights), chunk)


def draw(length, sizes=(4, 4)):
    torch.manual_seed(0)
    q, k, v = torch.randn(3, length, 4, dtype=torch.float64)
    weights = [torch.randn(shape, dtype=torch.float64) / 2 for shape in itertools.pairwise(sizes)]
    return F.normalize(q, dim=-1), F.normalize(k, dim=-1), v, weights


def in_chunks(q, k, v, weights, theta, eta, alpha, chunk, backend=None):
    """For one sequence and one head."""
    theta, eta, alpha = (
        torch.as_tensor(gate, dtype=q.dtype).expand(1, len(q))[..., None] for gate in (theta, eta, alpha)
    )
    gates = Gates(theta, eta.log().clamp(min=-1e4), (1 - alpha).log().clamp(min=-1e4))
    state = State([matrix[None, None] for matrix in weights], [0 * matrix[None, None] for matrix in weights])
    read, state = write_and_read(*(each[None, :, None] for each in (q, k, v)), gates, state, chunk, backend=backend)
    return read[0, :, 0], *([matrix[0, 0] for matrix in part] for part in state)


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
@pytest.mark.parametrize("backend", [slow_without_a_gpu("cpu"), "reference"])
def test_it_equals_a_token_loop_by_autograd_with_all_gradients(sizes, chunk, backend):
    q, k, v, weights = draw(12, sizes)
    k = 0.9 * k  # with a unit key, a linear memory sits on the very edge of the guard, where it has no derivative
    gates = list(torch.rand(3, 12, dtype=torch.float64) * torch.tensor([[0.1], [0.9], [0.3]]))
    leaves = [tensor.requires_grad_() for tensor in (q, k, v, *weights, *gates)]
    results = []
    for form in (partial(in_chunks, backend=backend), token_by_token):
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
