"""Two nodes under torchrun, each in a network namespace of its own."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest

import lcx
from lcx.records.folder import RunFolder
from tests.helpers import scores, wait_until
from tests.parallel.ranks import grandchildren, has_ended
from tools import namespaces

pytestmark = pytest.mark.slow

RUN = ["model.dropout=0", "model.heads=4", "trainer.accelerator=cpu", "tracking.uri=none"]
SPREAD = ["+experiment=lm/tiny", *RUN, "trainer.num_nodes=2", "trainer.devices=2", "output_dir=out"]


@pytest.fixture
def hosts():
    with ExitStack() as stack:
        try:
            made = stack.enter_context(namespaces.network(2))
        except namespaces.NetworkError as error:
            pytest.skip(str(error))
        yield made


def start_nodes(hosts, *arguments):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", f"--master-addr={hosts[0].address}"]
    return [
        subprocess.Popen(
            ["ip", "netns", "exec", host.namespace, *torchrun, f"--node-rank={node}", "-m", "lcx", *arguments],
            env=os.environ | {"GLOO_SOCKET_IFNAME": namespaces.INTERFACE},
        )
        for node, host in enumerate(hosts)
    ]


def test_a_grid_across_the_network_scores_as_one_process_does(hosts):
    nodes = start_nodes(hosts, "--multirun", *SPREAD, "parallel=ddp,startrail")
    assert [node.wait(600) for node in nodes] == [0, 0]
    results = [RunFolder(path.parent).read_result() for path in Path("out").rglob("result.json")]
    assert [scores(each) for each in results] == [pytest.approx(scores(lcx.launch("lm/tiny", RUN)), rel=1e-4)] * 2
    (cable,) = json.loads(namespaces.run(f"ip -n {hosts[0].namespace} -json -statistics link show lan"))
    assert cable["stats64"]["tx"]["bytes"] > min(each.metrics["cost/bytes_sent"] for each in results) / 2


def test_a_rank_that_dies_on_the_other_node_ends_both_and_is_named(hosts):
    nodes = start_nodes(hosts, *SPREAD, "parallel=ring", "trainer.max_epochs=null", "trainer.max_steps=100000")
    wait_until(lambda: RunFolder("out").last.exists() or nodes[0].poll() is not None, 600)
    everything = [psutil.Process(pid) for host in hosts for pid in namespaces.pids_in(host.namespace)]
    grandchildren(nodes[1].pid)[-1].kill()
    wait_until(lambda: all(map(has_ended, everything)), seconds=60)
    assert [node.wait() for node in nodes] == [1, 1]
    result = RunFolder("out").read_result()
    assert (result.status, result.error.partition(".")[0]) == ("failed", "Rank 3 has died")
