"""A sweep in MLflow: a parent run with a child for each trial, under which lie a trial's seeds if it has several."""

import logging
import re
import shlex
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from mlflow.entities import Metric, Param, Run, RunTag

from lcx.sweep.folder import SweepFolder, SweepRecord, TrialRecord
from lcx.tracking import sync as run_sync
from lcx.tracking.names import LONGEST_RUN_NAME, in_short
from lcx.tracking.store import TrackingStore

log = logging.getLogger(__name__)

PARENT = "mlflow.parentRunId"
NAME = run_sync.RUN_NAME
STATUSES = {"COMPLETE": "FINISHED", "FAIL": "FAILED", "PRUNED": "KILLED"}


class NullTracker:
    """The tracker of a sweep that has no store, which does nothing."""

    def trial_tags(self, name: str, seeds: int) -> dict[str, str]:
        """The tags for each of a trial's runs."""
        return {}

    def final_tags(self, relative: str) -> dict[str, str]:
        return {}

    def close_trial(self, trial: TrialRecord) -> str | None:
        """Show how a trial ended. Returns its run's id."""
        return None

    def close(self, record: SweepRecord) -> None:
        """Make up for whatever the store has missed, and end the parent."""

    def tolerating_errors(self) -> AbstractContextManager[None]:
        return nullcontext()


