import random

import pytest
import torch

from lcx.kernels.attention import attention
from lcx.kernels.decode import decode
from lcx.kernels.decode.shared import decode_shared
from tests.kernels.paths import CHUNKED, CPU, EVERY_DTYPE, HALF, TRITON, needs_gpu, on, slow_without_a_gpu


def random_decoding(draw, lengths, group, queries, *, is_packed):
    """The inputs and options of a call of `decode`, whose heads have these `lengths` if the cache is packed."""
    batch = len(lengths)
    key_heads = len(lengths[0])
    offers = [
        {"q_positions": torch.randint(300, (batch, queries)), "k_positions": torch.randint(300, (400,))},
        {"window": draw.randint(1, 60), "sinks": draw.choice([0, 5])},
        {"alibi": torch.rand(key_heads * group) / 8},
        {"tau": 10.0, "scale": 0.2},
        {"softcap": 1.5},
        {"sink_logits": 3 * torch.randn(key_heads * group)},
    ]
    options = {key: value for offer in offers if draw.random() < 0.5 for key, value in offer.items()}
    options |= packed(lengths) if is_packed else {"slots": torch.randint(-9, 400, (batch, key_heads, 70)).clamp(min=-1)}
    inputs = [torch.randn(batch, key_heads * group, queries, 24), *torch.randn(2, 400, 24)]
    return inputs, options


def packed(lengths):
    lengths = torch.tensor(lengths)
    return {"starts": lengths.flatten().cumsum(0).view_as(lengths) - lengths, "lengths": lengths}


def test_the_reference_is_attention_with_the_other_keys_masked():
    q, (k, v) = torch.randn(1, 4, 3, 8), torch.randn(2, 1, 2, 30, 8)
    kept, positions = torch.rand(2, 30) < 0.5, torch.arange(30)
    rules = {"causal": True, "tau": 5.0, "alibi": torch.rand(4), "window": 20, "sinks": 2, "backend": "reference"}
    rules |= {"softcap": 1.5, "sink_logits": torch.randn(4)}
    whole = attention(
        q, k, v, block_mask=kept.repeat_interleave(2, 0)[None, :, None].expand(-1, -1, 3, -1), block_size=1, **rules
    )
    rules |= {"q_positions": positions[-3:]}
    pools, slots = (k.view(60, 8), v.view(60, 8)), torch.arange(60).view(2, 30).where(kept, -1)[None]
    torch.testing.assert_close(decode(q, *pools, slots=slots, k_positions=positions.repeat(2), **rules), whole)
    runs = packed([kept.sum(1).tolist()])
    torch.testing.assert_close(
        decode(q, k[0, kept], v[0, kept], **runs, k_positions=kept.nonzero()[:, 1], **rules), whole
    )


@pytest.mark.slow
@on(CPU._replace(dtype=torch.bfloat16))
def test_scattered_runs_in_a_narrow_dtype(path):
    runs = {"starts": torch.tensor([[40, 3]]), "lengths": torch.tensor([[9, 20]])}
    positions = {"q_positions": torch.tensor([45]), "k_positions": torch.arange(50)}
    path.check(decode, [torch.randn(1, 2, 1, 8), *torch.randn(2, 50, 8)], False, causal=True, **runs, **positions)


@on(TRITON)
def test_more_splits_than_are_merged_at_a_time(path):
    inputs = [torch.randn(1, 1, 1, 4), *torch.randn(2, 34 * 64, 4)]
    path.check(decode, inputs, False, causal=True, splits=34, **packed([[34 * 64]]))


@on(CPU, TRITON)
@pytest.mark.parametrize("splits", [None, 1, 3, 17])
def test_ragged_heads_however_they_are_split(path, splits):
    inputs = [torch.randn(2, 6, 1, 16), *torch.randn(2, 266, 16)]
    path.check(decode, inputs, False, causal=True, splits=splits, **packed([[65, 0], [1, 200]]))


@on(*EVERY_DTYPE)
@pytest.mark.parametrize("d", [4, 80, 256])
def test_gathered_keys_at_each_dtype_and_size(path, d):
    inputs = [torch.randn(1, 2, 2, d), *torch.randn(2, 50, d)]
    positions = {"q_positions": torch.tensor([45, 50]), "k_positions": torch.randperm(50)}
    path.check(decode, inputs, False, causal=True, slots=torch.randint(-1, 50, (1, 2, 33)), **positions)


@on(CPU, TRITON)
@pytest.mark.parametrize("seed", range(8))
def test_random_problems(path, seed):
    draw = random.Random(seed)
    torch.manual_seed(seed)
    batch, key_heads, group, queries = (
        draw.randint(1, 2),
        draw.randint(1, 2),
        draw.choice([1, 3]),
        draw.choice([1, 5, 23]),
    )
    lengths = [[draw.randint(0, 100) for _ in range(key_heads)] for _ in range(batch)]
    inputs, options = random_decoding(draw, lengths, group, queries, is_packed=bool(seed % 2))
    path.check(decode, inputs, False, causal=seed > 1, splits=draw.randint(1, 3), **options)


