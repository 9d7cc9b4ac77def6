"""The attention primitive, on which every softmax mixer runs, and what can be computed from its log-sum-exp."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from lcx.kernels.attention import operators, reference, sdpa
from lcx.kernels.attention.rules import Rules, require_heads
from lcx.kernels.backend import SDPA, pick, requested
from lcx.kernels.inputs import accumulator, one_dtype, require, without_autocast

__all__ = ["add_sinks", "attention", "attention_gradients", "attention_output", "block_maxima", "key_weights", "merge"]


def attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    *,
    causal: bool,
    scale: float | None = None,
    key_mask: Tensor | None = None,
    q_positions: Tensor | None = None,
    k_positions: Tensor | None = None,
    q_segments: Tensor | None = None,
    k_segments: Tensor | None = None,
    window: int | None = None,
    sinks: int = 0,
    alibi: Tensor | None = None,
    tau: float | None = None,
    block_mask: Tensor | None = None,
    block_size: int = 64,
    softcap: float | None = None,
    sink_logits: Tensor | None = None,
    backend: str | None = None,
) -> tuple[Tensor, Tensor]:
    """Softmax attention. Returns the output and the logits' log-sum-exp, both differentiable.

    q and the output are [batch, heads, queries, d], and the log-sum-exp is [batch, heads, queries]. k and v are
    [batch, key heads, keys, d], and each key head serves a run of adjacent query heads. A query sees a key only if
    every option lets it. One that sees no key has output 0 and log-sum-exp -inf.

    Args:
        causal: Hide keys at later positions than the query's.
        scale: Of q.k. By default 1 / sqrt(d).
        key_mask: False at padding. Like positions and segments, it is [batch, tokens] or [tokens].
        q_positions, k_positions: By default the keys count from 0, and the last query stands at the last key.
        q_segments, k_segments: A query sees its own segment, and the shared prefix: the keys with negative ids.
        window: Hide keys that are this many positions away, or more.
        sinks: Keys at positions below this are spared by the window.
        alibi: A slope for each head. A logit falls by the slope times its distance (Press et al., arXiv 2108.12409).
        tau: Make logits scale-invariant (Anson et al., arXiv 2505.17083). At distance t, with f = ln(1 + t / tau),
            a logit s becomes sqrt(1 + 2f) s - 2f. The paper is causal only; here later keys count by distance too.
        block_mask: [batch or 1, heads or 1, query blocks, key blocks], False for blocks to hide.
        block_size: Tokens in a block. Hidden blocks cost no time where it is a multiple of 16.
        softcap: A scaled product s becomes softcap * tanh(s / softcap), before `tau` and `alibi`, as in Gemma 2.
        sink_logits: [heads], gpt-oss's learned sinks. Each is the finite logit of one more key, which every query sees
            and whose value is 0. It gets a gradient, and counts in the log-sum-exp. So of parts that `merge` is to
            join, only one may have it.
        backend: auto, cpu, triton, chunked or reference. By default the run's.
    """
    _check_heads(q, k)
    require("v", v, "floating-point", k.shape, q.device)
    q, k, v = one_dtype("q, k and v", q, k, v)
    rules = Rules(
        causal, scale, key_mask, q_positions, k_positions, q_segments, k_segments, window, sinks, alibi, tau,
        block_mask, block_size, softcap, sink_logits,
    )  # fmt: skip
    return _run("attention", q, k, v, rules, backend)


def attention_output(
    q: Tensor, k: Tensor, v: Tensor, *, causal: bool, backend: str | None = None, **options: Any
) -> Tensor:
    """The output of `attention`, with the same arguments. Prefer this where the log-sum-exp is not needed.

    It can also run on torch's `scaled_dot_product_attention`, which `auto` takes on a GPU where it is the faster.
    """
    _check_heads(q, k)
    require("v", v, "floating-point", k.shape, q.device)
    q, k, v = one_dtype("q, k and v", q, k, v)
    rules = Rules.of(causal, options).checked(q, k)
    is_empty = not q.numel() or not k.numel()
    chosen = pick("attention", backend, q, q.shape[3], rules.in_use(), sdpa.workload(q, k, v, rules))
    with without_autocast(q):
        if chosen == "reference" or is_empty:
            return reference.attention(q, k, v, rules)[0]
        if chosen in SDPA:
            return sdpa.attention(q, k, v, rules, chosen, insist=requested(backend) != "auto")
        return _launch("attention", q, k, v, rules, chosen)[0]


def merge(parts: Iterable[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
    """Join the same queries' (output, log-sum-exp) over disjoint sets of keys into those over all of them."""
    parts = list(parts)
    if not parts:
        raise ValueError("merge needs at least one (output, log-sum-exp).")
    first = parts[0][0]
    for out, lse in parts:
        require("Each output", out, "floating-point", first.shape, first.device)
        require("Each log-sum-exp", lse, "floating-point", first.shape[:-1], first.device)
    lses = torch.stack([lse.to(accumulator(lse)) for _, lse in parts])
    blind = lses.isneginf().all(0)
    lses = lses.masked_fill(blind, 0)  # -inf alone would give NaN gradients
    shares = lses.softmax(0).masked_fill(blind, 0)
    merged = shares[0, ..., None] * first
    for share, (out, _) in zip(shares[1:], parts[1:], strict=True):
        merged = merged + share[..., None] * out
    return merged.to(first.dtype), lses.logsumexp(0).masked_fill(blind, -torch.inf)