class SweepTracker(NullTracker):
    """A sweep's runs in MLflow. They can be rebuilt from the folder, so an update that fails costs only a warning."""

    def __init__(self, store: TrackingStore, folder: SweepFolder, record: SweepRecord, experiment: str) -> None:
        self.store = store
        self.client = store.client
        self.folder = folder
        self.sweep_id = record.sweep_id
        self.experiment = experiment
        self.has_warned = False
        with store.reached():
            self.experiment_id = store.experiment_id(experiment)
            self.parent_id = self._run_tagged({"lcx.sweep": self.sweep_id}, {NAME: f"sweep {record.name}"})
            self.client.update_run(self.parent_id, "RUNNING")

    def trial_tags(self, name: str, seeds: int) -> dict[str, str]:
        if seeds == 1:
            return self._child_tags(f"trial {name}") | {"lcx.trial": name}
        tags = {run_sync.SWEEP_ID: self.sweep_id, "lcx.trial": name}
        with self.tolerating_errors():
            tags[PARENT] = self._child(name)
        return tags

    def final_tags(self, relative: str) -> dict[str, str]:
        return self._child_tags(f"final {relative.removeprefix('finals/')}")

    def close_trial(self, trial: TrialRecord) -> str:
        run_id = self._child(trial.name)
        note = {"PRUNED": " (pruned)", "FAIL": " (failed)"}.get(trial.state, "")
        name = " ".join([f"trial {trial.name}{note}", *in_short(trial.params, digits=3).values()])[:LONGEST_RUN_NAME]
        tags = {"lcx.trial_state": trial.state, NAME: name} | ({"lcx.error": trial.error} if trial.error else {})
        run = self.client.get_run(run_id)
        is_bare = "lcx.run_id" not in run.data.tags  # it stands for several seeds, or for a run that never began
        self.client.log_batch(
            run_id,
            metrics=_metrics(trial.values, run.info.start_time, 0) if is_bare else [],
            params=[Param(*item) for item in run_sync.as_params(trial.params).items()] if is_bare else [],
            tags=[RunTag(key, value[: run_sync.LONGEST_VALUE]) for key, value in tags.items()],
        )
        if run.info.status != STATUSES[trial.state]:
            self.client.set_terminated(run_id, STATUSES[trial.state])
        return run_id

    def close(self, record: SweepRecord) -> None:
        runs = list(self.store.search(self.experiment_id, _condition({run_sync.SWEEP_ID: self.sweep_id})))
        if record.status in ("finished", "failed"):
            self._close_empty_runs(runs)
        self._enter_missing(record, runs)
        best = record.best
        tags = {"lcx.sweep_dir": str(self.folder.path), "lcx.best_trial": best.name if best else ""}
        tags |= {"lcx.best_params": str(best.params if best else "")[: run_sync.LONGEST_VALUE]}
        values = {f"best/{metric}": value for metric, value in (best.values if best else {}).items()}
        now = int(self.folder.record_file.stat().st_mtime * 1000)
        self.client.log_batch(
            self.parent_id, _metrics(values, now, len(record.trials)), tags=[RunTag(*item) for item in tags.items()]
        )
        files = [self.folder.record_file, self.folder.best_file, self.folder.path / "report.html", self.folder.figures]
        self.store.upload(self.parent_id, self.folder.path, files)
        if record.status != "running":
            self.client.set_terminated(self.parent_id, run_sync.STATUSES[record.status])
        if best:
            self._log_winners_model(best, record.finals)

    @contextmanager
    def tolerating_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception:  # MLflow passes on whatever its HTTP client or database driver raises
            if not self.has_warned:
                command = shlex.join(["lcx", "sync", str(self.folder.path)])
                log.warning("MLflow at %s is behind. Later, run: %s", self.store, command)
            self.has_warned = True

    def _log_winners_model(self, best: TrialRecord, finals: list[str]) -> None:
        """Log the model of the winner's first tested run. To take its best seed would be to select on the test."""
        tested = [relative for relative in finals if relative.startswith(f"finals/{best.name}/")] or best.runs
        folder = self.folder.run(tested[0])
        if not folder.holds_a_run():
            return
        result = folder.read_result()
        run = self.store.find(self.experiment, result.run_id, anywhere=False)
        if run and (mirror := run_sync.Mirror(self.store, folder, run.info.run_id)).push_model(result):
            self.client.set_tag(self.parent_id, "lcx.best_model", mirror.model_uri)

    def _child_tags(self, name: str) -> dict[str, str]:
        return {PARENT: self.parent_id, NAME: name, run_sync.SWEEP_ID: self.sweep_id}

    def _child(self, name: str) -> str:
        return self._run_tagged({PARENT: self.parent_id, "lcx.trial": name}, self._child_tags(f"trial {name}"))

    def _run_tagged(self, identity: dict[str, str], other_tags: dict[str, str]) -> str:
        """The id of the latest run with the tags of `identity`, or of a new one."""
        found = self.client.search_runs([self.experiment_id], _condition(identity), max_results=1)
        run = found[0] if found else self.client.create_run(self.experiment_id, tags=identity | other_tags)
        return run.info.run_id

    def _close_empty_runs(self, runs: list[Run]) -> None:
        """End the empty runs of processes that were killed just after MLflow had made them."""
        for run in runs:
            if run.info.status == "RUNNING" and not {"lcx.run_id", "lcx.trial_state"} & run.data.tags.keys():
                self.client.set_terminated(run.info.run_id, "KILLED")
                if not any(other.data.tags.get(PARENT) == run.info.run_id for other in runs):
                    self.client.delete_run(run.info.run_id)

    def _enter_missing(self, record: SweepRecord, runs: list[Run]) -> None:
        statuses = {run.data.tags.get("lcx.run_id"): run.data.tags.get("lcx.status") for run in runs}
        closed = {run.data.tags.get("lcx.trial") for run in runs if "lcx.trial_state" in run.data.tags}

        def is_behind(relative: str) -> bool:
            result = folder.read_result() if (folder := self.folder.run(relative)).holds_a_run() else None
            return result is not None and (result.status == "running" or statuses.get(result.run_id) != result.status)

        for trial in record.trials:
            for relative in filter(is_behind, trial.runs):
                self._sync(relative, self.trial_tags(trial.name, len(trial.runs)))
            if trial.state in STATUSES and trial.name not in closed:
                self.close_trial(trial)
        for relative in filter(is_behind, record.finals):
            self._sync(relative, self.final_tags(relative))

    def _sync(self, relative: str, tags: dict[str, str]) -> None:
        run_sync.sync(self.store, self.folder.run(relative), tags, self.experiment)


def sync(store: TrackingStore, folder: SweepFolder, experiment: str | None = None) -> SweepRecord:
    """Enter a sweep with all of its runs, or bring its entry up to date. `experiment` replaces the sweep's own."""
    record = folder.read()
    with store.reached():
        SweepTracker(store, folder, record, experiment or record.config["tracking"]["experiment"]).close(record)
    return record


def _condition(tags: dict[str, str]) -> str:
    """A search filter for these tags. Their values are lcx's own names, unless a stranger wrote sweep.json."""
    plain = {key: re.sub(r"[^\w./-]", "_", value) for key, value in tags.items()}
    return " and ".join(f"tags.`{key}` = '{value}'" for key, value in plain.items())


def _metrics(values: dict[str, float], time: int, step: int) -> list[Metric]:
    return [Metric(run_sync.mlflow_name(name), value, time, step) for name, value in values.items()]
