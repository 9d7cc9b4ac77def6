"""An MLflow run as a copy of a run folder. Pushing is idempotent, so logging live and syncing later are one thing."""

import hashlib
import json
import logging
import re
import socket
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from lcx.config.overrides import Tree, flat_config
from lcx.core.errors import UserError
from lcx.records.folder import Result, RunFolder
from lcx.tracking.model import NAME, has_a_model, log_model, model_steps
from lcx.tracking.names import data_name, run_name
from lcx.tracking.store import StoreError, TrackingStore, open_store

if TYPE_CHECKING:
    from mlflow.entities import Run

log = logging.getLogger(__name__)

LONGEST_NAME = 240  # MLflow's limit, with room for a suffix
LONGEST_VALUE = 6000
DIGEST_LENGTH = 16  # MLflow takes at most 36 characters
STATUSES = {"running": "RUNNING", "finished": "FINISHED", "failed": "FAILED", "killed": "KILLED", "pruned": "KILLED"}

RUN_NAME = "mlflow.runName"
SWEEP_ID = "lcx.sweep_id"
CHANGED = "lcx.changed."
MAY_BE_CLEARED = ("lcx.error", "lcx.resumed_with")
RUNNING = "attributes.status = 'RUNNING'"

Tags = Mapping[str, str]


class Point(NamedTuple):
    """One value of a metric."""

    name: str
    step: int
    value: float