def add_sinks(out: Tensor, lse: Tensor, sink_logits: Tensor | None) -> tuple[Tensor, Tensor]:
    """Turn the results of an attention without `sink_logits` into those of one with them, gradients included.

    Args:
        out: [..., heads, queries, d].
        lse: [..., heads, queries].
        sink_logits: [heads], or None to change nothing.
    """
    if sink_logits is None:
        return out, lse
    total = torch.logaddexp(lse, sink_logits.to(lse.dtype)[:, None])
    return (out * (lse - total).exp()[..., None]).to(out.dtype), total


def attention_gradients(
    q: Tensor, k: Tensor, v: Tensor, lse: Tensor, dout: Tensor, delta: Tensor, *, causal: bool,
    backend: str | None = None, **options: Any,
) -> tuple[Tensor, Tensor, Tensor]:  # fmt: skip
    """What these keys add to the gradients of q, k and v, in an attention that covers other keys too.

    `lse` and `dout` are the whole attention's log-sum-exp and its output's gradient. `delta` is the sum over channels
    of that output times `dout`. The options are those of `attention`. `sink_logits` count only through `lse`.
    """
    q, k, lse = _detached(q, k, lse)
    for name, tensor, shape in (("v", v, k.shape), ("dout", dout, q.shape), ("delta", delta, lse.shape)):
        require(name, tensor, "floating-point", shape, q.device)
    v = v.detach().to(q.dtype)
    dout = dout.detach().to(q.dtype)
    delta = delta.detach().to(lse.dtype)
    rules = Rules.of(causal, options).checked(q, k)
    backend = pick("attention", backend, q, q.shape[3], rules.in_use())
    with without_autocast(q):
        if backend == "reference" or not q.numel() or not k.numel():
            return reference.attention_gradients(q, k, v, lse, dout, delta, rules)
        # The kernels take delta to be sum(out * dout) - dlse.
        out = torch.zeros_like(dout)
        return operators.attention_backward(q, k, v, out, lse, dout, -delta, backend, *rules.for_operator())


def key_weights(
    q: Tensor, k: Tensor, lse: Tensor, *, causal: bool, backend: str | None = None, **options: Any
) -> tuple[Tensor, Tensor]:
    """The largest probability that each key receives from a query, and the sum of them: [batch, heads, keys] each.

    A probability is exp(logit - lse), so `lse` may cover more keys than these. A query whose `lse` is -inf counts for
    nothing. The options are those of `attention`, and `sink_logits` count only through `lse`. No gradient flows. A NaN
    shows in the sums, but a maximum may pass over it.
    """
    return _run("key_weights", *_detached(q, k, lse), Rules.of(causal, options), backend)


def block_maxima(
    q: Tensor, k: Tensor, lse: Tensor, *, causal: bool, backend: str | None = None, **options: Any
) -> Tensor:
    """The largest probability in each block of the attention map: [batch, heads, query blocks, key blocks].

    With each row divided by its sum, this is what SeerAttention's gate learns (Gao et al., arXiv 2410.13276). The
    arguments are those of `key_weights`, with `block_size` among the options.
    """
    return _run("block_maxima", *_detached(q, k, lse), Rules.of(causal, options), backend)


def _run(operator: str, q: Tensor, k: Tensor, third: Tensor, rules: Rules, backend: str | None) -> Any:
    rules = rules.checked(q, k)
    backend = pick(operator, backend, q, q.shape[3], rules.in_use())
    with without_autocast(q):
        if backend == "reference" or not q.numel() or not k.numel():  # without tokens there is no kernel to launch
            return getattr(reference, operator)(q, k, third, rules)
        return _launch(operator, q, k, third, rules, backend)


def _launch(operator: str, q: Tensor, k: Tensor, third: Tensor, rules: Rules, backend: str) -> Any:
    results = getattr(operators, operator)(q, k, third, backend, *rules.for_operator())
    return add_sinks(results[0], results[1], rules.sink_logits) if operator == "attention" else results


def _detached(q: Tensor, k: Tensor, lse: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    _check_heads(q, k)
    require("lse", lse, "floating-point", q.shape[:3], q.device)
    q, k = one_dtype("q and k", q.detach(), k.detach())
    return q, k, lse.detach().to(accumulator(q))


def _check_heads(q: Tensor, k: Tensor) -> None:
    require("q", q, "floating-point", ["batch", "heads", "queries", "d"], None)
    require("k", k, "floating-point", [q.shape[0], "key heads", "keys", q.shape[3]], q.device)
    require_heads(q, k.shape[1])
