"""The fast paths against the reference, over the kinds of bug that attention kernels are known for."""

import math
import random

import pytest
import torch

from lcx.kernels.attention import attention, attention_output, block_maxima, key_weights, merge
from lcx.kernels.attention.cpu import plan
from tests.kernels.paths import CHUNKED, CPU, EVERY_DTYPE, HALF, SDPA, TRITON, needs_gpu, on, slow_without_a_gpu


def qkv(queries, keys=None, d=16, heads=2, key_heads=2, batch=1):
    return [torch.randn(batch, heads, queries, d), *torch.randn(2, batch, key_heads, keys or queries, d)]


def blocks(queries, keys, size, batch=1, heads=2):
    return torch.rand(batch, heads, math.ceil(queries / size), math.ceil(keys / size)) < 0.6


@on(CPU, HALF)
@pytest.mark.parametrize("length", [1, 15, 17, 63, 65, 127, 128, 129])
def test_lengths_around_a_tile(path, length):
    path.check(attention, qkv(length), causal=length != 65)


@on(CPU, TRITON)
@pytest.mark.parametrize(("queries", "keys"), [(1, 130), (20, 200), (200, 20), (130, 1)])
@pytest.mark.parametrize("causal", [False, True])
def test_unequal_lengths(path, queries, keys, causal):
    path.check(attention, qkv(queries, keys), causal=causal)


@on(CPU, TRITON)
@pytest.mark.parametrize(("heads", "key_heads"), [(6, 2), (4, 1)])
def test_grouped_heads(path, heads, key_heads):
    path.check(attention, qkv(20, heads=heads, key_heads=key_heads, batch=2), causal=True, alibi=torch.rand(heads))


@on(CPU, slow_without_a_gpu(TRITON), HALF)
@pytest.mark.parametrize("d", [1, 4, 64, 80, 128, 256])
def test_head_sizes(path, d):
    path.check(attention, qkv(21, 37, d), causal=True)


