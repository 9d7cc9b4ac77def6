"""Attention through torch's `scaled_dot_product_attention` (SDPA), which gives no log-sum-exp.

Options other than plain causality reach it as a mask. So do `sink_logits`, as the column of one more key. It cannot
apply `tau` or `softcap`.
"""

from contextlib import nullcontext
from operator import index
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.bias import CausalBias, causal_lower_right

from lcx.kernels.attention.rules import Rules
from lcx.kernels.attention.strips import hidden, whole_map
from lcx.kernels.backend import Workload

KERNELS = {
    "sdpa_flash": SDPBackend.FLASH_ATTENTION,
    "sdpa_efficient": SDPBackend.EFFICIENT_ATTENTION,
    "sdpa_cudnn": SDPBackend.CUDNN_ATTENTION,
}


def workload(q: Tensor, k: Tensor, v: Tensor, rules: Rules) -> Workload | None:
    """The sizes of this call, or None if SDPA cannot do it."""
    if rules.tau is not None or rules.softcap is not None:
        return None
    batch, heads, queries, _ = q.shape
    keys = k.shape[2]
    gradients = _needs_gradients(q, k, v, rules.sink_logits)
    return Workload(batch, heads, k.shape[1], queries, keys, rules.window or 0, gradients, _mask_cells(q, k, rules))


