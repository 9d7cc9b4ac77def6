"""Running one function as many ranks: on threads, of which there can be 64, or on real gloo processes."""

import queue
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

import psutil
import torch
from torch import distributed as dist

from lcx.launcher.processes import start_process
from lcx.parallel.links import Link, Traffic
from lcx.parallel.ranks import Ranks


class ThreadLink(Link):
    """Adjacent ranks, with a mailbox for each ordered pair of them."""

    def __init__(self, mailboxes, rank, size, traffic):
        self.mailboxes, self.traffic, self.size = mailboxes, traffic, size
        self.group, self.rank = divmod(rank, size)

    def _box(self, sender, receiver):
        return self.mailboxes(self.size, self.group, sender, receiver)

    def _all_to_all(self, shares):
        for peer, share in enumerate(shares):
            self._box(self.rank, peer).put(share)
        return torch.stack([self._box(peer, self.rank).get(timeout=60) for peer in range(self.size)])

    def _all_gather(self, x):
        return [*self._all_to_all([x] * self.size)]

    def _reduce_scatter(self, shares):
        return self._all_to_all(shares).sum(0)

    def _exchange(self, tensors, to, source):
        self._box(self.rank, to).put(tensors)
        arrived = self._box(source, self.rank).get(timeout=60)
        return lambda: arrived


def on_threads(parallelism, work, *arguments):
    """Each rank's result of `work(split_sequence, traffic, *arguments)`."""
    boxes, lock = defaultdict(queue.SimpleQueue), threading.Lock()

    def mailbox(*key):
        with lock:
            return boxes[key]

    def as_rank(rank):
        traffic = Traffic()
        links = cache(lambda size: ThreadLink(mailbox, rank, size, traffic))
        return work(parallelism.splitter(links, torch.device("cpu")), traffic, *arguments)

    with ThreadPoolExecutor(parallelism.ranks) as pool:
        return [*pool.map(as_rank, range(parallelism.ranks))]


def on_processes(parallelism, work, *arguments):
    here = Path.cwd()
    processes = [start_process(_as_rank, here, rank, parallelism, work, arguments) for rank in range(parallelism.ranks)]
    for process in processes:
        process.join(180)
        process.kill()
    return [torch.load(here / f"{rank}.pt", weights_only=False) for rank in range(parallelism.ranks)]


def _as_rank(folder, rank, parallelism, work, arguments):
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{folder}/store", world_size=parallelism.ranks, rank=rank)
    ranks = Ranks(parallelism, torch.device("cpu"))
    torch.save(work(ranks.split_sequence, ranks.traffic, *arguments), folder / f"{rank}.pt")
    dist.barrier()


def grandchildren(pid):
    """In the order of their starts. Those of rank 0, or of torchrun on another node, are the node's workers."""
    found = [each for child in psutil.Process(pid).children() for each in child.children()]
    return sorted(found, key=lambda each: (each.create_time(), each.pid))


def has_ended(process):
    return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
