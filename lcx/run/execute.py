"""Executing a prepared run folder: fit, validate, test, and record how it ended."""

import logging
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from lcx.core.data import Data, Split, SplitName
from lcx.core.errors import Interrupted, Pruned, RunError
from lcx.core.files import atomically, write_text
from lcx.core.journal import Journal
from lcx.core.task import Scorer, Task
from lcx.data.export import write_csv
from lcx.kernels.backend import backends_used, use_backend
from lcx.run.build import Builder
from lcx.run.checkpoint import Checkpoint, Progress
from lcx.run.config import Config
from lcx.run.cost import peak_memory, reset_peak_memory
from lcx.run.fit import Fit
from lcx.run.folder import Result, RunFolder
from lcx.run.logs import libraries_log_to
from lcx.run.mirror import Mirror
from lcx.run.recorder import Recorder
from lcx.run.score import Scoring
from lcx.run.status import Status, Watcher

log = logging.getLogger(__name__)

COSTS = [
    f"cost/{name}"
    for name in ("train_seconds", "eval_seconds", "steps", "samples_seen", "parameters", "peak_memory_bytes")
]
"""What every run reports."""
SPLITS: dict[str, SplitName] = {"fit": "train", "validate": "val", "test": "test"}


@dataclass(frozen=True)
class Job:
    """Everything built, and so everything checked, before a run folder is touched."""

    builder: Builder
    data: Data
    task: Task
    watch: Watcher

    @classmethod
    def build(cls, config: Config, watch: Watcher, checkpoint: Path | None = None) -> Self:
        """`checkpoint` holds the saved weights that the job will work with, if there are any."""
        reset_peak_memory()
        builder = Builder(config)
        watch(Status("reading data"))
        data = builder.data(watch)
        if checkpoint:
            data.adopt(data.spec_type(**Checkpoint.load(checkpoint).spec))
        task = builder.task(data.spec)
        task.get_ready(data, [SPLITS[stage] for stage in config.settings.stages])
        return cls(builder, data, task, watch)

    @property
    def config(self) -> Config:
        return self.builder.config

    def items(self, name: SplitName) -> Split:
        return self.task.items(self.data, name)

    @property
    def higher_is_better(self) -> list[str]:
        selection, declared = self.task.selection, self.config.components["task"].about.higher_is_better
        return [*declared, *[selection.metric.partition("/")[2]] * (selection.goal == "maximize")]

    @property
    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self.task.model.parameters())


def execute(job: Job, folder: RunFolder, mirror: Mirror, result: Result, start: Checkpoint | None = None) -> Result:
    """Run from `start`, or from the beginning. The caller holds the folder's lock."""
    folder.write_result(result)
    folder.write_config(job.config.to_yaml())
    folder.forget_metrics_after(start.progress.step if start else -1)
    with libraries_log_to(folder.log_file), use_backend(job.config.settings.backend), mirror.following(result):
        try:
            log.info("Running %s from step %d", job.config.name, start.progress.step if start else 0)
            if job.data.summary:
                log.info("The data: %s", job.data.summary)
            result = replace(result, status="finished", metrics=_run_stages(job, folder, start, result.metrics))
        except Pruned as reason:
            result = replace(result, status="pruned", error=str(reason))
        except (Interrupted, KeyboardInterrupt) as stop:
            result = replace(result, status="killed", error=str(stop))
            raise Interrupted(f"{stop} To carry on: lcx resume {folder.path}") from None
        except BaseException as error:
            result = replace(result, status="failed", error=str(error) if isinstance(error, RunError) else repr(error))
            log.info("The run failed.", exc_info=True)
            error.add_note(f"The run's log is {folder.log_file}")
            raise
        finally:
            result = replace(result, backends=backends_used(), ended=time.time())
            folder.write_result(result)
            log.info("The run ended as %s", result.status)
    return result


def _run_stages(job: Job, folder: RunFolder, start: Checkpoint | None, peaks: dict[str, float]) -> dict[str, float]:
    """`peaks` are those of the memory that an earlier part of this run took."""
    task, data, settings = job.task, job.data, job.config.settings
    task.journal, task.progress = Journal(folder.journal), lambda *at: job.watch(Status(*at))
    if "fit" not in settings.stages:
        progress = _restore_best(task, folder).progress
    elif job.config.trains_by_gradient:
        progress = _fit_by_gradient(job, folder, start)
    else:
        progress = _fit_directly(job)

    began = time.perf_counter() + task.journal.seconds_saved
    metrics = Scoring(task, "val", job.items("val"), settings, job.watch).run()
    Checkpoint.best(task, data.spec, progress).save(folder.best)  # with whatever validation has calibrated
    for name, text in task.documents().items():
        write_text(folder.path / name, text)
    if "test" in settings.stages:
        test = Scoring(task, "test", job.items("test"), settings, job.watch)
        metrics |= test.run()
    metrics["cost/eval_seconds"] = time.perf_counter() + task.journal.seconds_saved - began
    if "test" in settings.stages:
        job.watch(Status("drawing"))
        task.eval()
        _save_exhibits(test.scorer, folder)

    metrics |= {name: max(peak, peaks.get(name, 0)) for name, peak in peak_memory().items()} | {
        "cost/train_seconds": progress.seconds,
        "cost/steps": progress.step,
        "cost/samples_seen": progress.samples,
        "cost/parameters": job.parameter_count,
    }
    # One step on, so that MLflow, which shows a metric's latest value, shows the chosen weights' scores.
    folder.log_metrics(progress.step + 1, metrics)
    return metrics


def _fit_by_gradient(job: Job, folder: RunFolder, start: Checkpoint | None) -> Progress:
    settings = job.config.settings
    fit = Fit(job.task, job.items("train"), settings, job.watch, start)
    validation = Scoring(job.task, "val", job.items("val"), settings)
    progress = fit.run(validation, Recorder(fit, validation, folder, job.data.spec), validation=validation.loader)
    if progress.best_score is None:  # resumed with a limit that it had passed before its first validation
        progress.best_step = progress.step
    else:
        _restore_best(job.task, folder)
    return progress


def _restore_best(task: Task, folder: RunFolder) -> Checkpoint:
    best = Checkpoint.load(folder.best)
    best.restore(task)
    return best


def _fit_directly(job: Job) -> Progress:
    job.watch(Status("fitting"))
    began = time.perf_counter()
    samples = job.task.fit_directly(job.items("train"))
    return Progress(samples=samples, seconds=time.perf_counter() - began + job.task.journal.seconds_saved)


def _save_exhibits(scorer: Scorer, folder: RunFolder) -> None:
    for name, figure in scorer.figures().items():
        with atomically(folder.figures / f"{name}.png") as draft:
            figure.savefig(draft, dpi=110)
    for name, animation in scorer.animations().items():
        with atomically(folder.figures / f"{name}.gif") as draft:
            animation.save(draft, writer="pillow")
    for name, table in scorer.tables().items():
        write_csv(table, folder.tables / f"{name}.csv")
