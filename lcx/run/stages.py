"""Fit, validate, test. Every rank goes through these, and rank 0 records them."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from lcx.core.data import SplitName
from lcx.core.files import atomically, write_text
from lcx.core.scorer import Scorer
from lcx.core.task import Task
from lcx.data.export import write_csv
from lcx.kernels.compile_time import compile_seconds, work_clock
from lcx.parallel.ranks import Ranks
from lcx.records.blocks import Blocks, write_blocks
from lcx.records.checkpoint import Checkpoint, FitState
from lcx.records.folder import RunFolder
from lcx.run import plain_lightning
from lcx.run.cost import peak_memory
from lcx.run.fit import Fit
from lcx.run.job import Job
from lcx.run.recorder import Recorder
from lcx.run.refit import refitted
from lcx.run.score import Scoring
from lcx.run.status import Status
from lcx.run.trainer import CurveLogger

FIT_COSTS = {
    "cost/train_seconds": "seconds",
    "cost/steps": "step",
    "cost/samples_seen": "samples",
    "cost/bytes_sent": "bytes_sent",
    "cost/hops": "hops",
}
"""With the fields of `FitState` that they are."""
COSTS = [*FIT_COSTS, "cost/eval_seconds", "cost/compile_seconds", "cost/parameters", "cost/peak_memory_bytes"]
"""What every run reports."""


class Scored(NamedTuple):
    """The metrics of a whole split, and on rank 0 their scores by block and the scorers that found them."""

    metrics: dict[str, float]
    blocks: dict[str, Blocks]
    scorers: list[Scorer]


def run_stages(
    job: Job, folder: RunFolder, ranks: Ranks, start: Checkpoint | None = None, peaks: Mapping[str, float] = {}
) -> dict[str, float]:
    """Do the run's stages on this rank, and return its metrics.

    Only rank 0 is given `start`, and the `peaks` of the memory that an earlier part of this run took.
    """
    arithmetic = job.builder.arithmetic(ranks.device)
    # A plain LightningModule may have set torch's precision for itself.
    with arithmetic.fixed_order() if job.config.is_plain_lightning else arithmetic.scoring_flags():
        metrics = _run_stages(job, folder, ranks, start, peaks)
    job.task.cpu()
    return metrics


def _run_stages(
    job: Job, folder: RunFolder, ranks: Ranks, start: Checkpoint | None, peaks: Mapping[str, float]
) -> dict[str, float]:
    task = job.task
    settings = job.config.settings
    compiled_before = compile_seconds()
    if "fit" in settings.stages and (job.trains_by_gradient or job.config.is_plain_lightning):
        progress = _fit_by_gradient(job, folder, ranks, ranks.broadcast(start and replace(start, state_dict={})))
    elif not ranks.is_rank_zero:
        progress = FitState()
    else:
        progress = _fit_directly(job) if "fit" in settings.stages else _restore_best(task, folder).progress

    began = work_clock() + job.cache.seconds_saved
    metrics, blocks, _ = _score(job, "val", ranks)
    if ranks.is_rank_zero:
        Checkpoint.best(task, job.data.spec, progress).save(folder.best)  # with whatever validation has calibrated
        for name, text in task.artifacts().items():
            write_text(folder.path / name, text)
    if "test" in settings.stages:
        task.before_test(partial(refitted, task, job.builder, job.data.spec, progress, job.watch))
        test = _score(job, "test", ranks)
        metrics |= test.metrics
        blocks = test.blocks | blocks
    metrics["cost/eval_seconds"] = work_clock() + job.cache.seconds_saved - began
    metrics["cost/compile_seconds"] = compile_seconds() - compiled_before
    if "test" in settings.stages and ranks.is_rank_zero:
        job.watch(Status("drawing"))
        task.eval()
        for scorer in test.scorers:
            _save_exhibits(scorer, folder)

    for name, own in peak_memory(ranks.device.type).items():
        metrics[name] = int(max(*ranks.all_gather_floats(own)[0], peaks.get(name, 0)))
    metrics |= {name: getattr(progress, field) for name, field in FIT_COSTS.items()}
    metrics["cost/parameters"] = job.parameter_count
    if ranks.is_rank_zero:
        write_blocks(folder.blocks_file, blocks)
        # One step on, so that MLflow, which shows a metric's latest value, shows the chosen weights' scores.
        folder.log_metrics(progress.step + 1, metrics)
    return metrics


def _fit_by_gradient(job: Job, folder: RunFolder, ranks: Ranks, start: Checkpoint | None) -> FitState:
    ranks.broadcast_state(job.task, weights=True)
    if job.config.is_plain_lightning:
        progress = plain_lightning.fit(job, folder, ranks, start)
    else:
        fit = Fit(job.task, job.items("train"), job.builder, ranks, job.watch, start)
        validation = Scoring(job, "val", ranks)
        recorder = Recorder(fit, validation, folder, job.data.spec)
        progress = fit.run(validation, recorder, CurveLogger(recorder.log_curves))
    if progress.best_score is None:  # resumed with a limit that it had passed before its first validation
        progress.best_step = progress.step
    elif ranks.is_rank_zero:
        _restore_best(job.task, folder)
    return progress


def _score(job: Job, name: SplitName, ranks: Ranks) -> Scored:
    if job.config.is_plain_lightning:
        return Scored(ranks.broadcast(plain_lightning.score(job, name) if ranks.is_rank_zero else {}), {}, [])
    scoring = Scoring(job, name, ranks, job.watch)
    return Scored(scoring.run(), scoring.blocks(), scoring.scorers)


def _restore_best(task: Task, folder: RunFolder) -> Checkpoint:
    best = Checkpoint.load(folder.best)
    best.restore(task)
    return best


def _fit_directly(job: Job) -> FitState:
    job.watch(Status("fitting"))
    began = work_clock()
    samples = job.task.fit(job.items("train"))
    return FitState(samples=samples, seconds=work_clock() - began + job.cache.seconds_saved)


def _save_exhibits(scorer: Scorer, folder: RunFolder) -> None:
    for name, figure in scorer.figures().items():
        with atomically(folder.figures / f"{name}.png") as draft:
            figure.savefig(draft, dpi=110)
    for name, animation in scorer.animations().items():
        with atomically(folder.figures / f"{name}.gif") as draft:
            animation.save(draft, writer="pillow")
    for name, table in scorer.tables().items():
        write_csv(table, folder.tables / f"{name}.csv")
