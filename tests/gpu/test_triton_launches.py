"""How many launches the Triton back end takes, and how many binaries Triton would compile for them."""

import pytest
import torch

import lcx
from lcx.kernels.attention import attention, block_maxima, key_weights
from lcx.kernels.decode import decode
from lcx.kernels.delta import gated_delta_rule
from lcx.kernels.scan import selective_scan
from lcx.kernels.ssd import chunked_scan
from lcx.kernels.titans import Gates, State, write_and_read
from tests.gpu.simulated import counting

pytest.importorskip("triton")

from triton.backends.compiler import GPUTarget
from triton.compiler import make_backend
from triton.runtime.jit import create_function_from_signature


def draw(*shape):
    return torch.randn(shape, device="cuda", dtype=torch.float16, requires_grad=True)


def rules(name, length):
    index = torch.arange(length + 3, device="cuda")[length % 3 :][:length]  # a view at any alignment
    blocks = -(-length // 64)
    options = {
        "causal": {},
        "window": {"window": 40, "sinks": 4},
        "positions": {"q_positions": index, "k_positions": index},
        "padding": {"key_mask": torch.stack([index > 5, index > 0])},
        "segments": {"q_segments": index // 30, "k_segments": index // 30},
        "blocks": {"block_mask": torch.ones(1, 2, blocks, blocks, dtype=torch.bool, device="cuda")},
    }
    options["all"] = {key: value for each in options.values() for key, value in each.items()}
    return {"causal": True, "backend": "triton", **options[name]}


def binaries(launches):
    """The kernel of each distinct binary, by the key under which Triton itself keeps them."""
    backend = make_backend(GPUTarget("cuda", 90, 32))
    found = {}
    for kernel, _, arguments, constants in launches:
        bind = create_function_from_signature(kernel.signature, kernel.params, backend)
        found[kernel.__name__, repr(bind(*arguments, **constants)[1:])] = kernel.__name__
    return sorted(found.values())


@pytest.mark.parametrize(
    ("name", "forward", "backward"),
    [
        ("causal", 1, 2),
        ("window", 1, 2),
        *((name, 3, 5) for name in ("positions", "padding", "segments", "blocks", "all")),
    ],
)
def test_attention_takes_few_launches_in_every_layer(name, forward, backward):
    inputs = [draw(2, 2, 200, 16) for _ in range(3)]
    options = rules(name, 200)
    with counting() as forth:
        results = attention(*inputs, **options)
    upstream = [torch.ones_like(result) for result in results]
    with counting() as back:
        torch.autograd.grad(results, inputs, upstream)
    assert (forth.launches, back.launches) == (forward, backward), (forth.kernels, back.kernels)
    assert not forth.waits + back.waits


def _attention(length, d, name):
    q, k, v = (draw(2, 2, length, d) for _ in range(3))
    out, lse = attention(q, k, v, **rules(name, length))
    out.backward(torch.ones_like(out))
    key_weights(q, k, lse, **rules(name, length))
    block_maxima(q, k, lse, **rules(name, length))


@torch.no_grad()
def _decode(length, d):
    q = draw(1, 2, 1 + length % 4, d)
    pool = draw(length, d)
    index = torch.arange(length, device="cuda")
    positions = {"q_positions": index[-1:].repeat(q.shape[2]), "k_positions": index}
    decode(q, pool, pool, causal=True, slots=index[None, None], splits=length, backend="triton", **positions)


def _scans(length, d):
    x = draw(2, length, 2, d)
    B = draw(2, length, 1, d)
    y = chunked_scan(x, draw(2, length, 2), draw(2), B, B, draw(2), backend="triton")[0]
    y.backward(torch.ones_like(y))
    y = selective_scan(x[:, :, 0], x[:, :, 1], draw(d, d), B[:, :, 0], B[:, :, 0], backend="triton")
    y.backward(torch.ones_like(y))


def _memories(length, d):
    x = draw(2, length, 2, d)
    gate = draw(2, length, 2)
    y = gated_delta_rule(x, x, x, gate, gate, backend="triton")[0]
    y.backward(torch.ones_like(y))
    weights = [draw(2, 2, d, 2 * d), draw(2, 2, 2 * d, d)]
    y = write_and_read(x, x, x, Gates(gate, gate, gate), State(weights, weights), 8, backend="triton")[0]
    y.backward(torch.ones_like(y))


CALLS = {
    "window": lambda length, d: _attention(length, d, "window"),
    "every rule": lambda length, d: _attention(length, d, "all"),
    "decode": _decode,
    "scans": _scans,
    "memories": _memories,
}


@pytest.mark.parametrize("d", [4, 32])
@pytest.mark.parametrize("name", CALLS)
def test_no_length_compiles_a_kernel_again(triton_launches, name, d):
    CALLS[name](19, d)
    at_first = binaries(triton_launches)
    for length in (1, 2, 16, 64, 130):
        CALLS[name](length, d)
    assert at_first
    assert binaries(triton_launches) == at_first


def test_kvzip_compiles_few_binaries(triton_launches, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lcx.launch("longqa/tiny", ["memory=kvzip", "backend=triton", "tracking.uri=none"])
    compiled = binaries(triton_launches)
    assert compiled.count("attend_to_split") == 2  # over the shared context, and over a question's own tokens
    assert len(compiled) <= 11  # for its options, layouts and dtypes
