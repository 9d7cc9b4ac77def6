"""A run on several ranks. Each worker builds the same job as rank 0, and goes through the same stages."""

import logging
import os
import time
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import Any

import torch
from torch import distributed as dist

from lcx.config.schema import Config
from lcx.config.settings import Settings
from lcx.core.errors import RunError, UserError
from lcx.kernels.backend import use_backend
from lcx.kernels.tuning import choices_kept_in
from lcx.launcher.processes import count_launched
from lcx.launcher.rank_zero import ECHO_SECONDS, start_workers
from lcx.launcher.store import put
from lcx.parallel.ranks import Ranks
from lcx.records.folder import RunFolder
from lcx.run.devices import alone, process_group, take_device
from lcx.run.job import Job
from lcx.run.logs import libraries_log_to
from lcx.run.signals import handle_stop_signals
from lcx.run.stages import run_stages
from lcx.run.status import Status, unwatched


def require_launched_processes(settings: Settings) -> None:
    """Raise `UserError` unless torchrun or Slurm has started one process for each node, or one for each device."""
    trainer = settings.trainer
    launched = count_launched()
    if launched == 1 and trainer.num_nodes > 1:
        raise UserError(
            f"trainer.num_nodes={trainer.num_nodes} needs lcx to be started on each node. Add launcher=slurm, or use "
            f"torchrun --nnodes {trainer.num_nodes} ... -m lcx."
        )
    if launched not in (trainer.num_nodes, trainer.ranks):
        raise UserError(
            f"{launched} processes were started, but trainer.devices={trainer.devices} and "
            f"trainer.num_nodes={trainer.num_nodes}. Start one for each device, or one for each node."
        )


@contextmanager
def as_rank_zero(job: Job, folder: RunFolder) -> Iterator[Ranks]:
    """Be rank 0 of the job's run for the block, which must call `run_stages`, as the workers do."""
    settings = job.config.settings
    if settings.trainer.ranks == 1:
        yield alone(settings)
        return
    job.watch(Status("starting ranks"))
    all_threads = torch.get_num_threads()
    threads = max(1, all_threads * count_launched() // settings.trainer.ranks)
    work = partial(_work, job.config, folder, job.adopted_spec, job.data.fingerprint, threads)
    # After an error the group closes last, or the workers' broken collectives would be taken for its cause.
    with ExitStack() as stack, start_workers(job.config, work) as store:
        stack.callback(torch.set_num_threads, all_threads)
        torch.set_num_threads(threads)
        yield stack.enter_context(process_group(store, job.builder, 0))
        stack.close()


def _work(
    config: Config,
    folder: RunFolder,
    spec: dict[str, Any] | None,
    data_hash: str,
    threads: int,
    rank: int,
    store: dist.Store,
) -> None:
    handle_stop_signals(lambda *_: None)  # outside a fit, it is rank 0 that stops
    logging.getLogger("lcx").addHandler(logging.NullHandler())  # rank 0 gives the same warnings
    torch.set_num_threads(threads)
    with libraries_log_to(None), ExitStack() as stack:
        try:
            stack.enter_context(use_backend(config.settings.backend))
            stack.enter_context(choices_kept_in(folder.kernel_choices))
            take_device(config.settings, rank)
            job = Job.build(config, unwatched, spec, rank=rank)
            if job.data.fingerprint != data_hash:
                raise UserError("Its data differs from the first node's. Give every node the same files.")
            put(store, f"ready/{rank}")
            run_stages(job, folder, stack.enter_context(process_group(store, job.builder, rank)))
        except BaseException as error:  # while the group is still open, or other ranks would fail first
            time.sleep(ECHO_SECONDS)
            with suppress(dist.DistError):
                put(store, "failure", _as_failure_of(rank, error))
            os._exit(1)


def _as_failure_of(rank: int, error: BaseException) -> Exception:
    if isinstance(error, UserError):
        return UserError(f"Rank {rank}: {error}")
    reason = str(error) if isinstance(error, RunError) else "".join(traceback.format_exception(error))
    return RunError(f"Rank {rank} has failed. {reason}")
