"""Attention for a few new tokens over a cache in which every head has its own keys."""

from typing import Any

import torch
from torch import Tensor

from lcx.kernels.attention import add_sinks
from lcx.kernels.attention.rules import SCHEMA, Rules, per_token, require_heads
from lcx.kernels.backend import implementation, pick
from lcx.kernels.decode import reference
from lcx.kernels.decode.selection import Selection
from lcx.kernels.inputs import accumulator, one_dtype, require, require_count, without_autocast

__all__ = ["decode"]


def decode(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    causal: bool,
    starts: Tensor | None = None,
    lengths: Tensor | None = None,
    slots: Tensor | None = None,
    scale: float | None = None,
    q_positions: Tensor | None = None,
    k_positions: Tensor | None = None,
    window: int | None = None,
    sinks: int = 0,
    alibi: Tensor | None = None,
    tau: float | None = None,
    softcap: float | None = None,
    sink_logits: Tensor | None = None,
    splits: int | None = None,
    backend: str | None = None,
) -> tuple[Tensor, Tensor]:
    """`attention` of q, [batch, heads, queries, d], over chosen rows of the pools k and v, [slots, d]. No gradient.

    Args:
        starts, lengths: [batch, key heads]. Each head reads its own run of slots.
        slots: [batch, key heads, n], in place of those. Each head reads the slots listed, and -1 stands for none.
        q_positions, k_positions: [batch, queries] and [slots]. By default a head's keys count from 0 in the order in
            which it reads them, and the last query stands at the last of them.
        splits: Into how many parts each head's keys are cut, to be worked on at once. By default, enough to fill the
            device.

    The other arguments and the results are those of `attention`. On a CPU, a slot outside the pool is refused. On a
    GPU, where looking would stall the stream, it is skipped.
    """
    require("q", q, "floating-point", ["batch", "heads", "queries", "d"], None)
    require("k", k, "floating-point", ["slots", q.shape[3]], q.device)
    require("v", v, "floating-point", k.shape, q.device)
    if torch.is_grad_enabled() and any(getattr(each, "requires_grad", False) for each in (q, k, v, sink_logits)):
        raise ValueError("decode has no backward pass. Call it under torch.no_grad(), or use attention.")
    q, k, v = one_dtype("q, k and v", q, k, v)
    selection = Selection(starts, lengths, slots)
    selection.check(q)
    require_heads(q, selection.key_heads)
    if k_positions is not None:
        require("k_positions", k_positions, "integer", [len(k)], q.device)
    if splits is not None:
        require_count("splits", splits, 1)
    q_positions = per_token("q_positions", q_positions, "integer", q, q.shape[2])
    rules = Rules(
        causal,
        scale,
        q_positions=q_positions,
        k_positions=k_positions,
        window=window,
        sinks=sinks,
        alibi=alibi,
        tau=tau,
        softcap=softcap,
        sink_logits=sink_logits,
    )
    rules.check_common(q)

    backend = pick("decode", backend, q, q.shape[3], rules.in_use() + (() if slots is None else ("slots",)))
    with without_autocast(q):
        if backend == "reference" or not q.numel() or not k.numel():
            return reference.decode(q, k, v, selection, rules)
        out, lse = _operator(q, k, v, *selection, splits, backend, *rules.for_operator())
        return add_sinks(out, lse, sink_logits)


def _results(q: Tensor, *_: Any) -> tuple[Tensor, Tensor]:
    return q.new_empty(q.shape), q.new_empty(q.shape[:3], dtype=accumulator(q))


@torch.library.custom_op(
    "lcx::decode",
    mutates_args=(),
    schema="(Tensor q, Tensor k, Tensor v, Tensor? starts, Tensor? lengths, Tensor? slots, SymInt? splits, "
    f"str backend, {SCHEMA}) -> (Tensor, Tensor)",
)
def _operator(
    q: Tensor, k: Tensor, v: Tensor, starts: Tensor | None, lengths: Tensor | None, slots: Tensor | None,
    splits: int | None, backend: str, *rules: Any,
) -> tuple[Tensor, Tensor]:  # fmt: skip
    selection = Selection(starts, lengths, slots)
    selection.check_within(k)
    return implementation(__name__, backend).decode(q, k, v, selection, Rules(*rules), splits)


_operator.register_fake(_results)
