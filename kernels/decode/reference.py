"""Decoding as its definition reads: gather each head's keys, and attend to them."""

import itertools

import torch
from torch import Tensor

from lcx.kernels.attention import reference
from lcx.kernels.attention.rules import Rules
from lcx.kernels.decode.selection import Selection
from lcx.kernels.inputs import accumulator


def decode(q: Tensor, k: Tensor, v: Tensor, selection: Selection, rules: Rules) -> tuple[Tensor, Tensor]:
    selection.check_within(k)
    out, lse = q.new_empty(q.shape), q.new_empty(q.shape[:3], dtype=accumulator(q))
    group = q.shape[1] // selection.key_heads
    for b, head in itertools.product(range(len(q)), range(selection.key_heads)):
        heads = slice(head * group, (head + 1) * group)
        slots = selection.listed(b, head)
        places = ((slots >= 0) & (slots < len(k))).nonzero()[:, 0]
        if rules.q_positions is None or rules.k_positions is None:
            q_positions, k_positions = torch.arange(len(slots) - q.shape[2], len(slots), device=q.device), places
        else:
            q_positions, k_positions = rules.q_positions.expand(len(q), -1)[b], rules.k_positions[slots[places]]
        own = rules._replace(
            q_positions=q_positions[None],
            k_positions=k_positions[None],
            alibi=None if rules.alibi is None else rules.alibi[heads],
            sink_logits=None if rules.sink_logits is None else rules.sink_logits[heads],
        )
        keys, values = k[slots[places]][None, None], v[slots[places]][None, None]
        out[None, b, heads], lse[None, b, heads] = reference.attention(q[None, b, heads], keys, values, own)
    return out, lse
