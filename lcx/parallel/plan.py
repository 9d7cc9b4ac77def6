"""What one attention layer would cost a rank under each way of splitting a sequence."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from lcx.parallel.base import SequenceParallelism
from lcx.parallel.startrail import Route, StarTrail, team_sizes
from lcx.parallel.ulysses import Ulysses

BACKWARD_OPERATIONS = 2.5
"""Relative to the forward pass: five matrix products against two."""


@dataclass(frozen=True, kw_only=True)
class Workload:
    batch: int
    length: int
    heads: int
    key_heads: int
    head_size: int
    item_bytes: int
    causal: bool = True

    @property
    def operations(self) -> float:
        """The floating-point operations of the forward pass."""
        return 4 * self.batch * self.heads * self.head_size * self.length**2 / (1 + self.causal)

    def head_bytes(self, ranks: int, *, zigzag: bool) -> int:
        """The bytes of one head, on one rank's tokens with their padding."""
        pieces = 1 + (zigzag and self.causal)
        return self.batch * math.ceil(self.length / (ranks * pieces)) * pieces * self.head_size * self.item_bytes


class Transfer(NamedTuple):
    """Messages of so many bytes each. `peers` lists, for each rank, the ranks to which it sends them."""

    bytes: int
    peers: list[list[int]]
    times: int = 1

    @property
    def hops(self) -> int:
        return self.times * max(map(len, self.peers))


@dataclass(frozen=True, kw_only=True)
class Cluster:
    node_size: int
    inside: float
    between: float
    """Bytes a second that a rank can send, inside a node and between nodes."""
    latency: float
    operations: float
    """Floating-point operations a second, on one device."""

    def seconds(self, transfer: Transfer) -> float:
        """A rank sends its messages one after another, and the slowest rank sets the pace."""
        return transfer.times * max(
            sum(self.latency + transfer.bytes / self._rate(rank, peer) for peer in peers)
            for rank, peers in enumerate(transfer.peers)
        )

    def _rate(self, rank: int, peer: int) -> float:
        return self.inside if rank // self.node_size == peer // self.node_size else self.between


@dataclass(frozen=True)
class Pass:
    """The cost of a forward or a backward pass. Bytes and hops are exact for the busiest rank. Time is modelled."""

    operations: float
    """Of one rank."""
    waited_for: list[Transfer]
    overlapped: list[Transfer]
    blocks: int = 1
    """A rank attends to so many blocks in turn, and the `overlapped` transfers run during all but one of them."""

    @property
    def bytes(self) -> int:
        return sum(each.bytes * each.hops for each in self.waited_for + self.overlapped)

    @property
    def hops(self) -> int:
        return sum(each.hops for each in self.waited_for + self.overlapped)

    def seconds(self, cluster: Cluster) -> float:
        block = self.operations / cluster.operations / self.blocks
        overlap = max(block * (self.blocks - 1), sum(map(cluster.seconds, self.overlapped)))
        return sum(map(cluster.seconds, self.waited_for)) + overlap + block


@dataclass(frozen=True)
class Estimate:
    parallelism: SequenceParallelism
    forward: Pass
    backward: Pass
    memory: int
    """The modelled bytes of the queries, keys, values and outputs that a rank holds at once in the forward pass."""


def estimates(ranks: int, work: Workload) -> dict[str, Estimate]:
    """The estimate for each strategy that can run on so many ranks, by its name."""
    found = {
        f"startrail, teams of {team}" if team > 1 else "ring": _startrail(ranks, team, work)
        for team in team_sizes(ranks)
    }
    return found if work.heads % ranks else found | {"ulysses": _ulysses(ranks, work)}


def _startrail(ranks: int, team: int, work: Workload) -> Estimate:
    routes = [Route(rank, ranks, team) for rank in range(ranks)]
    blocks = ranks // team**2
    head = work.head_bytes(ranks, zigzag=True)
    q = work.heads * head
    kv = 2 * work.key_heads * head
    q_accumulated = q // work.item_bytes * max(4, work.item_bytes)  # sums are kept in float32 at least
    statistic = q_accumulated // work.head_size  # one number a query, such as its log-sum-exp
    teammates = _others_in_group(ranks, team)

    def in_team(*sizes: int) -> list[Transfer]:
        return [Transfer(size, teammates) for size in sizes]

    def shift(size: int, targets: list[int], times: int = 1) -> Transfer:
        """Each rank sends its whole team's tensors, of `size` bytes a member."""
        peers = [[] if target == rank else [target] for rank, target in enumerate(targets)]
        return Transfer(team * size, peers, times)

    around = [route.next for route in routes]
    place = shift(kv, [route.target for route in routes])
    send_home = shift(kv, [route.source for route in routes])
    operations = work.operations / ranks
    forward = Pass(operations, [place, *in_team(kv, q, team * statistic, q)], [shift(kv, around, blocks - 1)], blocks)
    backward = Pass(
        BACKWARD_OPERATIONS * operations,
        [place, *in_team(kv, 2 * q, statistic, kv, q), shift(q_accumulated, around), send_home],
        [shift(2 * q + 2 * statistic, around, blocks - 1), shift(q_accumulated, around, blocks - 1)],
        blocks,
    )
    memory = q + kv + team * (2 * q + min(2, blocks) * kv) - (q + kv) * (team == 1)
    return Estimate(StarTrail(ranks=ranks, team_size=team), forward, backward, memory)


def _ulysses(ranks: int, work: Workload) -> Estimate:
    head = work.head_bytes(ranks, zigzag=False)
    q = work.heads * head
    kv = 2 * math.lcm(ranks, work.key_heads) * head
    everyone = _others_in_group(ranks, ranks)
    trades = [Transfer(size // ranks, everyone) for size in (q, kv, q)]
    operations = work.operations / ranks
    forward = Pass(operations, trades, [])
    backward = Pass(BACKWARD_OPERATIONS * operations, trades, [])
    return Estimate(Ulysses(ranks=ranks), forward, backward, 2 * (2 * q + kv))


def _others_in_group(ranks: int, size: int) -> list[list[int]]:
    """For each rank, the others among its `size` adjacent ranks."""
    firsts = [rank // size * size for rank in range(ranks)]
    return [[*range(first, rank), *range(rank + 1, first + size)] for rank, first in enumerate(firsts)]
