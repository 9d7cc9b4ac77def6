"""Whose error a run on several ranks ends with."""

import os
import time

import pytest
from torch import distributed as dist

from lcx.core.errors import RunError, UserError
from lcx.records.folder import RunFolder
from lcx.run.ranks import as_rank_zero
from lcx.run.signals import interruptible
from tests.helpers import job_of, wait_until
from tests.parallel.ranks import grandchildren, has_ended


@pytest.fixture
def job():
    job = job_of("+experiment=lm/tiny", "parallel=ddp", "trainer.devices=2", "trainer.accelerator=cpu")
    return job.build(job.config.with_settings(output_dir="out"), job.watch)


def worker():
    return grandchildren(os.getpid())[-1]


@pytest.mark.slow
def test_rank_0s_own_error_is_not_blamed_on_the_worker_that_it_leaves_waiting(job):
    with pytest.raises(RuntimeError, match="out of memory"), as_rank_zero(job, RunFolder("out")):  # noqa: PT012
        waiting = worker()
        raise RuntimeError("out of memory")
    wait_until(lambda: has_ended(waiting), 30)
    assert not dist.is_initialized()


def test_a_broken_collective_is_reported_as_the_death_that_broke_it(job):
    with pytest.raises(RunError, match=r"Rank 1 has died.*signal 9"), as_rank_zero(job, RunFolder("out")) as ranks:  # noqa: PT012
        worker().kill()
        ranks.all_gather_floats(0)


def test_a_worker_with_other_data_is_refused(job, monkeypatch):
    monkeypatch.setattr(type(job.data), "fingerprint", "other")
    with pytest.raises(UserError, match="Rank 1: Its data differs"), as_rank_zero(job, RunFolder("out")):
        pass


@pytest.mark.slow
def test_a_rank_0_that_works_by_itself_is_interrupted_when_a_worker_dies(job):
    with pytest.raises(RunError, match="Rank 1 has died"), interruptible(), as_rank_zero(job, RunFolder("out")):  # noqa: PT012
        worker().kill()
        time.sleep(60)
