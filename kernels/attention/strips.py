"""The rules of attention in plain PyTorch, for a strip of the map: some queries, and the keys that they may see.

A strip's logits are [batch, key heads, group, queries, keys], where a group is the query heads of one key head.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from lcx.kernels.attention.rules import Rules


class Strip(NamedTuple):
    """Which queries and keys a strip has, and their positions, shaped to broadcast against its logits."""

    queries: slice
    keys: slice
    q_positions: Tensor
    k_positions: Tensor


def strip_of(q: Tensor, k: Tensor, rules: Rules, first: int, stop: int) -> Strip:
    """The strip of the queries from `first` to `stop`. It leaves out keys only where that needs no look at a tensor."""
    queries = slice(first, stop)
    keys = k.shape[2]
    if rules.q_positions is not None and rules.k_positions is not None:
        q_positions = rules.q_positions[:, None, None, queries, None].long()
        return Strip(queries, slice(0, keys), q_positions, rules.k_positions[:, None, None, None].long())
    offset = keys - q.shape[2]
    low = 0
    high = keys
    if rules.causal:
        high = stop + offset
    if rules.window is not None and not rules.sinks:
        low = first + offset - rules.window + 1
        high = min(high, stop + offset + rules.window - 1)
    low = max(low, 0)
    high = max(high, low + 1)  # a key that is hidden anyway saves a case for none
    q_positions = torch.arange(first + offset, stop + offset, device=q.device)[:, None]
    return Strip(queries, slice(low, high), q_positions, torch.arange(low, high, device=q.device))


def whole_map(q: Tensor, k: Tensor, rules: Rules) -> Strip:
    """The strip of every query and key. Its slices name no length, which torch.compile would take as fixed."""
    everything = slice(0, None)
    if rules.q_positions is not None and rules.k_positions is not None:
        q_positions = rules.q_positions[:, None, None, :, None].long()
        return Strip(everything, everything, q_positions, rules.k_positions[:, None, None, None].long())
    keys = k.shape[2]
    q_positions = torch.arange(keys - q.shape[2], keys, device=q.device)[:, None]
    return Strip(everything, everything, q_positions, torch.arange(keys, device=q.device))


def hidden(strip: Strip, rules: Rules, key_heads: int) -> Tensor | None:
    """True where a query does not see a key, or None if it sees all. It broadcasts against the strip's logits."""
    masks = hidden_by_distance(strip.q_positions, strip.k_positions, rules)
    if rules.key_mask is not None:
        masks.append(~rules.key_mask[:, None, None, None, strip.keys])
    if rules.q_segments is not None and rules.k_segments is not None:
        k_segments = rules.k_segments[:, None, None, None, strip.keys]
        masks.append((rules.q_segments[:, None, None, strip.queries, None] != k_segments) & (k_segments >= 0))
    if rules.block_mask is not None:
        device = rules.block_mask.device
        rows = (strip.queries.start + torch.arange(strip.q_positions.shape[-2], device=device)) // rules.block_size
        columns = (strip.keys.start + torch.arange(strip.k_positions.shape[-1], device=device)) // rules.block_size
        kept = rules.block_mask.index_select(2, rows).index_select(3, columns)
        masks.append(~kept.unflatten(1, (key_heads if kept.shape[1] > 1 else 1, -1)))
    return any_of(masks) if masks else None


def hidden_by_distance(q_positions: Tensor, k_positions: Tensor, rules: Rules) -> list[Tensor]:
    """A mask for causality and one for the window, where they are in use."""
    masks = [k_positions > q_positions] if rules.causal else []
    if rules.window is not None:
        far = (q_positions - k_positions).abs() >= rules.window
        masks.append(far & (k_positions >= rules.sinks) if rules.sinks else far)
    return masks


def any_of(masks: list[Tensor]) -> Tensor:
    union = masks[0]
    for mask in masks[1:]:
        union = union | mask
    return union


def transform_logits(logits: Tensor, q_positions: Tensor, k_positions: Tensor, rules: Rules) -> Tensor | None:
    """Apply `softcap`, `tau` and `alibi` in place. Returns each new logit's derivative by the old, or None for 1."""
    gain = None
    if rules.softcap is not None:
        gain = logits.div_(rules.softcap).tanh_().square().neg_().add_(1)
        logits.mul_(rules.softcap)
    if rules.tau is None and rules.alibi is None:
        return gain
    distance = (q_positions - k_positions).abs().to(logits.dtype)
    if rules.tau is not None:
        shift = 2 * torch.log1p(distance / rules.tau)
        factor = (1 + shift).sqrt()
        logits.mul_(factor).sub_(shift)
        gain = factor if gain is None else gain.mul_(factor)
    if rules.alibi is not None:
        logits.addcmul_(rules.alibi.to(logits.dtype).view(logits.shape[1], -1, 1, 1), distance, value=-1)
    return gain
