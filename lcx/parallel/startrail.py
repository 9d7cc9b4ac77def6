"""StarTrail, and Ring Attention as its case of teams of one."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from lcx.core.errors import UserError
from lcx.core.options import Count
from lcx.kernels.attention import attention, attention_gradients, merge
from lcx.parallel.base import Links, SequenceParallelism
from lcx.parallel.layout import Layout, SpreadAttention
from lcx.parallel.links import Arrival, Link

TOKENS = -2  # the axis, in q, k, v and a stack of them


@dataclass(frozen=True, kw_only=True)
class StarTrail(SequenceParallelism):
    """Liu et al., "StarTrail: Concentric Ring Sequence Parallelism", NeurIPS 2025, arXiv 2407.00611.

    A team of C ranks pools its tokens, and each member attends all of the team's queries to 1/C of the keys, which
    reach it around a ring of ranks / C^2. With C = 1 this is Ring Attention (Liu et al., 2023, arXiv 2310.01889).

    Unlike the paper, we gather after all three projections, not after each. The backward pass gathers and places
    again, so that a layer keeps only its own tokens until then. The log-sum-exp starts from the first block, not at 0.
    """

    team_size: Count = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.sequence_ranks % self.team_size**2:
            raise UserError(
                f"parallel.team_size={self.team_size} needs a multiple of {self.team_size**2} ranks on a sequence, and "
                f"there are {self.sequence_ranks}. Set trainer.devices to one, or choose the size among "
                f"{team_sizes(self.sequence_ranks)}."
            )

    def attention(self, links: Links) -> SpreadAttention:
        return partial(_attend, Trail(links(self.sequence_ranks), links(self.team_size)))


def team_sizes(ranks: int) -> list[int]:
    return [size for size in range(1, math.isqrt(ranks) + 1) if ranks % size**2 == 0]


class Route:
    """A rank's place. Teams are adjacent ranks, and the same member of `ring_size` adjacent teams makes a ring."""

    def __init__(self, rank: int, ranks: int, team_size: int) -> None:
        self.team_size = team_size
        self.ring_size = ranks // team_size**2
        team, self.member = divmod(rank, team_size)
        self.group, self.slot = divmod(team, self.ring_size)
        self.next, self.previous = (self._team_in_ring(step) * team_size + self.member for step in (-1, 1))
        self.target = (self.member * self.ring_size + team // team_size) * team_size + team % team_size
        """The rank that first holds this team's keys, for the group that has this rank's number in the team."""
        self.source = (self.slot * team_size + self.member) * team_size + self.group

    def queries(self, hops: int) -> slice:
        """The ranks whose queries this one holds after they have made so many hops around the ring."""
        return self._ranks_of(self._team_in_ring(hops))

    def keys(self, hops: int) -> slice:
        return self._ranks_of((self.slot - hops) % self.ring_size * self.team_size + self.member)

    def _team_in_ring(self, back: int) -> int:
        return self.group * self.ring_size + (self.slot - back) % self.ring_size

    def _ranks_of(self, team: int) -> slice:
        return slice(team * self.team_size, (team + 1) * self.team_size)


class Trail:
    """One rank's passes. Each hop is posted before the block that it overlaps with."""

    def __init__(self, everyone: Link, team: Link) -> None:
        self.everyone = everyone
        self.team = team
        self.route = Route(everyone.rank, everyone.size, team.size)
        self.hop = partial(everyone.shift, to=self.route.next, source=self.route.previous)

    def forward(
        self, q: Tensor, k: Tensor, v: Tensor, sink_logits: Tensor | None, layout: Layout, rules: dict[str, Any]
    ) -> tuple[Tensor, Tensor]:
        """Keys and values go around the ring. Returns this rank's output, and its whole team's log-sum-exp."""
        route = self.route
        merged: list[tuple[Tensor, Tensor]] = []
        arrive = self._place(k, v)
        q = self.team.gather(q, TOKENS)
        for hops in range(route.ring_size):
            (kv,) = arrive()
            if hops + 1 < route.ring_size:
                arrive = self.hop([kv])
            out, lse = attention(q, kv[0], kv[1], **rules | layout.rules(route.queries(0), route.keys(hops)))
            merged = [merge([*merged, (out.to(lse.dtype), lse)])]
        ((out, lse),) = merged
        whole = self.team.gather(lse[None], 0).logsumexp(0)
        if sink_logits is not None:
            whole = torch.logaddexp(whole, sink_logits.to(whole.dtype)[:, None])
        share = (lse - whole).exp().masked_fill(whole.isneginf(), 0)
        return self.team.scatter_sum((out * share[..., None]).to(q.dtype), TOKENS), whole

    def backward(
        self, q: Tensor, k: Tensor, v: Tensor, out: Tensor, lse: Tensor, dout: Tensor, layout: Layout,
        rules: dict[str, Any],
    ) -> tuple[Tensor, Tensor, Tensor]:  # fmt: skip
        """Keys stay where they were first placed. Queries go around, and their gradient follows a hop behind."""
        route = self.route
        placed = self._place(k, v)
        delta = (dout.to(lse.dtype) * out).sum(-1)
        visitors = [self.team.gather(torch.stack([q, dout]), TOKENS), torch.stack([lse, self.team.gather(delta, -1)])]
        (kv,) = placed()
        dq_so_far = None
        dkv = torch.zeros_like(kv, dtype=lse.dtype)
        for hops in range(route.ring_size):
            arrive = self.hop(visitors) if hops + 1 < route.ring_size else list
            (q, dout), (lse, delta) = visitors
            options = rules | layout.rules(route.queries(hops), route.keys(0))
            dq, dk, dv = attention_gradients(q, kv[0], kv[1], lse, dout, delta, **options)
            dkv += torch.stack([dk, dv])
            visitors = arrive()
            dq_so_far = self.hop([dq.to(lse.dtype) + (dq_so_far()[0] if dq_so_far else 0)])
        assert dq_so_far is not None
        (dq,) = dq_so_far()
        (dkv,) = self.everyone.shift([dkv.to(kv.dtype)], route.source, route.target)()
        dk, dv = self.team.scatter_sum(dkv, TOKENS)
        return self.team.scatter_sum(dq.to(q.dtype), TOKENS), dk, dv

    def _place(self, k: Tensor, v: Tensor) -> Arrival:
        pooled = self.team.gather(torch.stack([k, v]), TOKENS)
        return self.everyone.shift([pooled], self.route.target, self.route.source)


def _attend(
    trail: Trail, q: Tensor, k: Tensor, v: Tensor, layout: Layout, rules: dict[str, Any]
) -> tuple[Tensor, Tensor]:
    """Learned sinks are kept from the blocks, each of which would count them again."""
    return _Attention.apply(trail, q, k, v, rules.get("sink_logits"), layout, rules | {"sink_logits": None})


class _Attention(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, trail: Trail, q: Tensor, k: Tensor, v: Tensor, sink_logits: Tensor | None, layout: Layout,
        rules: dict[str, Any],
    ) -> tuple[Tensor, Tensor]:  # fmt: skip
        out, lse = trail.forward(q, k, v, sink_logits, layout, rules)
        own = lse.chunk(trail.team.size, -1)[trail.team.rank].clone()
        sink_weights = None if sink_logits is None else (sink_logits[:, None] - own).exp()
        ctx.save_for_backward(q, k, v, out, lse, sink_weights)
        ctx.trail = trail
        ctx.layout = layout
        ctx.rules = rules
        ctx.mark_non_differentiable(own)
        return out, own

    @staticmethod
    def backward(ctx: Any, dout: Tensor, _dlse: Tensor) -> tuple[Tensor | None, ...]:
        q, k, v, out, lse, sink_weights = ctx.saved_tensors
        dsinks = None
        if sink_weights is not None:  # from this rank's queries alone, like the gradient of any weight
            dsinks = -(sink_weights * (dout.to(lse.dtype) * out).sum(-1)).sum((0, 2))
        return None, *ctx.trail.backward(q, k, v, out, lse, dout, ctx.layout, ctx.rules), dsinks, None, None
