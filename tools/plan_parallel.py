"""Which way of splitting a sequence suits a cluster? What one attention layer costs a rank in a training step."""

import argparse
from typing import Any

import pandas as pd

from lcx.parallel.plan import Cluster, Workload, estimates
from lcx.parallel.startrail import StarTrail


def positive(kind: type) -> Any:
    def number(text: str) -> Any:
        if not 0 < (value := kind(text)) < float("inf"):
            raise argparse.ArgumentTypeError("must be above 0")
        return value

    return number


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    count, amount = positive(int), positive(float)
    parser.add_argument("--ranks", type=count, required=True, help="that share one sequence")
    parser.add_argument("--length", type=count, required=True, help="tokens in a sequence")
    parser.add_argument("--heads", type=count, default=32, help="of queries")
    parser.add_argument("--key-heads", type=count, help="if fewer")
    parser.add_argument("--head-size", type=count, default=128, help="channels")
    parser.add_argument("--batch", type=count, default=1, help="sequences")
    parser.add_argument("--bits", type=int, choices=[16, 32], default=16, help="of a number")
    parser.add_argument("--bidirectional", action="store_true", help="as in the DiT")
    parser.add_argument("--forward-only", action="store_true", help="leave out the backward pass")
    parser.add_argument("--node-size", type=count, default=8, help="devices in a node")
    parser.add_argument("--inside", type=amount, default=200, help="GB/s from a rank, inside a node")
    parser.add_argument("--between", type=amount, default=12, help="GB/s from a rank, between nodes")
    parser.add_argument("--latency", type=amount, default=20, help="microseconds a hop")
    parser.add_argument("--tflops", type=amount, default=300, help="that attention reaches on a device")
    given = parser.parse_args()
    if given.heads % (key_heads := given.key_heads or given.heads):
        parser.error("--key-heads must divide --heads")

    work = Workload(
        batch=given.batch,
        length=given.length,
        heads=given.heads,
        key_heads=key_heads,
        head_size=given.head_size,
        item_bytes=given.bits // 8,
        causal=not given.bidirectional,
    )
    cluster = Cluster(
        node_size=given.node_size,
        inside=given.inside * 1e9,
        between=given.between * 1e9,
        latency=given.latency / 1e6,
        operations=given.tflops * 1e12,
    )
    rows = {}
    times = {}
    for name, estimate in estimates(given.ranks, work).items():
        passes = [estimate.forward] if given.forward_only else [estimate.forward, estimate.backward]
        sent = sum(each.bytes for each in passes)
        hops = sum(each.hops for each in passes)
        times[estimate.parallelism] = seconds = sum(each.seconds(cluster) for each in passes)
        rows[name] = sent / 1e6, hops, estimate.memory / 1e6, seconds * 1e3
    table = pd.DataFrame.from_dict(rows, "index", columns=["MB sent", "hops", "MB held (modelled)", "ms (modelled)"])
    print(table.to_string(float_format="{:,.2f}".format))
    team = min((each for each in times if isinstance(each, StarTrail)), key=times.__getitem__).team_size
    print(f"\nSuggested team size: {team}" + " (parallel=ring)" * (team == 1))
    if not isinstance(min(times, key=times.__getitem__), StarTrail):
        print("parallel=ulysses is modelled to be faster still.")


if __name__ == "__main__":
    main()
