"""Executing a prepared run folder, and recording how it ended."""

import logging
import time
from contextlib import nullcontext
from dataclasses import replace

from lcx.core.errors import Interrupted, Pruned, RunError, UserError
from lcx.kernels.backend import BackendRefused, backends_used, use_backend
from lcx.kernels.tuning import choices_kept_in
from lcx.records.checkpoint import Checkpoint
from lcx.records.extension import undone_if_diverged
from lcx.records.folder import Result, RunFolder
from lcx.run.hardware import describe_hardware
from lcx.run.job import Job
from lcx.run.logs import libraries_log_to
from lcx.run.ranks import as_rank_zero
from lcx.run.signature import save_signature
from lcx.run.stages import run_stages
from lcx.tracking.live import LiveCopy, following

log = logging.getLogger(__name__)


def execute(
    job: Job, folder: RunFolder, mirror: LiveCopy | None, result: Result, start: Checkpoint | None = None
) -> Result:
    """Run `job` from `start`, or from the beginning, and return its `result` as it ended.

    The caller holds the folder's lock. `mirror` is the run's copy in MLflow, if it has one.
    """
    folder.write_result(result)
    folder.write_config(job.config.to_yaml())
    folder.forget_metrics_after(start.progress.step if start else -1)
    mirrored = following(mirror, folder, result, job.config.settings.tracking.uri) if mirror else nullcontext()
    backend = job.config.settings.backend
    choices = choices_kept_in(folder.kernel_choices)
    with libraries_log_to(folder.log_file), use_backend(backend), choices, mirrored, undone_if_diverged(folder):
        try:
            log.info("Running %s from step %d", job.config.name, start.progress.step if start else 0)
            if job.data.summary:
                log.info("The data: %s", job.data.summary)
            with as_rank_zero(job, folder) as ranks:
                result = replace(result, hardware=describe_hardware(job, ranks.device, result.hardware))
                metrics = run_stages(job, folder, ranks, start, result.metrics)
            save_signature(job, folder)
            result = replace(result, status="finished", metrics=metrics, notes=job.notes(metrics))
        except Pruned as reason:
            result = replace(result, status="pruned", error=str(reason))
        except (Interrupted, KeyboardInterrupt) as stop:
            result = replace(result, status="killed", error=str(stop))
            raise Interrupted(f"{stop} To carry on: {folder.command('resume')}") from None
        except BackendRefused as refusal:  # which only the first call of an operator shows
            result = replace(result, status="failed", error=str(refusal))
            raise UserError(f"backend={backend}: {refusal}") from None
        except BaseException as error:
            result = replace(result, status="failed", error=str(error) if isinstance(error, RunError) else repr(error))
            log.info("The run failed.", exc_info=True)
            error.add_note(f"The run's log is {folder.log_file}")
            raise
        finally:
            result = replace(result, backends=backends_used(), ended=time.time())
            folder.write_result(result)
            log.info("The run ended as %s", result.status)
    return replace(result, model_uri=mirror.model_uri) if mirror else result