def attention(q: Tensor, k: Tensor, v: Tensor, rules: Rules, backend: str, *, insist: bool) -> Tensor:
    """The output, from torch's kernel that `backend` names, or from the one that torch picks if it is `sdpa`.

    If the named kernel turns these tensors down, that is an error with `insist`. Without it, torch picks another.
    """
    rules = _simplified(q, rules)
    mask: Tensor | None = None
    blind = None
    if not _is_plain(q, k, rules):
        mask, blind = _mask(q, k, rules)
    elif rules.causal and q.shape[2] != k.shape[2]:
        mask = _last_query_at_last_key(q, k)
    if rules.sink_logits is not None:
        k, v = (F.pad(x, (0, 0, 0, 1)) for x in (k, v))
    q, k, v = (x if _is_aligned(x) else x.clone(memory_format=torch.contiguous_format) for x in (q, k, v))
    group = index(q.shape[1] // k.shape[1])  # this makes torch.compile treat it as fixed
    if group > 1 and backend == "sdpa_efficient":  # it alone cannot share keys among heads
        k, v = (x[:, :, None].expand(-1, -1, group, -1, -1).flatten(1, 2) for x in (k, v))
        group = 1
    is_lax = not torch.compiler.is_compiling() and _needs_gradients(q, k, v) and only_warns_of_nondeterminism()
    if is_lax:
        q, k, v = _SetWarnOnly.apply(True, q, k, v)
    with _preferring(backend, insist):
        out = F.scaled_dot_product_attention(
            q, k, v, mask, is_causal=rules.causal and mask is None, scale=rules.scale_for(q),
            enable_gqa=group > 1,
        )  # fmt: skip
    if is_lax:
        (out,) = _SetWarnOnly.apply(False, out)
    return out if blind is None else out.masked_fill(blind, 0)


def only_warns_of_nondeterminism() -> bool:
    """Whether torch is asked for determinism with `warn_only`. SDPA's backward pass then warns, and stays as it is."""
    return torch.are_deterministic_algorithms_enabled() and torch.is_deterministic_algorithms_warn_only_enabled()


class _SetWarnOnly(torch.autograd.Function):
    """The identity, whose backward pass sets `warn_only`. One on each side makes SDPA's backward pass deterministic."""

    @staticmethod
    def forward(ctx: Any, warn_only: bool, *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.warn_only = warn_only
        return tuple(tensor.detach() for tensor in tensors)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        if torch.are_deterministic_algorithms_enabled():
            torch.set_deterministic_debug_mode("warn" if ctx.warn_only else "error")
        return None, *gradients


def _preferring(backend: str, insist: bool) -> Any:
    if backend == "sdpa":
        return nullcontext()
    kernels = [KERNELS[backend]]
    if not insist:
        kernels += [other for other in (SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH) if other != KERNELS[backend]]
    return sdpa_kernel(kernels, set_priority=True)


def _is_aligned(x: Tensor) -> bool:
    """Whether each row is dense and starts at a multiple of 16 bytes, as SDPA's kernels need."""
    offset = 0 if torch.compiler.is_compiling() else x.storage_offset()
    return x.stride(3) == 1 and not any(step * x.element_size() % 16 for step in (offset, *x.stride()[:3]))


def _needs_gradients(*tensors: Tensor | None) -> bool:
    return torch.is_grad_enabled() and any(x is not None and x.requires_grad for x in tensors)


def _simplified(q: Tensor, rules: Rules) -> Rules:
    """The same rules, without those that hide nothing."""
    if rules.q_positions is None and q.shape[2] == 1:  # the query stands at the last key
        return rules._replace(causal=False)
    if not rules.causal and rules.window is None and rules.alibi is None:
        return rules._replace(q_positions=None, k_positions=None)
    return rules


def _is_plain(q: Tensor, k: Tensor, rules: Rules) -> bool:
    """Whether SDPA needs no mask in memory."""
    if any(option not in ("causal", "fine_blocks") for option in rules.in_use()):
        return False
    if not rules.causal or q.shape[2] == k.shape[2]:
        return True
    return not torch.compiler.is_compiling() and q.shape[2] < k.shape[2]  # a compiler cannot make a CausalBias


def _last_query_at_last_key(q: Tensor, k: Tensor) -> CausalBias:
    """Causality for the next chunk of a sequence. SDPA's `is_causal` would put the first query at the first key."""
    bias = causal_lower_right(0, 0)  # given the lengths, it would allocate a tensor of their product on the host
    bias.seq_len_q = q.shape[2]
    bias.seq_len_kv = k.shape[2]
    return bias


def _mask_cells(q: Tensor, k: Tensor, rules: Rules) -> int:
    """How large the mask would be, if it grows with queries times keys. Otherwise 0."""
    rules = _simplified(q, rules)
    if _is_plain(q, k, rules._replace(key_mask=None) if not rules.causal else rules):
        return 0
    marks = rules.key_mask, rules.q_positions, rules.k_positions, rules.q_segments, rules.k_segments, rules.block_mask
    batch = q.shape[0] if any(mark is not None and mark.shape[0] > 1 for mark in marks) else 1
    heads = 1 if all(rule is None for rule in (rules.alibi, rules.block_mask, rules.sink_logits)) else q.shape[1]
    return batch * heads * q.shape[2] * k.shape[2]


def _mask(q: Tensor, k: Tensor, rules: Rules) -> tuple[Tensor, Tensor | None]:
    """What to add to the logits, and which queries see no key. Those are let see all, or they would give NaN."""
    strip = whole_map(q, k, rules)
    mask = q.new_zeros(1, 1, 1, 1)
    if rules.alibi is not None:
        distance = _by_head((strip.q_positions - strip.k_positions).abs())
        mask = -rules.alibi[:, None, None].to(torch.promote_types(q.dtype, torch.float32)) * distance
    blind = None
    if (unseen := hidden(strip, rules, 1)) is not None:
        unseen = _by_head(unseen)
        if rules.sink_logits is None:
            blind = unseen.all(3, keepdim=True)
            unseen = unseen & ~blind
        mask = mask.masked_fill(unseen, -torch.inf)
    if rules.sink_logits is not None:
        mask = mask.expand(-1, q.shape[1], -1, k.shape[2])
        mask = torch.cat([mask, rules.sink_logits[:, None, None].expand(*mask.shape[:3], 1)], 3)
    if rules.alibi is not None:  # the largest becomes 0, so that rounding to 16 bits spares the keys that matter
        mask = mask - mask.amax(3, keepdim=True)
    return mask.to(q.dtype), blind


def _by_head(table: Tensor) -> Tensor:
    """A table that broadcasts against a strip's logits, as [batch or 1, heads or 1, queries or 1, keys]."""
    return table[None, None] if table.ndim == 2 else table.flatten(1, 2)
