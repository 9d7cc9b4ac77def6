"""Choosing the best epoch by the task's monitored metric."""

import logging
import math
from collections.abc import Mapping

from lcx.config.settings import Settings
from lcx.core.errors import UserError, suggest
from lcx.core.metrics import direction_of
from lcx.core.task import Task
from lcx.records.checkpoint import FitState

log = logging.getLogger("lcx.run.recorder")  # whose lines the terminal shows, where no bar can move


def monitored_score(task: Task, metrics: Mapping[str, float]) -> float:
    """The value of the task's `monitor` among a validation's metrics."""
    if task.monitor not in metrics:
        hint = suggest(task.monitor, metrics) if metrics else "It reports nothing."
        raise UserError(f"The task's monitor is {task.monitor}, which validation does not report. {hint}")
    return metrics[task.monitor]


def note_validation(state: FitState, task: Task, metrics: Mapping[str, float], settings: Settings) -> bool:
    """Bring the best score and the count for early stopping up to date. Returns whether this epoch is the best yet."""
    score = monitored_score(task, metrics)
    log.info("Step %d of %d: %s %.6f", state.step, state.planned_steps, task.monitor, score)
    sign = 1 if direction_of(task.directions, task.monitor).higher_is_better else -1
    gain = math.inf if state.best_score is None else sign * (score - state.best_score)
    state.stale_epochs = 0 if gain > settings.early_stopping.min_delta else state.stale_epochs + 1
    if gain > 0:
        state.best_score = score
        state.best_step = state.step
    return gain > 0


def is_out_of_time(state: FitState, settings: Settings) -> bool:
    return state.seconds >= (settings.trainer.max_time or math.inf)


def has_stopped_early(state: FitState, settings: Settings) -> bool:
    """Whether a fit has run out of patience or of time, or a callback has ended it."""
    is_stale = state.stale_epochs >= (settings.early_stopping.patience or math.inf)
    return is_stale or state.stopped_by_callback or is_out_of_time(state, settings)


def progress_note(state: FitState, task: Task) -> str:
    """What stands beside the progress bar."""
    return "" if state.best_score is None else f"best {task.monitor} {state.best_score:.4f}"
