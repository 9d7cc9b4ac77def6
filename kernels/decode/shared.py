"""Decoding for sequences that go on from one context, which is read once for them all."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from lcx.kernels.attention import add_sinks, merge
from lcx.kernels.attention.rules import Rules, require_heads
from lcx.kernels.backend import implementation, pick
from lcx.kernels.decode import decode
from lcx.kernels.inputs import require


def decode_shared(
    q: Tensor, k: Tensor, v: Tensor, own: Sequence[Tensor], *, starts: Tensor, lengths: Tensor, k_positions: Tensor,
    first: int, causal: bool, backend: str | None = None, **options: Any,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    """`decode` of q, [batch, heads, queries, d], over a context that all rows share, and then each row's own tokens.

    Args:
        k, v: The context's pools, [slots, d].
        own: For each row, its keys and values behind the context, [2, key heads, tokens, d]. The last are the queries'.
        starts, lengths: Each head's run of the context's slots, [key heads].
        k_positions: [slots].
        first: The position of each row's first own token. The others follow it with no gaps.

    The other arguments and the results are those of `decode`.
    """
    rules = Rules.of(causal, options)
    counts = tuple(each.shape[2] for each in own)
    own_pools = torch.cat([each.flatten(1, 2) for each in own], 1) if len(own) > 1 else own[0].flatten(1, 2)
    is_plain = q.is_cpu and q.numel() and q.dtype == k.dtype == v.dtype == own_pools.dtype != torch.float16
    if is_plain and rules.alibi is None and pick("decode", backend, q, q.shape[3]) == "cpu":
        # Two calls of the operator and a merge would take longer to start than a long context takes to read.
        _check(q, k, v, own_pools, counts, starts, lengths, k_positions, rules)
        fused = implementation("lcx.kernels.decode", "shared_cpu").decode_shared
        out, lse = fused(q, k, v, own_pools, counts, first, starts, lengths, k_positions, rules)
        return add_sinks(out, lse, rules.sink_logits)

    batch, _, queries, _ = q.shape
    own_starts, own_lengths, q_positions = _layout(counts, len(starts), first, queries, q.device)
    out, lse = decode(
        q.transpose(0, 1).flatten(1, 2)[None], k, v, starts=starts[None], lengths=lengths[None], causal=causal,
        q_positions=q_positions, k_positions=k_positions, backend=backend, **options,
    )  # fmt: skip
    far = out[0].unflatten(1, (batch, queries)).transpose(0, 1), lse[0].unflatten(1, (batch, queries)).transpose(0, 1)
    # A row's own keys count their positions from 0, and a learned sink has been counted already.
    options |= {"sinks": max(0, rules.sinks - first), "sink_logits": None}
    near = decode(q, *own_pools, starts=own_starts, lengths=own_lengths, causal=causal, backend=backend, **options)
    return merge([far, near])


def _check(
    q: Tensor, k: Tensor, v: Tensor, own_pools: Tensor, counts: Sequence[int], starts: Tensor, lengths: Tensor,
    k_positions: Tensor, rules: Rules,
) -> None:  # fmt: skip
    """The shapes that the kernel needs in order to stay within its arrays."""
    size = q.shape[3]
    is_whole = k.shape == v.shape == (len(k), size) and own_pools.shape == (2, len(starts) * sum(counts), size)
    if not (is_whole and len(counts) == len(q)):
        raise ValueError("decode_shared takes pools of [slots, d], and [2, key heads, tokens, d] for each row of q.")
    require("k_positions", k_positions, "integer", [len(k)], None)
    require("starts", starts, "integer", ["key heads"], None)
    require("lengths", lengths, "integer", starts.shape, None)
    require_heads(q, len(starts))
    rules.check_common(q)


@lru_cache(16)  # since every layer asks for the same in a pass
def _layout(counts: tuple[int, ...], heads: int, first: int, queries: int, device: torch.device) -> list[Tensor]:
    """The starts and lengths of the rows' own runs, [batch, heads], and all queries' positions in one row."""
    lengths = [count for count in counts for _ in range(heads)]
    runs = torch.tensor([[*accumulate(lengths[:-1], initial=0)], lengths]).view(2, len(counts), heads)
    positions = (first + torch.tensor(counts)[:, None] + torch.arange(-queries, 0)).flatten()
    on_host = (each.pin_memory() if device.type == "cuda" else each for each in (*runs, positions))
    return [each.to(device, non_blocking=True) for each in on_host]