OPTIONS = {
    "scale": lambda: {"causal": True, "scale": 0.1},
    "padding": lambda: {"causal": False, "key_mask": (torch.arange(260) >= 135) & (torch.arange(260) < 257)},
    "window": lambda: {"causal": True, "window": 200},
    "window both ways": lambda: {"causal": False, "window": 9},
    "sinks": lambda: {"causal": True, "window": 30, "sinks": 4},
    "alibi": lambda: {"causal": False, "alibi": torch.tensor([0.05])},
    "tau": lambda: {"causal": True, "tau": 10},
    "softcap": lambda: {"causal": True, "softcap": 1},
    "zigzag": lambda: {
        "causal": True,
        "tau": 3.0,
        "q_positions": 10**9 + torch.cat([torch.arange(130), torch.arange(390, 520)]),
        "k_positions": 10**9 + torch.arange(130, 390),
    },
    "packed": lambda: {
        "causal": True,
        **dict.fromkeys(["q_segments", "k_segments"], (torch.arange(260) // 26 - 5).clamp(min=-1)),
    },
    "blocks": lambda: {"causal": True, "block_mask": blocks(260, 260, 64, heads=1)},
    "wide blocks": lambda: {"causal": False, "block_mask": blocks(260, 260, 192, heads=1), "block_size": 192},
    "narrow blocks": lambda: {"causal": True, "block_mask": blocks(260, 260, 7, heads=1), "block_size": 7},
}


@on(CPU, HALF)
@pytest.mark.parametrize("name", OPTIONS)
def test_each_option_over_several_tiles(path, name):
    path.check(attention, qkv(260, heads=1, key_heads=1), **OPTIONS[name]())


def draw_problem(seed, longest):
    draw = random.Random(seed)
    torch.manual_seed(seed)
    batch, key_heads, group = (draw.randint(1, 2) for _ in range(3))
    queries, keys, heads = draw.randint(1, longest), draw.randint(1, longest), key_heads * group
    size = draw.choice([1, 5, 32, 64] + [16, 48, 128] * (longest > 100))

    def marks(name, top, ordered):
        drawn = (torch.randint(-2, top, (draw.choice([1, batch]), n)) for n in (queries, keys))
        return {f"{side}_{name}": x.sort()[0] if ordered else x for side, x in zip("qk", drawn, strict=True)}

    offers = [
        {"key_mask": torch.rand(batch, keys) < draw.choice([0.1, 0.99])},
        marks("positions", longest, draw.random() < 0.7),
        marks("segments", 2, draw.random() < 0.7),
        {"window": draw.randint(1, longest), "sinks": draw.choice([0, 3, 70])},
        {"alibi": torch.rand(heads) / 8},
        {"tau": draw.choice([0.5, 10.0])},
        {"block_mask": blocks(queries, keys, size, draw.choice([1, batch]), draw.choice([1, heads]))},
    ]
    offers += [{"softcap": draw.choice([0.7, 30.0])}, {"sink_logits": 3 * torch.randn(heads)}]
    options = {key: value for offer in offers if draw.random() < 0.4 for key, value in offer.items()}
    inputs = qkv(queries, keys, draw.choice([3, 16, 24]), heads, key_heads, batch)
    return inputs, {"causal": draw.random() < 0.6, "block_size": size, **options}


def summaries(q, k, lse, **options):
    return *key_weights(q, k, lse, **options), block_maxima(q, k, lse, **options)


def check_everything(path, inputs, options):
    path.check(attention, inputs, **options)
    lse = attention(*inputs, backend="reference", **options)[1]
    path.check(summaries, [*inputs[:2], lse], differentiate=False, **options)


@pytest.mark.parametrize("seed", range(60))
def test_random_problems_on_the_cpu(seed):
    check_everything(CPU, *draw_problem(seed, 300))


@pytest.mark.parametrize("seed", [0, 1, 2, *map(slow_without_a_gpu, range(3, 10))])
def test_random_problems_on_triton(seed):
    check_everything(TRITON, *draw_problem(seed, 90))


@on(*EVERY_DTYPE)
def test_every_dtype(path):
    options = {"causal": True, "tau": 10.0, "alibi": torch.rand(2) / 8, "window": 50, "softcap": 2.0}
    check_everything(path, qkv(70, 140, key_heads=1), options | {"sink_logits": torch.tensor([3.0, -1])})


@on(CPU, TRITON, CHUNKED, SDPA)
def test_learned_sinks_get_gradients_even_from_queries_that_see_no_key(path):
    def with_sinks(q, k, v, sink_logits, **options):
        return (attention_output if path == SDPA else attention)(q, k, v, sink_logits=sink_logits, **options)

    path.check(with_sinks, [*qkv(30, 20, heads=4), torch.tensor([-2.0, 0, 2, 5])], causal=True)


@on(CPU, CPU._replace(dtype=torch.float64))
@pytest.mark.parametrize("softcap", [0.01, 0.3, 1e6])
def test_caps_far_below_and_above_the_logits(path, softcap):
    path.check(attention, qkv(40), causal=True, softcap=softcap)


@on(CPU, TRITON)
def test_a_query_that_sees_no_key_gives_zeros(path):
    inputs = [tensor.requires_grad_() for tensor in path.place(qkv(5))]
    blind = path.place(torch.zeros(5, dtype=torch.bool))
    out, lse = attention(*inputs, causal=False, key_mask=blind, backend=path.backend)
    gradients = torch.autograd.grad([out, lse], inputs, [torch.ones_like(out), torch.ones_like(lse)])
    assert lse.isneginf().all()
    assert not any(tensor.any() for tensor in (out, *gradients))


LAYOUTS = {
    "fused": lambda inputs: torch.stack([x.transpose(1, 2) for x in inputs], 2).permute(2, 0, 3, 1, 4),
    "columns first": lambda inputs: [x.mT.contiguous().mT for x in inputs],
}


@on(CPU, TRITON)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_and_gradients_of_stride_zero(path, layout):
    def summed(*inputs, **options):
        return [result.sum(-1) / 20 for result in attention(*inputs, **options)]

    path.check(summed, qkv(20, batch=2), arrange=LAYOUTS[layout], causal=True)


@on(CPU._replace(dtype=torch.bfloat16), HALF)
def test_rows_that_overlap_in_memory(path):
    def sliding(q, series, **options):
        keys = series.unfold(2, 32, 1)
        return attention(q, keys, keys, **options)

    path.check(sliding, [torch.randn(1, 1, 8, 32), torch.randn(1, 1, 39)], differentiate=False, causal=True)


@on(CPU, TRITON)
def test_large_logits_neither_overflow_nor_vanish(path):
    q, k, v = qkv(20)
    path.check(attention, [q.abs() + 10, -k.abs() - 10, v], differentiate=False, causal=True)


@on(CPU, TRITON)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_nan_stays_in_its_head_and_is_not_hidden(path):
    q, k, v = inputs = [tensor.requires_grad_() for tensor in path.place(qkv(70))]
    k.data[0, 0, 2, 0] = q.data[0, 0, 9, 0] = v.data[0, 0, 9, 0] = torch.nan
    out, lse = attention(q, k, v, causal=False, backend=path.backend)
    others = *torch.autograd.grad(out.sum(), inputs), *summaries(q, k, lse, causal=False, backend=path.backend)
    assert out[0, 0].isnan().all()
    assert all(tensor[0, 1].isfinite().all() for tensor in (out, *others))


@on(CPU, TRITON)
def test_merging_the_parts_of_the_keys_gives_the_whole(path):
    def in_parts(q, k, v, backend, **options):
        if backend == "reference":
            return attention(q, k, v, backend=backend, **options)
        positions = torch.arange(40, device=q.device)
        return merge(
            attention(
                q, k[:, :, part], v[:, :, part], q_positions=positions, k_positions=positions[part], backend=backend,
                **options | {"key_mask": options["key_mask"][part]},
            )
            for part in (slice(30, 40), slice(0, 30, 2), slice(1, 30, 2), slice(0, 0))
        )  # fmt: skip

    path.check(in_parts, qkv(40), causal=True, tau=10.0, key_mask=torch.arange(40) > 2)


def test_strips_of_queries_add_up(monkeypatch):
    monkeypatch.setattr(plan, "TILES_IN_A_STRIP", 1)
    options = {"causal": True, "block_mask": blocks(300, 300, 128), "block_size": 128}
    check_everything(CPU, qkv(300, key_heads=1), options)


@on(CPU, TRITON)
@pytest.mark.parametrize("options", [{"block_mask": torch.eye(3, dtype=torch.bool)[None, None]}, {"window": 1}])
def test_hidden_tiles_are_never_read(path, options):
    q, k, v = path.place(qkv(192, heads=1, key_heads=1))
    v[:, :, :64] = torch.nan  # a weight of zero would not keep this out
    out, _ = attention(q, k, v, causal=True, backend=path.backend, **path.place(options))
    assert out[:, :, 128:].isfinite().all()


@needs_gpu
@on(HALF)
def test_offsets_past_two_to_the_31(path):
    length, width = 2**15 + 70, 2**16  # the last rows start past element 2**31
    table = torch.empty(1, 1, length, width, dtype=path.dtype, device=path.device)
    spread = [table[..., first : first + 64].normal_().requires_grad_() for first in (0, 64, 128)]
    results = []
    for inputs in (spread, [x.detach().contiguous().requires_grad_() for x in spread]):
        out, lse = attention(*inputs, causal=True, backend="triton")
        results.append([out, lse, *torch.autograd.grad(out, inputs, out.detach())])
    torch.testing.assert_close(*results)


@needs_gpu
@on(TRITON, HALF)
@pytest.mark.parametrize("d", [64, 128])
@pytest.mark.parametrize("options", [{}, {"tau": 10.0}, {"block_mask": None}], ids=str)
def test_lengths_that_fill_the_pipeline(path, d, options):
    options = {"block_mask": blocks(2048, 2048, 64, heads=4)} if "block_mask" in options else options
    path.check(attention, qkv(2048, d=d, heads=4), causal=True, **options)
