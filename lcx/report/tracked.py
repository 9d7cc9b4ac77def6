"""Finding runs in an MLflow experiment."""

import json
import logging
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from mlflow.entities import Run

from lcx.config.migration import migrated_params
from lcx.core.errors import UserError, suggest
from lcx.core.metrics import Directions
from lcx.records.blocks import Blocks, read_blocks
from lcx.records.folder import BLOCKS_FILE
from lcx.records.migration import costs_of_format_1, directions_of_format_1
from lcx.report.record import Curves, Record, without_untested_trials
from lcx.tracking.store import TrackingStore
from lcx.tracking.sync import mlflow_name

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True, eq=False)
class TrackedRecord(Record):
    store: TrackingStore
    mlflow_id: str

    @classmethod
    def of(cls, run: Run, store: TrackingStore) -> Self:
        tags = run.data.tags
        return cls(
            store=store,
            mlflow_id=run.info.run_id,
            name=f"{run.info.run_name} ({run.info.run_id[:8]})",
            note=tags.get("mlflow.note.content", ""),
            status=tags["lcx.status"],
            error=tags.get("lcx.error"),
            settings=migrated_params(run.data.params | _under("lcx.changed.", tags)),
            source_hashes=_under("lcx.source.", tags),
            defaults=_under("lcx.default.", tags),
            is_evaluation="lcx.parent_run_id" in tags,
            at_fit=_under("lcx.at_fit.", tags),
            resumed_with=tags.get("lcx.resumed_with", ""),
            metrics=run.data.metrics,
            headline=tags["lcx.headline"].partition(",")[0],
            data_hash=tags["lcx.data_hash"],
            directions=_directions(run),
            costs=_costs(run),
            is_trial="lcx.trial" in tags,
            started=run.info.start_time / 1000,
        )

    def read_blocks(self) -> dict[str, Blocks]:
        with tempfile.TemporaryDirectory() as scratch:
            with self.store.reached():
                self.store.download(self.mlflow_id, BLOCKS_FILE, scratch)
            return {mlflow_name(name): each for name, each in read_blocks(Path(scratch, BLOCKS_FILE)).items()}

    def curves(self, metrics: list[str]) -> Curves:
        histories = {name: self.store.client.get_metric_history(self.mlflow_id, name) for name in metrics}
        return {name: sorted((point.step, point.value) for point in points) for name, points in histories.items()}

    def figures(self) -> dict[str, bytes]:
        with tempfile.TemporaryDirectory() as scratch:
            self.store.download(self.mlflow_id, "figures", scratch)
            return {file.stem: file.read_bytes() for file in sorted(Path(scratch).glob("figures/*.png"))}


def read_experiment(store: TrackingStore, name: str) -> list[Record]:
    """The runs of the MLflow experiment `name`, oldest first."""
    with store.reached():
        if (experiment := store.client.get_experiment_by_name(name)) is None:
            names = [known.name for known in store.client.search_experiments()]
            raise UserError(f"The store at {store} has no experiment {name}. {suggest(name, names)}")
        own = [run for run in store.search(experiment.experiment_id) if "lcx.data_hash" in run.data.tags]
    runs = sorted((run for run in own if "lcx.headline" in run.data.tags), key=lambda run: run.info.start_time)
    if len(runs) < len(own):
        log.warning(
            "Left out %d runs whose tags are incomplete. `lcx sync RUN_DIR...` adds them.", len(own) - len(runs)
        )
    if not runs:
        raise UserError(f"The experiment {name} holds no run of lcx's. `lcx sync RUN_DIR...` enters them.")
    return without_untested_trials([TrackedRecord.of(run, store) for run in runs])


def _directions(run: Run) -> Directions:
    tags = run.data.tags
    if "lcx.directions" in tags:
        return json.loads(tags["lcx.directions"])
    return directions_of_format_1(run.data.params["task"], tags.get("lcx.higher_is_better", "").split(","))


def _costs(run: Run) -> list[str]:
    if "lcx.costs" in run.data.tags:
        return run.data.tags["lcx.costs"].split(",")
    return costs_of_format_1(run.data.params["task"], run.data.metrics)


def _under(prefix: str, tags: dict[str, str]) -> dict[str, str]:
    return {key.removeprefix(prefix): value for key, value in tags.items() if key.startswith(prefix)}
