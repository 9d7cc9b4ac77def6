"""Finding runs in an MLflow experiment."""

import logging
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from mlflow import MlflowClient
from mlflow.entities import Run

from lcx.core.errors import UserError, suggest
from lcx.report.record import Curves, Record
from lcx.run.store import Store

log = logging.getLogger(__name__)

CHANGED = "lcx.changed."


@dataclass(frozen=True, kw_only=True, eq=False)
class TrackedRecord(Record):
    client: MlflowClient
    mlflow_id: str

    @classmethod
    def of(cls, run: Run, client: MlflowClient) -> Self:
        tags = run.data.tags
        changed = {key.removeprefix(CHANGED): value for key, value in tags.items() if key.startswith(CHANGED)}
        return cls(
            client=client,
            mlflow_id=run.info.run_id,
            name=f"{run.info.run_name} ({run.info.run_id[:8]})",
            note=tags.get("mlflow.note.content", ""),
            status=tags["lcx.status"],
            error=tags.get("lcx.error"),
            settings=run.data.params | changed,
            metrics=run.data.metrics,
            headline=tags["lcx.headline"].partition(",")[0],
            data_hash=tags["lcx.data_hash"],
            is_rescored="lcx.parent_run_id" in tags,
            started=run.info.start_time / 1000,
        )

    def curves(self, metrics: list[str]) -> Curves:
        histories = {name: self.client.get_metric_history(self.mlflow_id, name) for name in metrics}
        return {name: sorted((point.step, point.value) for point in points) for name, points in histories.items()}

    def figures(self) -> dict[str, bytes]:
        with tempfile.TemporaryDirectory() as scratch:
            if self.client.list_artifacts(self.mlflow_id, "figures"):
                self.client.download_artifacts(self.mlflow_id, "figures", scratch)
            return {file.stem: file.read_bytes() for file in sorted(Path(scratch).glob("figures/*.png"))}


def read_experiment(store: Store, name: str) -> list[Record]:
    """Its runs, oldest first. Sweeps' trials count only where there is nothing else: they have seen no test."""
    with store.reached():
        if (experiment := store.client.get_experiment_by_name(name)) is None:
            names = [known.name for known in store.client.search_experiments()]
            raise UserError(f"The store at {store} has no experiment {name}. {suggest(name, names)}")
        runs = [run for run in store.search(experiment.experiment_id) if "lcx.headline" in run.data.tags]
    if not runs:
        raise UserError(f"The experiment {name} holds no run of lcx's. `lcx sync RUN_DIR...` enters them.")
    chosen = [run for run in runs if "lcx.trial" not in run.data.tags] or runs
    if len(chosen) < len(runs):
        log.warning("Left out %d trials of sweeps. To see them, report on a sweep's folder.", len(runs) - len(chosen))
    return [TrackedRecord.of(run, store.client) for run in sorted(chosen, key=lambda run: run.info.start_time)]