class Mirror:
    """The copy of one run folder in one store, where its id is `mlflow_id`."""

    def __init__(self, store: TrackingStore, folder: RunFolder, mlflow_id: str) -> None:
        self.store = store
        self.client = store.client
        self.folder = folder
        self.mlflow_id = mlflow_id
        self.read_up_to = 0
        run = self.client.get_run(mlflow_id)
        self.params = dict(run.data.params)
        self.clearable_tags = _clearable(run.data.tags)
        self.has_data = bool(run.inputs and run.inputs.dataset_inputs)
        self.logs_models = SWEEP_ID not in run.data.tags or bool(model_steps(run))
        """Of a sweep's runs, only one that has been its winner does."""
        self.model_uri: str | None = None
        self.logged = {
            Point(point.key, point.step, point.value)
            for key in run.data.metrics
            for point in self.client.get_metric_history(mlflow_id, key)
        }

    @classmethod
    def create(
        cls, store: TrackingStore, folder: RunFolder, config: Tree, started: float, tags: Tags | None = None
    ) -> Self:
        """A new MLflow run. It names its folder from the start, so that it can be closed if its process dies."""
        tags = {RUN_NAME: config["tracking"]["name"] or run_name(config), **_place_tags(folder), **(tags or {})}
        with store.reached():
            experiment = store.experiment_id(config["tracking"]["experiment"])
            for earlier in list(store.search(experiment, RUNNING)):
                if earlier.data.tags.items() >= _place_tags(folder).items():
                    _close_orphan(store, earlier)
            return cls(store, folder, store.client.create_run(experiment, int(started * 1000), tags).info.run_id)

    @classmethod
    def of(
        cls, store: TrackingStore, folder: RunFolder, tags: Tags | None = None, experiment: str | None = None
    ) -> Self:
        """The store's copy of an existing run, made with `tags` if need be. `experiment` replaces the run's own."""
        result = folder.read_result()
        config = folder.read_config()
        own = config["tracking"]["experiment"]
        config["tracking"]["experiment"] = experiment = experiment or own
        with store.reached():
            if run := store.find(experiment, result.run_id, anywhere=experiment == own):
                return cls(store, folder, run.info.run_id)
        return cls.create(store, folder, config, result.started, {**(tags or {}), "lcx.run_id": result.run_id})

    def push(self, result: Result) -> None:
        """Bring everything up to date: params, tags, data set, metrics, files, model and status."""
        self._push_description(result)
        self._push_data(result)
        self.read_up_to = 0  # the file may have been rewritten
        self.push_metrics()
        if result.status == "finished":
            self._show_final_metrics(result)
        folder = self.folder
        try:
            files = [folder.config_file, folder.result_file, folder.log_file, folder.figures, folder.tables]
            self.store.upload(self.mlflow_id, folder.path, [*files, folder.blocks_file])
            if self.logs_models:
                self.push_model(result)
        finally:
            self._push_status(result)

    def push_model(self, result: Result) -> bool:
        """Log the run's model. Returns whether the store now has one."""
        from mlflow.exceptions import MlflowException

        if not has_a_model(self.folder, result):
            return False
        try:
            log_model(self.store, self.client.get_run(self.mlflow_id), self.folder, result)
        except MlflowException as error:
            if error.error_code != "ENDPOINT_NOT_FOUND":
                raise
            log.warning("The run's model is not logged, since %s is older than MLflow 3.", self.store)
            return False
        self.model_uri = f"runs:/{self.mlflow_id}/{NAME}"
        return True

    def rename(self, name: str) -> None:
        with self.store.reached():
            self.client.update_run(self.mlflow_id, name=name)

    def _push_data(self, result: Result) -> None:
        from mlflow.entities import Dataset, DatasetInput, InputTag

        if self.has_data:
            return
        config = self.folder.read_config()
        path = config["data"].get("path")
        kind = "local" if path else "code"
        source = {"uri": str(path)} if path else {"tags": {"data": config["choices"]["data"]}}
        data = Dataset(data_name(config)[:LONGEST_NAME], result.data_hash[:DIGEST_LENGTH], kind, json.dumps(source))
        use = InputTag("mlflow.data.context", "evaluation" if result.parent_run_id else "training")
        self.client.log_inputs(self.mlflow_id, [DatasetInput(data, [use])])
        self.has_data = True

    def _push_status(self, result: Result) -> None:
        if result.status == "running":
            self.client.update_run(self.mlflow_id, "RUNNING")
        else:
            ended = result.ended or max(path.stat().st_mtime for path in self.folder.path.glob("[!.]*"))
            self.client.set_terminated(self.mlflow_id, STATUSES[result.status], int(ended * 1000))

    def _push_description(self, result: Result) -> None:
        from mlflow.entities import Param, RunTag

        params = as_params(flat_config(self.folder.read_config()))
        del params["tracking.name"]  # which is the run's name
        # MLflow's params cannot change, and a resumed run's settings can.
        changed = {f"{CHANGED}{key}": value for key, value in params.items() if self.params.get(key, value) != value}
        tags = {
            "lcx.run_id": result.run_id,
            **_place_tags(self.folder),
            "lcx.data_hash": result.data_hash,
            "lcx.config_hash": result.config_hash,
            "lcx.parent_run_id": result.parent_run_id,
            "lcx.status": result.status,
            "lcx.error": result.error,
            "lcx.headline": ",".join(result.headline),
            "lcx.costs": ",".join(result.costs),
            "lcx.directions": json.dumps(result.directions),
            **{f"lcx.source.{key}": digest for key, digest in result.source_hashes.items()},
            **{f"lcx.at_fit.{key}": str(value) for key, value in result.at_fit.items()},
            **{mlflow_name(f"lcx.default.{key}"): value for key, value in result.defaults.items()},
            "lcx.resumed_with": result.resumed_with,
            "mlflow.source.name": "lcx",
            "mlflow.source.git.commit": result.commit,
            **{f"lcx.version.{library}": version for library, version in result.versions.items()},
            **{f"lcx.hardware.{name}": value for name, value in result.hardware.items()},
            **{f"lcx.backend.{operator}": ",".join(used) for operator, used in result.backends.items()},
            **changed,
        }
        given = {key: str(value)[:LONGEST_VALUE] for key, value in tags.items() if value}
        new = {key: value for key, value in params.items() if key not in self.params}
        self.client.log_batch(
            self.mlflow_id,
            params=[Param(key, value) for key, value in new.items()],
            tags=[RunTag(key, value) for key, value in given.items()],
        )
        self.params |= new
        for outdated in self.clearable_tags - given.keys():
            self.client.delete_tag(self.mlflow_id, outdated)
        self.clearable_tags = _clearable(given)

    def push_metrics(self) -> None:
        """Log the metrics that the folder has gained since the last push."""
        rows, end = self.folder.read_metrics(self.read_up_to)
        points = [
            (Point(mlflow_name(key), row["step"], value), row["time"])
            for row in rows
            for key, value in row.items()
            if key not in ("step", "time")
        ]
        self._log([(point, moment) for point, moment in points if point not in self.logged])
        self.read_up_to = end

    def _show_final_metrics(self, result: Result) -> None:
        """MLflow shows a metric's value at its highest step, which may be a step that the run has since abandoned."""
        shown = self.client.get_run(self.mlflow_id).data.metrics
        step = 1 + max((point.step for point in self.logged), default=0)
        final = [Point(mlflow_name(name), step, value) for name, value in result.metrics.items()]
        self._log([(point, time.time()) for point in final if shown.get(point.name) != point.value])

    def _log(self, points: list[tuple[Point, float]]) -> None:
        """Log each point with its time, in seconds since 1970."""
        from mlflow.entities import Metric

        if points:
            metrics = [Metric(point.name, point.value, int(moment * 1000), point.step) for point, moment in points]
            self.client.log_batch(self.mlflow_id, metrics=metrics)
            self.logged |= {point for point, _ in points}


