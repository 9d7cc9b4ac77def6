from dataclasses import replace

import pytest
import torch

from lcx.core.mixer import Context
from lcx.parallel.plan import Cluster, Workload, estimates
from tests.parallel.ranks import on_threads

PAPERS = Workload(batch=1, length=65_536, heads=52, key_heads=52, head_size=128, item_bytes=2)


def fastest(**links):
    cluster = Cluster(node_size=8, latency=1e-5, operations=3e14, **links)
    found = estimates(64, PAPERS)
    return min(found, key=lambda name: found[name].forward.seconds(cluster))


def test_the_papers_worked_case():
    """It gives 1.625 and 0.558 GiB, and rounds the ring's 63 hops up to 64."""
    found = estimates(64, PAPERS)
    assert found["ring"].forward.bytes / 2**30 == pytest.approx(1.625 * 63 / 64)
    assert found["startrail, teams of 4"].forward.bytes / 2**30 == pytest.approx(0.558, rel=0.01)
    assert "ulysses" not in found  # 64 ranks do not divide 52 heads


def test_teams_pay_only_where_the_rings_hops_cannot_hide():
    assert fastest(inside=1e13, between=1e13) == "ring"
    assert fastest(inside=2e11, between=1e10).startswith("startrail")


@pytest.mark.parametrize(
    ("ranks", "name", "dtype"),
    [
        (3, "ring", torch.bfloat16),
        (4, "ulysses", torch.float32),
        (4, "startrail, teams of 2", torch.float32),
        (12, "startrail, teams of 2", torch.bfloat16),
        (18, "startrail, teams of 3", torch.float32),
    ],
)
def test_the_backward_pass_sends_what_is_planned(ranks, name, dtype):
    work = Workload(batch=1, length=2 * ranks, heads=4, key_heads=2, head_size=8, item_bytes=dtype.itemsize)
    planned = estimates(ranks, work)[name]

    def sent_backward(split_sequence, traffic):
        attend = split_sequence(work.length, causal=True).context(Context()).attend
        q, k, v = (torch.ones(1, heads, 2, 8, dtype=dtype, requires_grad=True) for heads in (4, 2, 2))
        out, _ = attend(q, k, v, causal=True, backend="reference")
        forward = replace(traffic)
        out.sum().backward()
        return traffic.bytes - forward.bytes, traffic.hops - forward.hops

    assert max(on_threads(planned.parallelism, sent_backward)) == (planned.backward.bytes, planned.backward.hops)


def test_only_the_messages_that_leave_a_node_take_the_slow_link():
    """In two nodes of 4, a rank of Ulysses sends 4 of its 7 messages to the other node."""
    work = replace(PAPERS, heads=8, key_heads=8)
    cluster = Cluster(node_size=4, inside=float("inf"), between=1e9, latency=0, operations=float("inf"))
    forward = estimates(8, work)["ulysses"].forward
    assert forward.seconds(cluster) == pytest.approx(forward.bytes * 4 / 7 / 1e9)
