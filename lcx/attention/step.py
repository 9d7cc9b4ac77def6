"""Which kernel answers the queries of a decoding step."""

from typing import Any

from torch import Tensor

from lcx.attention.cache import KVCache
from lcx.kernels.attention import attention_output
from lcx.kernels.backend import obstacle, requested
from lcx.kernels.decode import decode

MOST_QUERIES_TO_SPLIT = 16
"""With more queries, the attention kernel has enough to do without splitting the keys."""
PLAIN_RULES = {"causal", "scale", "q_positions", "k_positions"}
DECODE_RULES = PLAIN_RULES | {"window", "sinks", "alibi", "tau", "softcap", "sink_logits"}


def attend_to_cache(q: Tensor, cache: KVCache, rules: dict[str, Any]) -> Tensor:
    """The output for the queries of the cache's last tokens, under these options of the attention primitive."""
    rules = {name: rule for name, rule in rules.items() if rule is not None}
    backend = requested(None)
    has_triton = q.is_cuda and not obstacle("triton", q.device, q.dtype, q.shape[3])
    sees_all = q.shape[2] == 1 and cache.is_counted and rules.keys() <= PLAIN_RULES
    if sees_all and backend == "auto" and not has_triton:
        # On a CPU, torch reads the keys as fast as lcx's kernel does, and takes less time to start.
        return _attend_to_all(q, cache, rules.get("scale"), "sdpa" if q.is_cpu else backend)
    can_split = (q.is_cpu or has_triton) if backend == "auto" else backend in ("cpu", "triton")
    if can_split and q.shape[2] <= MOST_QUERIES_TO_SPLIT and rules.keys() <= DECODE_RULES:
        return _attend_in_splits(q, cache, rules)
    return attention_output(q, cache.k, cache.v, **rules)


def _attend_to_all(q: Tensor, cache: KVCache, scale: float | None, backend: str) -> Tensor:
    """The heads that share a key head pass for its queries, so that each key is read once."""
    grouped = q.reshape(q.shape[0], cache.k.shape[1], -1, q.shape[3])
    return attention_output(grouped, cache.k, cache.v, causal=False, scale=scale, backend=backend).reshape(q.shape)


def _attend_in_splits(q: Tensor, cache: KVCache, rules: dict[str, Any]) -> Tensor:
    pool = cache.pool
    assert pool is not None
    keys, values = pool.kv.flatten(1, 3)
    rules = rules | {"k_positions": pool.positions.flatten()}
    return decode(q, keys, values, starts=pool.starts, lengths=pool.lengths[pool.free], **rules)[0]
