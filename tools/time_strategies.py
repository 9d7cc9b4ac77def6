"""Time one attention layer under Ring, StarTrail and Ulysses on slow links, beside the planner's prediction.

Each rank is a gloo process on the CPU, in a network namespace of its own. It needs Linux, root and iproute2.
"""

import argparse
import os
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy import stats
from torch import Tensor
from torch import distributed as dist

import namespaces
import pages
from lcx.core.mixer import Context
from lcx.kernels.attention import attention_output
from lcx.parallel.plan import BACKWARD_OPERATIONS, Cluster, Estimate, Workload, estimates
from lcx.parallel.ranks import Ranks

PAGE = Path(__file__).parents[1] / "docs/results.md"
TABLE = "strategies"
HEADER = (
    *("Ranks", "Strategy", "Forward, ms", "Predicted forward", "Backward, ms", "Predicted backward"),
    *("Speed-up over the ring", "Predicted speed-up"),
)
PROBE_BYTES = 2**18


@dataclass(frozen=True, kw_only=True)
class Case:
    ranks: int
    node_size: int = 1
    megabits: float = 5
    tokens_a_rank: int = 16

    @property
    def label(self) -> str:
        return f"{self.ranks}" + f", in nodes of {self.node_size}" * (self.node_size > 1)

    @property
    def work(self) -> Workload:
        length = self.ranks * self.tokens_a_rank
        return Workload(batch=1, length=length, heads=16, key_heads=16, head_size=32, item_bytes=4)


CASES = {"16": Case(ranks=16), "4": Case(ranks=4), "nodes": Case(ranks=16, node_size=4)}
"""StarTrail sends less than the ring on 16 ranks, so it must win there. On 4 it sends more, and must lose."""


@dataclass(frozen=True)
class Measurement:
    cluster: Cluster
    seconds: dict[str, np.ndarray]
    """For each strategy, [repeats, 2]: the forward and the backward pass."""


def measure(case: Case, repeats: int) -> Measurement:
    torch.set_num_threads(1)
    with (
        tempfile.TemporaryDirectory() as folder,
        namespaces.network(case.ranks, megabits=case.megabits, node_size=case.node_size) as hosts,
    ):
        _attend_alone(case.work)  # the ranks inherit the loaded kernels
        arguments = hosts, case, repeats, Path(folder)
        torch.multiprocessing.start_processes(_as_rank, arguments, case.ranks, daemon=True, start_method="fork")
        return torch.load(Path(folder, "measurement"), weights_only=False)


def _as_rank(rank: int, hosts: list[namespaces.Host], case: Case, repeats: int, folder: Path) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    hosts[rank].enter()
    os.setsid()  # Linux shares the cores among sessions, and each rank stands for a machine of its own
    # Otherwise gloo's network thread displaces the thread that holds its lock, and spins until that one runs again.
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    os.environ["GLOO_SOCKET_IFNAME"] = namespaces.INTERFACE
    dist.init_process_group("gloo", f"file://{folder}/store", timedelta(minutes=2), case.ranks, rank)
    cluster = _measure_cluster(case)
    strategies = {
        name: Ranks(estimate.parallelism, torch.device("cpu"))
        for name, estimate in estimates(case.ranks, case.work).items()
    }
    # The strategies take turns, so that a change in the machine's load falls on all. The first round warms up.
    rounds = [{name: _time_layer(ranks, case.work) for name, ranks in strategies.items()} for _ in range(repeats + 1)]
    if rank == 0:
        seconds = {name: np.array([each[name] for each in rounds[1:]]) for name in strategies}
        torch.save(Measurement(cluster, seconds), folder / "measurement")
    dist.barrier()


