"""Decoding in plain PyTorch: gather a chunk of every head's keys at once, attend to it, and merge the chunks."""

import torch
from torch import Tensor

from lcx.kernels.attention import chunked, merge
from lcx.kernels.attention.rules import Rules
from lcx.kernels.attention.strips import any_of, hidden_by_distance, transform_logits
from lcx.kernels.decode.selection import Selection
from lcx.kernels.inputs import accumulator

FEWEST_KEYS = 64  # in a chunk


def decode(
    q: Tensor, k: Tensor, v: Tensor, selection: Selection, rules: Rules, splits: int | None
) -> tuple[Tensor, Tensor]:
    """The chunks' size follows from memory, so `splits` is not used. Runs of slots cost one wait, for the longest."""
    batch, heads, queries, d = q.shape
    dtype = accumulator(q)
    grouped = q.to(dtype).unflatten(1, (selection.key_heads, -1)) * rules.scale_for(q)
    longest = int(selection.lengths.max()) if selection.slots is None else selection.slots.shape[2]
    step = max(chunked.CELLS // (batch * max(heads * queries, selection.key_heads * d)), FEWEST_KEYS)
    if rules.q_positions is not None:
        q_positions = rules.q_positions[:, None, None, :, None].long()
    else:
        counts = selection.lengths[:, :, None, None, None] if selection.slots is None else longest
        q_positions = counts + torch.arange(-queries, 0, device=q.device)[:, None]

    result = None
    for first in range(0, longest, step):
        places = torch.arange(first, min(first + step, longest), device=q.device)
        slots, unread = _slots_at(selection, places, len(k))
        k_positions = places if rules.k_positions is None else rules.k_positions[slots][:, :, None, None].long()
        logits = chunked.product(grouped, k[slots].to(dtype).mT)
        transform_logits(logits, q_positions, k_positions, rules)
        masks = [unread[:, :, None, None], *hidden_by_distance(q_positions, k_positions, rules)]
        values = v[slots].to(dtype).masked_fill_(unread[..., None], 0)  # a weight of 0 would let a NaN through
        part = chunked.weighted_values(logits.masked_fill_(any_of(masks), -torch.inf), values)
        result = part if result is None else merge([result, part])
    if result is None:
        return q.new_zeros(q.shape), q.new_full(q.shape[:3], -torch.inf, dtype=dtype)
    return result[0].flatten(1, 2).to(q.dtype).contiguous(), result[1].flatten(1, 2).contiguous()


def _slots_at(selection: Selection, places: Tensor, pool: int) -> tuple[Tensor, Tensor]:
    """The slots at these places of each head's list, [batch, key heads, places], and where it reads none."""
    if selection.slots is None:
        slots = (selection.starts[..., None] + places).masked_fill(places >= selection.lengths[..., None], -1)
    else:
        slots = selection.slots.index_select(2, places)
    inside = slots.clamp(0, pool - 1)
    return inside, inside != slots
