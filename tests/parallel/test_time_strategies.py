"""tools/time_strategies.py, and the network that it makes."""

import importlib
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from torch import distributed as dist

from lcx.parallel.links import GlooLink, Traffic
from lcx.parallel.plan import Cluster, estimates
from tests.helpers import wait_until
from tests.parallel.ranks import has_ended
from tools import namespaces

TOOLS = Path(__file__).parents[2] / "tools"


@pytest.fixture
def tool(monkeypatch):
    monkeypatch.syspath_prepend(TOOLS)
    return importlib.import_module("time_strategies")


@pytest.fixture
def _can_make_a_network():
    try:
        with namespaces.network(1, megabits=1):
            pass
    except namespaces.NetworkError as error:
        pytest.skip(str(error))


def made_by(pid):
    return [path.name for path in Path("/var/run/netns").glob(f"lcx-{pid}-*")]


def test_the_page_has_the_tools_rows_and_a_speed_up_is_of_both_passes(tool):
    """The ring takes 4 and 16 seconds, and the others 2, so the ratios' geometric mean is 4."""
    cluster = Cluster(node_size=1, inside=1, between=1, latency=0, operations=1)
    rows = []
    for case in tool.CASES.values():
        seconds = dict.fromkeys(estimates(case.ranks, case.work), np.ones((2, 2)))
        rows += tool.rows(case, tool.Measurement(cluster, seconds | {"ring": np.array([[1, 3], [1, 15]])}))
    printed = tool.pages.rows_of(tool.PAGE.read_text(encoding="utf-8"), tool.TABLE)
    assert tuple(printed[0]) == tool.HEADER
    assert [[row["Ranks"], row["Strategy"]] for row in printed] == [row[:2] for row in rows]
    assert {row[-2].partition(" ")[0] for row in rows} == {"", "4.00"}


@pytest.mark.parametrize(
    ("ip", "message"), [(None, "needs Linux and iproute2"), ("echo Permission denied >&2; exit 1", "needs root")]
)
def test_a_machine_that_cannot_make_the_network_is_told_what_it_lacks(tmp_path, monkeypatch, ip, message):
    monkeypatch.setenv("PATH", str(tmp_path))
    if ip:
        (tmp_path / "ip").write_text(f"#!/bin/sh\n{ip}\n")
        (tmp_path / "ip").chmod(0o755)
    with pytest.raises(namespaces.NetworkError, match=message), namespaces.network(2):
        pass


@pytest.mark.usefixtures("_can_make_a_network")
def test_a_network_that_fails_halfway_leaves_nothing():
    with pytest.raises(namespaces.NetworkError, match="tbf rate"), namespaces.network(2, megabits="no_rate"):
        pass
    assert not made_by(os.getpid())


@pytest.mark.slow
@pytest.mark.usefixtures("_can_make_a_network")
@pytest.mark.parametrize("cut", ["Ctrl-C", "SIGTERM", "a rank dies"])
def test_a_measurement_that_is_cut_short_leaves_no_namespace_and_no_rank(cut):
    command = [sys.executable, TOOLS / "time_strategies.py", "--only=4", "--repeats=50"]
    # If the tests are a shell's background job, the tool would inherit that SIGINT is ignored.
    with subprocess.Popen(["env", "--default-signal=INT", *command]) as tool:
        last = f"lcx-{tool.pid}-3"
        wait_until(lambda: len(psutil.Process(tool.pid).children()) == 4 and namespaces.pids_in(last))
        ranks = psutil.Process(tool.pid).children()
        if cut == "a rank dies":
            ranks[-1].kill()
        else:
            tool.send_signal(signal.SIGINT if cut == "Ctrl-C" else signal.SIGTERM)
    assert (tool.returncode, made_by(tool.pid)) == (1, [])
    wait_until(lambda: all(map(has_ended, ranks)), 10)


def reduce_scatter(rank, hosts, store):
    hosts[rank].enter()
    os.environ["GLOO_SOCKET_IFNAME"] = namespaces.INTERFACE
    dist.init_process_group("gloo", f"file://{store}", world_size=len(hosts), rank=rank)
    GlooLink(dist.group.WORLD, Traffic()).scatter_sum(torch.ones(4, 250_000), 0)
    dist.barrier()


@pytest.mark.slow
@pytest.mark.usefixtures("_can_make_a_network")
def test_the_wires_carry_what_is_counted_and_only_other_nodes_bytes_take_the_slow_link(tmp_path):
    """A rank sends a share of 1 MB to each of the other three, one of which is on its node."""
    with namespaces.network(4, megabits=100, node_size=2) as hosts:
        # A fork would hang, once an earlier test has started torch's threads.
        torch.multiprocessing.spawn(reduce_scatter, (hosts, tmp_path / "store"), 4)
        links = json.loads(namespaces.run(f"ip -n {hosts[0].namespace} -json -statistics link"))
    sent = {link["ifname"]: link["stats64"]["tx"]["bytes"] for link in links}
    assert (sent["lan"], sent["inside"]) == pytest.approx((2e6, 1e6), rel=0.15)