def sync(store: TrackingStore, folder: RunFolder, tags: Tags | None = None, experiment: str | None = None) -> Result:
    """Bring the store's copy of a run up to date, in its own experiment or else in `experiment`."""
    result = _result_as_it_stands(folder)
    with store.reached():
        Mirror.of(store, folder, tags, experiment).push(result)
    return result


def mark_failed(folder: RunFolder, error: str, uri: str | None, *, only_if_dead: bool = False) -> None:
    """End a run whose own process cannot say how it ended. If the store is away, `lcx sync` makes up for it."""
    if (result := folder.read_result()).status == "running" and not (only_if_dead and folder.is_live()):
        folder.write_result(replace(result, status="failed", error=error, ended=time.time()))
        with suppress(StoreError):
            if store := open_store(uri):
                sync(store, folder)


def close_dead_runs(store: TrackingStore) -> None:
    """A process killed outright cannot say so. Find this machine's such runs, and mark them."""
    with store.reached():
        experiments = [experiment.experiment_id for experiment in store.client.search_experiments()]
        for run in store.client.search_runs(experiments, RUNNING):
            tags = run.data.tags
            if tags.get("lcx.host") != socket.gethostname() or (folder := RunFolder(tags["lcx.run_dir"])).is_live():
                continue
            if _run_id_in(folder) == tags.get("lcx.run_id", run.info.run_id):
                Mirror(store, folder, run.info.run_id).push(_result_as_it_stands(folder))
            else:
                _close_orphan(store, run)


def _result_as_it_stands(folder: RunFolder) -> Result:
    """A run whose process has died is shown as killed."""
    is_live = folder.is_live()  # first, or a run that ends just now would seem killed
    result = folder.read_result()
    if result.status == "running" and not is_live:
        return replace(result, status="killed", error="Its process ended without warning.")
    return result


def _run_id_in(folder: RunFolder) -> str | None:
    with suppress(UserError):
        return folder.read_result().run_id if folder.holds_a_run() else None
    return None


def _close_orphan(store: TrackingStore, run: "Run") -> None:
    """End a run whose process is gone and whose folder no longer holds it. One that was never filled in is deleted."""
    store.client.set_terminated(run.info.run_id, "KILLED")
    if run.data.params:
        store.client.set_tag(run.info.run_id, "lcx.status", "killed")
    else:
        store.client.delete_run(run.info.run_id)


def _clearable(tags: Tags) -> set[str]:
    """Those of these tags that a run can lose again."""
    return {tag for tag in tags if tag in MAY_BE_CLEARED or tag.startswith(CHANGED)}


def _place_tags(folder: RunFolder) -> dict[str, str]:
    return {"lcx.run_dir": str(folder.path), "lcx.host": socket.gethostname()}


def as_params(values: Mapping[str, Any]) -> dict[str, str]:
    return {mlflow_name(key): str(value)[:LONGEST_VALUE] for key, value in values.items()}


def mlflow_name(name: str) -> str:
    """A name that MLflow accepts. One that had to change gets a hash, so that it stays distinct."""
    parts = (re.sub(r"[^\w.\- ]|^\.+$|^$", "_", part) for part in name.split("/"))
    safe = "/".join(parts)[:LONGEST_NAME]
    return name if safe == name else f"{safe}_{hashlib.sha256(name.encode()).hexdigest()[:6]}"
