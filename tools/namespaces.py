"""Several hosts on one Linux machine: network namespaces that are joined to each other, and to nothing else."""

import ctypes
import itertools
import os
import signal
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

INTERFACE = "lan"
SUBNET = "192.0.2"  # reserved for examples by RFC 5737
CLONE_NEWNET = 0x40000000
TCP_OPTIONS = "congctl cubic initcwnd 200 initrwnd 200"
"""For a slow link. BBR's times vary there, and a short message would end before TCP's window had opened."""


class NetworkError(Exception):
    """This machine cannot make the network."""


@dataclass(frozen=True)
class Host:
    namespace: str
    address: str

    def enter(self) -> None:
        """Move the calling thread into this host, with the threads and processes that it goes on to start."""
        with Path("/var/run/netns", self.namespace).open() as file:
            if ctypes.CDLL(None, use_errno=True).setns(file.fileno(), CLONE_NEWNET):  # os.setns needs Python 3.12
                raise NetworkError(f"Cannot enter {self.namespace}: {os.strerror(ctypes.get_errno())}")


@contextmanager
def network(count: int, *, megabits: float | None = None, node_size: int = 1) -> Iterator[list[Host]]:
    """Make hosts on one switch. Leaving the block kills the processes in them and deletes them.

    Args:
        count: The number of hosts, at most 254.
        megabits: The rate of each host's link to the switch, a second and in each direction. None sets no limit.
        node_size: So many adjacent hosts make a node. They reach each other by a second switch, with no limit.
    """
    switches = f"lcx-{os.getpid()}-switches"
    hosts = [Host(f"lcx-{os.getpid()}-{index}", f"{SUBNET}.{index + 1}") for index in range(count)]
    with ExitStack() as stack:
        for namespace in (switches, *(host.namespace for host in hosts)):
            stack.enter_context(_namespace(namespace))
        _connect(hosts, INTERFACE, switches, "main")
        for index, host in enumerate(hosts):
            run(f"ip -n {host.namespace} address add {host.address}/24 dev {INTERFACE}")
            if megabits:
                run(f"ip -n {host.namespace} route replace {SUBNET}.0/24 dev {INTERFACE} {TCP_OPTIONS}")
                limit = f"root tbf rate {megabits}mbit burst 2kb limit 16mb"  # the queue is long, to drop nothing
                run(f"tc -n {host.namespace} qdisc add dev {INTERFACE} {limit}")
                run(f"tc -n {switches} qdisc add dev main-{index} {limit}")
        if node_size > 1:
            for first in range(0, count, node_size):
                node = hosts[first : first + node_size]
                _connect(node, "inside", switches, f"node{first}")
                for host, neighbour in itertools.permutations(node, 2):
                    run(f"ip -n {host.namespace} route add {neighbour.address} dev inside src {host.address}")
        yield hosts


def run(command: str) -> str:
    """Run a command of iproute2, and return its output. Ctrl-C does not reach it, so it is never half done."""
    words = command.split()
    try:
        done = subprocess.run(words, capture_output=True, text=True, start_new_session=True)
    except FileNotFoundError:
        raise NetworkError(f"This needs Linux and iproute2, but `{words[0]}` is not on the PATH.") from None
    if done.returncode:
        raise NetworkError(
            f"`{command}` failed: {done.stderr.strip()}\nThis needs root, and a kernel with veth, bridge and tbf."
        )
    return done.stdout


def pids_in(namespace: str) -> list[int]:
    return [int(pid) for pid in run(f"ip netns pids {namespace}").split()]


def _connect(hosts: list[Host], interface: str, switches: str, switch: str) -> None:
    run(f"ip -n {switches} link add name {switch} up type bridge")
    for index, host in enumerate(hosts):
        peer = f"peer name {interface} netns {host.namespace}"
        run(f"ip -n {switches} link add name {switch}-{index} master {switch} up type veth {peer}")
        run(f"ip -n {host.namespace} link set {interface} up")


@contextmanager
def _namespace(name: str) -> Iterator[None]:
    """Its links and switches go with it."""
    with ExitStack() as stack:
        with _uninterrupted():
            run(f"ip netns add {name}")
            stack.callback(_delete, name)
        run(f"ip -n {name} link set lo up")
        yield


def _delete(name: str) -> None:
    with _uninterrupted():
        for pid in pids_in(name):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        run(f"ip netns delete {name}")


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Put off Ctrl-C and SIGTERM until the block has ended."""
    caught = []
    stops = (signal.SIGINT, signal.SIGTERM)
    handlers = {stop: signal.signal(stop, lambda number, _: caught.append(number)) for stop in stops}
    try:
        yield
    finally:
        for stop, handler in handlers.items():
            signal.signal(stop, handler)
        if caught:
            signal.raise_signal(caught[0])
