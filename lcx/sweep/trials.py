"""A trial, from its claim to its record."""

from collections.abc import Callable, Generator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from statistics import fmean

from optuna.exceptions import UpdateFinishedTrialError

from lcx.sweep.context import SweepContext
from lcx.sweep.folder import TrialRecord
from lcx.sweep.messages import Outcome
from lcx.sweep.pool import Assignment, Workflow
from lcx.sweep.search import ClaimedTrial, Search

MAX_FAILED_STARTS = 3
GIVEN_UP = Outcome("died", error=f"The sweep was killed {MAX_FAILED_STARTS} times at the same point of this trial.")


def run_trial(
    context: SweepContext, search: Search, claimed: ClaimedTrial, announce: Callable[[TrialRecord], None]
) -> Workflow:
    try:
        outcomes = yield from _run_seeds(context, search, claimed)
        with suppress(UpdateFinishedTrialError):  # another machine took this one for dead, and has finished it
            record = _scored(search.record_of(claimed), outcomes, search.metrics)
            search.tell(claimed, replace(record, run_id=_close_in_mlflow(context, record)))
            announce(search.record_of(claimed))
    finally:
        search.release(claimed)


def _run_seeds(
    context: SweepContext, search: Search, claimed: ClaimedTrial
) -> Generator[Assignment, Outcome, list[Outcome]]:
    """Run a trial's seeds in turn. Only the first can be pruned, and the others run only if it is not."""
    if _keeps_crashing(context, claimed):
        for relative in claimed.runs:
            context.record_death(relative, GIVEN_UP)
        return [GIVEN_UP]
    outcomes: list[Outcome] = []
    tags = context.tracker.trial_tags(claimed.name, len(search.seeds))
    for relative, seed in zip(claimed.runs, search.seeds, strict=True):
        pruner = None if outcomes else partial(search.reason_to_prune, claimed)
        outcomes.append((yield from context.run(relative, claimed.point | {"seed": seed}, tags, pruner=pruner)))
        if outcomes[-1].status != "finished":
            break
    return outcomes


def _keeps_crashing(context: SweepContext, claimed: ClaimedTrial) -> bool:
    """Whether a trial has taken the whole sweep down several times without progress. This start is counted."""
    checkpoints = [context.folder.run(relative).last for relative in claimed.runs]
    progress = max((path.stat().st_mtime for path in checkpoints if path.exists()), default=0)
    starts = claimed.trial.user_attrs.get("starts", [])
    claimed.trial.set_user_attr("starts", [*starts, progress][-MAX_FAILED_STARTS:])
    return starts.count(progress) == MAX_FAILED_STARTS


def _scored(record: TrialRecord, outcomes: list[Outcome], objectives: list[str]) -> TrialRecord:
    if (last := outcomes[-1]).status != "finished":
        return replace(record, state="PRUNED" if last.status == "pruned" else "FAIL", error=last.error)
    if missing := [metric for metric in objectives if any(metric not in outcome.value for outcome in outcomes)]:
        return replace(record, state="FAIL", error=f"Its run reported no {missing[0]}.")
    means = {key: fmean(outcome.value[key] for outcome in outcomes) for key in (*objectives, "cost/train_seconds")}
    values = {metric: means[metric] for metric in objectives}
    return replace(record, state="COMPLETE", values=values, fit_seconds=means["cost/train_seconds"])


def _close_in_mlflow(context: SweepContext, record: TrialRecord) -> str | None:
    """End a trial in MLflow. Returns the id of the trial's one run, or of the run that stands for it."""
    run_id = None
    with context.tracker.tolerating_errors():
        run_id = context.tracker.close_trial(record)
    first = context.folder.run(record.runs[0])
    return first.read_result().run_id if len(record.runs) == 1 and first.holds_a_run() else run_id
