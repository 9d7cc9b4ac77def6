"""Two nodes under torchrun, each in a network namespace of its own, with one virtual cable between them."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil
import pytest

import lcx
from lcx.records.folder import RunFolder
from tests.helpers import scores, wait_until
from tests.parallel.ranks import grandchildren, has_ended

pytestmark = pytest.mark.slow

NAMESPACES = [f"lcx-test-{os.getpid()}-{node}" for node in range(2)]
ADDRESSES = ["192.0.2.1", "192.0.2.2"]
RUN = ["model.dropout=0", "model.heads=4", "trainer.accelerator=cpu", "tracking.uri=none"]
SPREAD = ["+experiment=lm/tiny", *RUN, "trainer.num_nodes=2", "trainer.devices=2", "output_dir=out"]


def ip(*words):
    return subprocess.run(["ip", *words], check=True, capture_output=True, text=True).stdout


def processes_in(namespace):
    return [psutil.Process(int(pid)) for pid in ip("netns", "pids", namespace).split()]


def remove(namespace):
    with suppress(psutil.NoSuchProcess):
        for process in processes_in(namespace):
            process.kill()
    ip("netns", "delete", namespace)


@pytest.fixture(autouse=True)
def _network():
    with ExitStack() as stack:
        try:
            for namespace in NAMESPACES:
                ip("netns", "add", namespace)
                stack.callback(remove, namespace)
            ip("-n", NAMESPACES[0], "link", "add", "lan", "type", "veth", "peer", "lan", "netns", NAMESPACES[1])
        except FileNotFoundError:
            pytest.skip("needs ip: apt install iproute2")
        except subprocess.CalledProcessError as error:
            pytest.skip(f"cannot make network namespaces: {error.stderr.strip()}")
        for namespace, address in zip(NAMESPACES, ADDRESSES, strict=True):
            ip("-n", namespace, "address", "add", f"{address}/30", "dev", "lan")
            ip("-n", namespace, "link", "set", "lan", "up")
            ip("-n", namespace, "link", "set", "lo", "up")
        yield


def start_nodes(*arguments):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", f"--master-addr={ADDRESSES[0]}"]
    return [
        subprocess.Popen(
            ["ip", "netns", "exec", namespace, *torchrun, f"--node-rank={node}", "-m", "lcx", *arguments],
            env=os.environ | {"GLOO_SOCKET_IFNAME": "lan"},
        )
        for node, namespace in enumerate(NAMESPACES)
    ]


def test_a_grid_across_the_network_scores_as_one_process_does():
    nodes = start_nodes("--multirun", *SPREAD, "parallel=ddp,startrail")
    assert [node.wait(600) for node in nodes] == [0, 0]
    results = [RunFolder(path.parent).read_result() for path in Path("out").rglob("result.json")]
    assert [scores(each) for each in results] == [pytest.approx(scores(lcx.launch("lm/tiny", RUN)), rel=1e-4)] * 2
    (cable,) = json.loads(ip("-n", NAMESPACES[0], "-json", "-statistics", "link", "show", "lan"))
    assert cable["stats64"]["tx"]["bytes"] > min(each.metrics["cost/bytes_sent"] for each in results) / 2


def test_a_rank_that_dies_on_the_other_node_ends_both_and_is_named():
    nodes = start_nodes(*SPREAD, "parallel=ring", "trainer.max_epochs=null", "trainer.max_steps=100000")
    wait_until(lambda: RunFolder("out").last.exists() or nodes[0].poll() is not None, 600)
    everything = [process for namespace in NAMESPACES for process in processes_in(namespace)]
    grandchildren(nodes[1].pid)[-1].kill()
    wait_until(lambda: all(map(has_ended, everything)), seconds=60)
    assert [node.wait() for node in nodes] == [1, 1]
    result = RunFolder("out").read_result()
    assert (result.status, result.error.partition(".")[0]) == ("failed", "Rank 3 has died")
