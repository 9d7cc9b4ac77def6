import pytest

from lcx.parallel.plan import Cluster, Workload, estimates

PAPERS = Workload(batch=1, length=65_536, heads=52, key_heads=52, head_size=128, item_bytes=2)


def fastest(**links):
    cluster = Cluster(node_size=8, latency=1e-5, operations=3e14, **links)
    found = estimates(64, PAPERS)
    return min(found, key=lambda name: found[name].seconds(PAPERS, cluster))


def test_the_papers_worked_case():
    """It gives 1.625 and 0.558 GiB, and rounds the ring's 63 hops up to 64."""
    found = estimates(64, PAPERS)
    assert found["ring"].bytes / 2**30 == pytest.approx(1.625 * 63 / 64)
    assert found["startrail, teams of 4"].bytes / 2**30 == pytest.approx(0.558, rel=0.01)
    assert "ulysses" not in found  # 64 ranks do not divide 52 heads


def test_teams_pay_only_where_the_rings_hops_cannot_hide():
    assert fastest(inside=1e13, between=1e13) == "ring"
    assert fastest(inside=2e11, between=1e10).startswith("startrail")
