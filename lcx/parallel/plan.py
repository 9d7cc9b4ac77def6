"""What one attention layer's forward pass would cost a rank under each way of splitting a sequence."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from lcx.parallel.base import SequenceParallelism
from lcx.parallel.startrail import Route, StarTrail, team_sizes
from lcx.parallel.ulysses import Ulysses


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
        return 4 * self.batch * self.heads * self.head_size * self.length**2 / (1 + self.causal)

    def head_bytes(self, ranks: int, *, zigzag: bool) -> int:
        """The bytes of one head, on one rank's tokens with their padding."""
        pieces = 1 + (zigzag and self.causal)
        return self.batch * math.ceil(self.length / (ranks * pieces)) * pieces * self.head_size * self.item_bytes


class Transfer(NamedTuple):
    """So many hops of so many bytes each, between the two ranks of each pair."""

    bytes: int
    hops: int
    pairs: list[tuple[int, int]]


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
        """The slowest link sets the pace."""
        crosses = any(first // self.node_size != second // self.node_size for first, second in transfer.pairs)
        return transfer.hops * (self.latency + transfer.bytes / (self.between if crosses else self.inside))


@dataclass(frozen=True)
class Estimate:
    """A strategy's cost. Bytes and hops are exact for the busiest rank. Memory and time are modelled."""

    parallelism: SequenceParallelism
    waited_for: list[Transfer]
    overlapped: Transfer
    memory: int
    """The bytes of the queries, keys, values and outputs that a rank holds at once."""

    @property
    def bytes(self) -> int:
        return sum(each.bytes * each.hops for each in (*self.waited_for, self.overlapped))

    @property
    def hops(self) -> int:
        return sum(each.hops for each in (*self.waited_for, self.overlapped))

    def seconds(self, work: Workload, cluster: Cluster) -> float:
        """Each hop around a ring hides behind one block of attention, and the last block has no hop."""
        compute = work.operations / self.parallelism.ranks / cluster.operations
        last_block = compute / (self.overlapped.hops + 1)
        overlap = max(compute - last_block, cluster.seconds(self.overlapped))
        return sum(map(cluster.seconds, self.waited_for)) + overlap + last_block


def estimates(ranks: int, work: Workload) -> dict[str, Estimate]:
    """The estimate for each strategy that can run on so many ranks, by its name."""
    found = {
        f"startrail, teams of {team}" if team > 1 else "ring": _startrail(ranks, team, work)
        for team in team_sizes(ranks)
    }
    return found if work.heads % ranks else found | {"ulysses": _ulysses(ranks, work)}


def _startrail(ranks: int, team: int, work: Workload) -> Estimate:
    routes = [Route(rank, ranks, team) for rank in range(ranks)]
    ring_hops = ranks // team**2 - 1
    head = work.head_bytes(ranks, zigzag=True)
    q = work.heads * head
    kv = 2 * work.key_heads * head
    log_sum_exp = team * q // work.head_size // work.item_bytes * max(4, work.item_bytes)
    teams = [(first, first + team - 1) for first in range(0, ranks, team)]
    waited_for = [Transfer(size, team - 1, teams) for size in (kv, q, log_sum_exp, q)]
    placement = Transfer(team * kv, int(team > 1), [*enumerate(route.target for route in routes)])
    ring = Transfer(team * kv, ring_hops, [*enumerate(route.next for route in routes)])
    memory = q + kv + team * (2 * q + (2 if ring_hops else 1) * kv) - (q + kv) * (team == 1)
    return Estimate(StarTrail(ranks=ranks, team_size=team), [*waited_for, placement], ring, memory)


def _ulysses(ranks: int, work: Workload) -> Estimate:
    head = work.head_bytes(ranks, zigzag=False)
    q = work.heads * head
    kv = 2 * math.lcm(ranks, work.key_heads) * head
    trades = [Transfer(size // ranks, ranks - 1, [(0, ranks - 1)]) for size in (q, kv, q)]
    return Estimate(Ulysses(ranks=ranks), trades, Transfer(0, 0, []), 2 * (2 * q + kv))
