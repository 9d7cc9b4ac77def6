"""A rank's device, and the process group that joins it to the others."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import distributed as dist

from lcx.config.settings import Settings
from lcx.launcher.store import TIMEOUT
from lcx.parallel.base import Parallelism
from lcx.parallel.ranks import Ranks
from lcx.run.build import Builder, device_type

INTERFACE = "GLOO_SOCKET_IFNAME"


def take_device(settings: Settings, rank: int) -> torch.device:
    """Choose this rank's device. From here on, "cuda" means its GPU."""
    if device_type(settings) == "cpu":
        return torch.device("cpu")
    if settings.trainer.ranks > 1:
        torch.cuda.set_device(rank % settings.trainer.devices % torch.cuda.device_count())
    return torch.device("cuda", torch.cuda.current_device())


def alone(settings: Settings) -> Ranks:
    """The `Ranks` of a process that works by itself."""
    return Ranks(Parallelism(ranks=1), take_device(settings, 0))


@contextmanager
def process_group(store: dist.Store, builder: Builder, rank: int) -> Iterator[Ranks]:
    """Keep torch's default process group open for the block."""
    settings = builder.config.settings
    device = take_device(settings, rank)
    backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
    stays_here = settings.trainer.num_nodes == 1 and INTERFACE not in os.environ
    if stays_here:  # so that gloo does not listen on the network
        os.environ[INTERFACE] = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    try:
        dist.init_process_group(backend, timeout=TIMEOUT, world_size=settings.trainer.ranks, rank=rank, store=store)
        yield Ranks(builder.parallelism, device)
    except BaseException:
        if device.type == "cuda" and dist.is_initialized():  # to close, NCCL would wait for the others' collectives
            dist.distributed_c10d._abort_process_group()
        raise
    finally:
        if stays_here:
            del os.environ[INTERFACE]
        if dist.is_initialized():
            dist.destroy_process_group()
