"""Trying a job on a few batches, so that a fault in a user's own code shows before the run does."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from torch import Tensor

from lcx.config.components import outside_files
from lcx.config.schema import Config
from lcx.core.errors import RunError, UserError, first_line
from lcx.core.mixer import Context
from lcx.kernels.backend import use_backend
from lcx.run import plain_lightning, start
from lcx.run.devices import alone
from lcx.run.job import Job
from lcx.run.logs import quietly
from lcx.run.score import Scoring
from lcx.run.selection import monitored_score
from lcx.run.status import Watcher, unwatched


def check(config: Config, watch: Watcher = unwatched) -> Job:
    """What `lcx check` does: build the job and, if any of its code is from outside lcx, try that on a few batches."""
    if all(part.built_in for part in config.buildable.values()) and not config.nested:
        return start.check(config, watch)
    with _as_user_error(config):
        job = start.check(config, watch)
        job.data.fingerprint  # noqa: B018  (finding it may refuse the data)
        if job.trains_by_gradient and not config.is_plain_lightning:
            _try_a_step(job)
        monitored_score(job.task, validation_metrics(job))
    return job


def validation_metrics(job: Job) -> dict[str, float]:
    """The metrics of the unfitted model on two batches of validation. Only their names mean anything."""
    settings = job.config.settings
    with quietly(), use_backend(settings.backend):
        if job.config.is_plain_lightning:
            return plain_lightning.try_one_step(job)
        ranks = alone(settings)
        scoring = Scoring(job, "val", ranks)
        scoring.turns[1:-1] = []  # the two ends, which may hold different kinds of item
        with job.builder.arithmetic(ranks.device).scoring_flags():
            metrics = scoring.run()
    job.task.cpu()
    return metrics


def _try_a_step(job: Job) -> None:
    train = job.items("train")
    batch = train[torch.arange(min(len(train), job.config.settings.data.batch_size))]
    job.builder.callbacks()
    job.builder.optimizer(job.task)
    ctx = Context()
    loss = job.task.loss(batch, ctx)
    if not isinstance(loss, Tensor) or loss.numel() != 1:
        given = f"shape {list(loss.shape)}" if isinstance(loss, Tensor) else f"a {type(loss).__name__}"
        raise UserError(f"{type(job.task).__name__}.loss returns {given}. It must return one number, as a tensor.")
    (loss + sum(ctx.losses.values())).backward()


@contextmanager
def _as_user_error(config: Config) -> Iterator[None]:
    """Report an exception by the user's own line that it last went through, in place of a traceback."""
    try:
        yield
    except (UserError, RunError):
        raise
    except Exception as error:
        what = f"{type(error).__name__}: {first_line(error)}"
        files = _users_files(config)
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if Path(frame.filename) in files]
        if frames:
            place = f"{frames[-1].filename}, line {frames[-1].lineno}, in {frames[-1].name}"
            raise UserError(f"{what}\n  at {place}: {frames[-1].line}") from error
        own = [f"{part.group}={part.name}" for part in config.buildable.values() if not part.built_in]
        caller = traceback.extract_tb(error.__traceback__)[-1]
        raise UserError(
            f"{what}\n  at {caller.name}: {caller.line}\nlcx could not use what {' or '.join([*own, *config.nested])} "
            "takes or returns. Compare it with its guide in docs/extending."
        ) from error


def _users_files(config: Config) -> set[Path]:
    try:
        return {file for files in outside_files(config).values() for file in files}
    except Exception:  # the fault was in importing them
        return {file for folder in (*config.catalog.user_folders, Path.cwd()) for file in folder.glob("*.py")}