@on(CPU, slow_without_a_gpu(CPU._replace(dtype=torch.bfloat16)), CHUNKED)
@pytest.mark.parametrize(
    ("queries", "context", "options"),
    [
        (1, [1100, 0], {}),
        (1, [0, 0], {"softcap": 1.5, "sink_logits": torch.tensor([3.0, 0, -1, 1, 2, 4])}),
        (3, [70, 9], {"window": 4, "sinks": 1202, "tau": 10.0, "scale": 0.2}),
        (23, [5, 200], {"window": 150, "sinks": 30}),
        (2, [70, 9], {"alibi": torch.arange(6) / 64}),
    ],
    ids=["long", "empty", "sinks_past_the_context", "window", "alibi"],
)
def test_rows_that_share_a_context_get_what_a_copy_of_it_for_each_would_give(path, queries, context, options):
    first, counts = 1200, [queries, queries + 70, queries + 1]
    positions = [torch.randperm(first)[:count] for count in context]
    shared = {name: each[0] for name, each in packed([context]).items()} | {"k_positions": torch.cat(positions)}

    def attend(q, k, v, *own, backend, **rules):
        if backend != "reference":
            return decode_shared(q, k, v, own, **path.place(shared), first=first, backend=backend, **rules)
        heads = list(zip(torch.stack([k, v]).split(context, 1), positions, strict=True))
        pools = torch.cat([torch.cat([kv, row[:, head]], 1) for row in own for head, (kv, _) in enumerate(heads)], 1)
        k_positions = torch.cat([torch.cat([at, first + torch.arange(n)]) for n in counts for at in positions])
        q_positions = first + torch.tensor(counts)[:, None] + torch.arange(-queries, 0)
        copies = packed([[count + n for count in context] for n in counts])
        return decode(q, *pools, **copies, q_positions=q_positions, k_positions=k_positions, backend=backend, **rules)

    inputs = [torch.randn(3, 6, queries, 24), *torch.randn(2, sum(context), 24)]
    path.check(attend, inputs + [torch.randn(2, 2, n, 24) for n in counts], False, causal=True, **options)


def test_a_shared_context_is_never_read_beyond_its_pool():
    q, pool, own = torch.randn(1, 1, 1, 8), torch.randn(5, 8), torch.randn(2, 1, 1, 8)
    rest = {"starts": torch.tensor([2]), "k_positions": torch.arange(5), "first": 5, "causal": True}
    with pytest.raises(ValueError, match="outside the pool"):
        decode_shared(q, pool, pool, [own], lengths=torch.tensor([4]), **rest)
    with pytest.raises(ValueError, match="for each row"):
        decode_shared(q, pool, pool, [own, own], lengths=torch.tensor([3]), **rest)


@on(CPU, TRITON)
def test_slots_that_are_not_chosen_are_never_read(path):
    q, pool = path.place([torch.randn(1, 1, 1, 8), torch.full((9, 8), torch.nan)])
    pool[3:5] = 1
    for chosen in (
        {"slots": torch.tensor([[[3, -1, 4]]])},
        {"starts": torch.tensor([[3]]), "lengths": torch.tensor([[2]])},
    ):
        out, _ = decode(q, pool, pool, causal=True, backend=path.backend, **path.place(chosen))
        torch.testing.assert_close(out, torch.ones_like(q))


@needs_gpu
@on(HALF)
def test_offsets_past_two_to_the_31(path):
    pool = torch.empty(2**24 + 999, 128, dtype=path.dtype, device=path.device)
    q, tail = path.place(torch.randn(1, 4, 1, 128)), pool[-999:].normal_()
    starts, lengths = path.place(torch.tensor([[[2**24]], [[999]]], dtype=torch.int32))
    far = decode(q, pool, pool, starts=starts, lengths=lengths, causal=True, splits=2, backend="triton")
    near = decode(q, tail, tail, starts=0 * starts, lengths=lengths, causal=True, splits=2, backend="triton")
    torch.testing.assert_close(far, near)


@on(CPU)
def test_positions_whose_differences_would_overflow_are_refused(path):
    q, pool = path.place([torch.randn(1, 1, 1, 8), torch.randn(2, 8)])
    positions = {"q_positions": torch.tensor([2**32 + 1]), "k_positions": torch.arange(2)}
    with pytest.raises(ValueError, match="must lie within"):
        decode(q, pool, pool, causal=True, backend=path.backend, **packed([[2]]), **positions)
