"""A trial, from its claim to its record."""

from collections.abc import Callable, Generator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from statistics import fmean

from optuna.exceptions import UpdateFinishedTrialError

from lcx.sweep.folder import TrialRecord
from lcx.sweep.orders import Outcome
from lcx.sweep.pool import Assignment, Job
from lcx.sweep.search import Claimed, Search
from lcx.sweep.site import Site

MOST_FRUITLESS_STARTS = 3
HOPELESS = Outcome("died", error=f"The sweep was killed {MOST_FRUITLESS_STARTS} times at the same point of this trial.")


def run_trial(site: Site, search: Search, claimed: Claimed, announce: Callable[[TrialRecord], None]) -> Job:
    try:
        outcomes = yield from _run_seeds(site, search, claimed)
        with suppress(UpdateFinishedTrialError):  # another machine took this one for dead, and has finished it
            record = _scored(search.record_of(claimed), outcomes, search.metrics)
            search.tell(claimed, replace(record, run_id=_close_in_mlflow(site, record)))
            announce(search.record_of(claimed))
    finally:
        search.let_go(claimed)


def _run_seeds(site: Site, search: Search, claimed: Claimed) -> Generator[Assignment, Outcome, list[Outcome]]:
    """Only the first seed can be pruned, and the others run only if it is not."""
    if _is_hopeless(site, claimed):
        for relative in claimed.runs:
            site.record_death(relative, HOPELESS)
        return [HOPELESS]
    outcomes: list[Outcome] = []
    tags = site.mirror.trial_tags(claimed.name, len(search.seeds))
    for relative, seed in zip(claimed.runs, search.seeds, strict=True):
        judge = None if outcomes else partial(search.judge, claimed)
        outcomes.append((yield from site.run(relative, claimed.point | {"seed": seed}, tags, judge=judge)))
        if outcomes[-1].status != "finished":
            break
    return outcomes


def _is_hopeless(site: Site, claimed: Claimed) -> bool:
    """A trial that takes the whole machine down each time must not be tried for ever."""
    checkpoints = [site.folder.run(relative).last for relative in claimed.runs]
    progress = max((path.stat().st_mtime for path in checkpoints if path.exists()), default=0)
    starts = claimed.trial.user_attrs.get("starts", [])
    claimed.trial.set_user_attr("starts", [*starts, progress][-MOST_FRUITLESS_STARTS:])
    return starts.count(progress) == MOST_FRUITLESS_STARTS


def _scored(record: TrialRecord, outcomes: list[Outcome], objectives: list[str]) -> TrialRecord:
    if (last := outcomes[-1]).status != "finished":
        return replace(record, state="PRUNED" if last.status == "pruned" else "FAIL", error=last.error)
    if missing := [metric for metric in objectives if any(metric not in outcome.value for outcome in outcomes)]:
        return replace(record, state="FAIL", error=f"Its run reported no {missing[0]}.")
    means = {key: fmean(outcome.value[key] for outcome in outcomes) for key in (*objectives, "cost/train_seconds")}
    values = {metric: means[metric] for metric in objectives}
    return replace(record, state="COMPLETE", values=values, fit_seconds=means["cost/train_seconds"])


def _close_in_mlflow(site: Site, record: TrialRecord) -> str | None:
    """Returns the id of the trial's one run, or else of the run that stands for it."""
    run_id = None
    with site.mirror.forgiving():
        run_id = site.mirror.close_trial(record)
    first = site.folder.run(record.runs[0])
    return first.read_result().run_id if len(record.runs) == 1 and first.holds_a_run() else run_id
