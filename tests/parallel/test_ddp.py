"""DDP looks for unused weights only where there can be some, and adds up in the same order at every step."""

import socket

import pytest
import torch
from torch import distributed as dist
from torch import nn

import lcx
from lcx.parallel.base import Parallelism
from lcx.parallel.ddp import Step, replicated
from lcx.parallel.ranks import Ranks
from tests.helpers import ON_CPU, assert_same_weights, job_of
from tests.test_promises import crash_and_resume


class Outside(nn.Identity): ...


@pytest.fixture
def ranks(monkeypatch):
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", loopback)
    dist.init_process_group("gloo", store=dist.HashStore(), world_size=1, rank=0)
    yield Ranks(Parallelism(ranks=1), torch.device("cpu"))
    dist.destroy_process_group()


@pytest.mark.parametrize(
    ("run", "added", "searches"),
    [
        ("ltsf/tiny model=dlinear", None, False),
        ("ltsf/tiny model=dlinear", nn.Linear(1, 1), True),
        ("ltsf/tiny model=dlinear", Outside(), True),
        ("diffusion/tiny", None, False),
        ("diffusion/tiny task.networks=separate", None, True),
    ],
)
def test_the_search_is_on_only_where_it_is_needed_and_the_trial_leaves_no_trace(ranks, run, added, searches):
    job = job_of(*f"+experiment={run}".split())
    job.task.model.added = added
    batch = job.items("train")[torch.arange(4)]
    random_state = torch.get_rng_state()
    spread = replicated(Step(job.task.train(), ranks.split_sequence), ranks, batch)
    assert spread.find_unused_parameters == searches
    assert torch.equal(torch.get_rng_state(), random_state)
    assert all(weight.grad is None for weight in job.task.parameters())
    assert (ranks.traffic.bytes, ranks.traffic.hops) == (0, 0)
    for _ in range(2):  # DDP finds a gradient missing only at the next step
        spread(batch).backward()


@pytest.mark.slow
def test_three_ranks_resume_to_the_same_weights_without_the_search():
    overrides = ["parallel=ddp", "trainer.devices=3", ON_CPU, "checkpoint.every_n_steps=1", "trainer.max_steps=6"]
    resumed = crash_and_resume("lm/tiny", overrides, {3})
    assert_same_weights(resumed.run_dir, lcx.launch("lm/tiny", overrides).run_dir)