def _measure_cluster(case: Case) -> Cluster:
    """Measure the planner's inputs by themselves: plain messages between two ranks, and attention with no traffic."""

    def one_way(peer: int, size: int, trips: int) -> float:
        return min(_timed(partial(_round_trips, peer, size, trips))[0] for _ in range(3)) / (2 * trips)

    latency = one_way(case.ranks - 1, 1, trips=20)
    inside, between = (PROBE_BYTES / (one_way(peer, PROBE_BYTES, trips=1) - latency) for peer in (1, case.ranks - 1))
    share = replace(case.work, heads=case.work.heads // case.ranks)  # all ranks at once, since they share the cores
    computing = min(_timed(partial(_attend_alone, share))[0] for _ in range(3))
    operations = share.operations * (1 + BACKWARD_OPERATIONS) / computing
    return Cluster(node_size=case.node_size, inside=inside, between=between, latency=latency, operations=operations)


def _round_trips(peer: int, size: int, trips: int) -> None:
    message = torch.zeros(size, dtype=torch.uint8)
    for _ in range(trips):
        if dist.get_rank() == 0:
            dist.send(message, peer)
            dist.recv(message, peer)
        elif dist.get_rank() == peer:
            dist.recv(message, 0)
            dist.send(message, 0)


def _inputs(work: Workload, tokens: int) -> list[Tensor]:
    return [torch.randn(work.batch, work.heads, tokens, work.head_size, requires_grad=True) for _ in "qkv"]


def _attend_alone(work: Workload) -> None:
    positions = torch.arange(work.length)
    q, k, v = _inputs(work, work.length)
    attention_output(q, k, v, causal=True, q_positions=positions, k_positions=positions).sum().backward()


def _time_layer(ranks: Ranks, work: Workload) -> tuple[float, float]:
    attend = ranks.split_sequence(work.length, causal=True).context(Context()).attend
    inputs = _inputs(work, work.length // ranks.count)
    forward, (out, _) = _timed(partial(attend, *inputs, causal=True))
    backward, _ = _timed(partial(out.backward, torch.randn_like(out)))
    return forward, backward


def _timed(step: Callable[[], Any]) -> tuple[float, Any]:
    """The seconds from the first rank's start to the last rank's end, which all read from one clock, and the result."""
    dist.barrier()
    start = time.monotonic()
    result = step()
    times = torch.tensor([-start, time.monotonic()], dtype=torch.float64)
    dist.all_reduce(times, dist.ReduceOp.MAX)
    return float(times.sum()), result


def rows(case: Case, measured: Measurement) -> list[list[str]]:
    """Times are means with their standard deviations. A speed-up is of both passes, with its 95% interval."""

    def predicted(estimate: Estimate) -> np.ndarray:
        return np.array([each.seconds(measured.cluster) for each in (estimate.forward, estimate.backward)])

    planned = {name: predicted(estimate) for name, estimate in estimates(case.ranks, case.work).items()}
    found = []
    for name, seconds in measured.seconds.items():
        row = [case.label, name]
        for times, prediction in zip(seconds.T * 1e3, planned[name] * 1e3, strict=True):
            row += [f"{times.mean():,.0f} ± {times.std(ddof=1):,.0f}", f"{prediction:,.0f}"]
        ratios = measured.seconds["ring"].sum(1) / seconds.sum(1)
        predicted_ratio = planned["ring"].sum() / planned[name].sum()
        found.append(row + (["", ""] if name == "ring" else [_interval(ratios), f"{predicted_ratio:.2f}"]))
    return found


def _interval(ratios: np.ndarray) -> str:
    """The geometric mean, with Student's interval."""
    logs = np.log(ratios)
    low, high = np.exp(stats.t.interval(0.95, len(logs) - 1, logs.mean(), stats.sem(logs)))
    return f"{np.exp(logs.mean()):.2f} ({low:.2f} to {high:.2f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5, help="timings of each strategy, at least 2")
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--only", choices=CASES, help="run one case")
    which.add_argument("--write", action="store_true", help="put the table in docs/results.md")
    given = parser.parse_args()
    if given.repeats < 2:
        parser.error("--repeats must be at least 2")
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)  # like Ctrl-C, so that the namespaces are deleted

    found = []
    for case in [CASES[given.only]] if given.only else CASES.values():
        measured = measure(case, given.repeats)
        cluster = measured.cluster
        print(
            f"Ranks: {case.label}. Measured: {cluster.between / 1e6:.2f} MB/s, {cluster.latency * 1e6:.0f} µs a "
            f"message, {cluster.operations / 1e9:.1f} GFLOP/s a rank.",
            file=sys.stderr,
        )
        found += rows(case, measured)
    print(table := pages.table(HEADER, found))
    if given.write:
        PAGE.write_text(pages.with_table(PAGE.read_text(encoding="utf-8"), TABLE, table), encoding="utf-8")


if __name__ == "__main__":
    try:
        main()
    except namespaces.NetworkError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("Stopped.")
