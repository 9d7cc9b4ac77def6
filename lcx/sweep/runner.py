"""A sweep from start to end: the check, the trials, the finals, and the results."""

import math
import shlex
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

import yaml

from lcx.config.catalog import Catalog
from lcx.config.override_grammar import to_paste
from lcx.config.saved import to_repeat
from lcx.core.files import write_text
from lcx.report.comparison import Comparison, compare
from lcx.report.folders import read_folders
from lcx.report.output import write_default_page
from lcx.sweep import figures, finals, startup
from lcx.sweep.context import SweepContext
from lcx.sweep.finals import Final
from lcx.sweep.folder import SweepFolder, SweepRecord, TrialRecord
from lcx.sweep.plan import Plan
from lcx.sweep.pool import Pool, Workflow
from lcx.sweep.search import Search
from lcx.sweep.tracking import NullTracker, SweepTracker
from lcx.sweep.trials import run_trial
from lcx.sweep.winners import best_of_each_contestant, losses, pareto_front
from lcx.tracking.store import open_store

SAVING_SHARE = 0.02  # of the time, that rewriting sweep.json may take however many trials it lists


@dataclass(frozen=True)
class SweepResult:
    record: SweepRecord
    seeds: list[int]
    finals: list[Final]
    comparison: Comparison | None


def run_sweep(plan: Plan, folder: SweepFolder, pool: Pool, announce: Callable[[TrialRecord], None]) -> SweepResult:
    """Run a sweep until every trial has ended, on any machine. `announce` is told of each that ends on this one."""
    with ExitStack() as after_the_pool, pool:
        sweep = _Sweep(plan, folder, pool, announce)
        after_the_pool.callback(sweep.close)
        pool.work(sweep.next_trial, sweep.search.is_pending)
        return sweep.conclude()


def repeat_command(file: str, seeds: list[int], config_dirs: Iterable[str] = ()) -> str:
    grid = ["-m", f"seed={','.join(map(str, seeds))}"] if len(seeds) > 1 else []
    options = [shlex.quote(f"--config-dir={folder}") for folder in config_dirs]
    return " ".join(["lcx", *options, to_paste("+experiment", file), *grid])


class _Sweep:
    def __init__(self, plan: Plan, folder: SweepFolder, pool: Pool, announce: Callable[[TrialRecord], None]) -> None:
        self.plan = plan
        self.folder = folder
        self.pool = pool
        self.announce = announce
        checked = startup.check_against(folder, plan, pool)
        self.seeds, self.fresh_seeds = plan.seeds(checked.config["seed"])
        tracking = checked.config["tracking"]
        store = open_store(tracking["uri"])
        with folder.created():
            self.record = startup.begin(folder, plan, checked)
            self.search = Search(plan, folder, self.seeds)
            tracker = SweepTracker(store, folder, self.record, tracking["experiment"]) if store else NullTracker()
        self.context = SweepContext(
            plan, folder, tracker, tracking["uri"], self.record.config["format"], checked.stamps
        )
        self.next_save = 0.0
        self._save(status="running")

    def next_trial(self) -> Workflow | None:
        claimed = self.search.claim()
        return run_trial(self.context, self.search, claimed, self._note_trial) if claimed else None

    def conclude(self) -> SweepResult:
        is_contest = self.plan.contest is not None
        choose = best_of_each_contestant if is_contest else pareto_front
        winners = choose(self.search.records(), self.record.objective)
        if not winners:
            return SweepResult(self._save(status="failed"), self.seeds, [], None)
        if is_contest:
            tested = finals.fresh_runs(self.context, winners, self.fresh_seeds)
        else:
            tested = finals.own_runs(self.context, winners[0], self.seeds)
        finals.run_all(self.context, self.pool, tested)
        best = min(winners, key=lambda winner: self._mean_loss(winner, tested)) if is_contest else winners[0]
        fresh = [final.relative for final in tested if is_contest and self.folder.run(final.relative).holds_a_run()]
        with self.folder.lock:
            self._save(best=best, winners=winners, finals=fresh)
            self._write_best(best)
            figures.draw_all(self.record, self.search.studies, self.folder.figures)
            comparison = self._report(tested) if fresh else None
            lacks_a_contestant = is_contest and len(winners) < len(self.plan.studies)
            is_whole = all(final.metrics for final in tested) and not lacks_a_contestant
            return SweepResult(self._save(status="finished" if is_whole else "failed"), self.seeds, tested, comparison)

    def close(self) -> None:
        """Record how the sweep ended. The pool must have closed, so that stopped runs have saved."""
        with self.folder.lock, self.context.tracker.tolerating_errors():
            record = self._save()
            if record.status == "running" and all(trial.state != "RUNNING" for trial in record.trials):  # elsewhere
                record = self._save(status="killed")
            self.context.tracker.close(record)

    def _note_trial(self, trial: TrialRecord) -> None:
        if (began := time.monotonic()) > self.next_save:
            self._save(status="running", best=None, winners=[], finals=[])  # a smaller budget's no longer stand
            self.next_save = began + (time.monotonic() - began) / SAVING_SHARE
        self.announce(trial)

    def _save(self, **changes: Any) -> SweepRecord:
        with self.folder.lock:
            self.record = replace(self.folder.read(), trials=self.search.records(), **changes)
            self.folder.write(self.record)
        return self.record

    def _mean_loss(self, winner: TrialRecord, tested: list[Final]) -> float:
        """A winner's mean validation loss over its finals. A contestant with a failed final comes last."""
        scores = [final.metrics for final in tested if final.winner is winner]
        return fmean(losses(metrics, self.record.objective)[0] if metrics else math.inf for metrics in scores)

    def _write_best(self, best: TrialRecord) -> None:
        config = to_repeat(self.folder.run(best.runs[0]).read_config())
        header = f"# Trial {best.name}. To repeat it: {repeat_command('best.yaml', self.seeds)}\n"
        write_text(self.folder.best_file, header + yaml.safe_dump(config, sort_keys=False, allow_unicode=True))

    def _report(self, tested: list[Final]) -> Comparison:
        """Compare the finals, on the test's counterpart of the objective where it has one."""
        metric = next(iter(self.record.objective)).replace("val/", "test/", 1)
        is_scored = any(metric in (final.metrics or ()) for final in tested)
        runs = read_folders([self.folder.path])
        comparison = compare(runs, Catalog(self.plan.config_dirs), metrics=[metric] if is_scored else [])
        write_default_page(comparison, self.folder.path)
        return comparison
