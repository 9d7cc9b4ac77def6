"""Logging a finished run's model, so that `runs:/RUN_ID/model` loads it.

A logged model never changes, since it may have been registered. A run that finishes again logs another one, and
MLflow takes a run's latest.
"""

import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from lcx.records.folder import Result, RunFolder
from lcx.records.summary import SPLITS
from lcx.tracking.model_files import RUN, write_model_files
from lcx.tracking.store import TrackingStore, local_folder, may_be_sent

if TYPE_CHECKING:
    from mlflow.entities import LoggedModel, Run

NAME = "model"
RUN_ENDED = "lcx.run_ended"
"""The tag that says from which of a run's endings a model comes."""


def has_a_model(folder: RunFolder, result: Result) -> bool:
    """Whether the run has finished, can predict, and still has its weights."""
    if result.status != "finished" or not zipfile.is_zipfile(folder.best):
        return False
    if not all(may_be_sent(file, folder.path) for file in (folder.best, folder.signature_file)):
        return False
    config = folder.read_config()
    # A run of format 1 has no signature. Every task of lcx's own could predict then.
    return folder.signature_file.is_file() or (config["format"] == 1 and "_target_" not in config["task"])


def log_model(store: TrackingStore, run: "Run", folder: RunFolder, result: Result) -> None:
    """Log the model of a run that `has_a_model`, unless its copy in the store, `run`, has that one already."""
    from mlflow.entities import LoggedModelOutput

    client = store.client
    run_id = run.info.run_id
    earlier = _models_of(store, run)
    if any(model.status == "READY" and model.tags.get(RUN_ENDED) == str(result.ended) for model in earlier):
        return
    for model in earlier:
        if model.status != "READY":  # its process was killed
            client.delete_logged_model(model.model_id)
    params = {key: value for key, value in run.data.params.items() if not key.startswith("tracking.")}
    tags = {RUN_ENDED: str(result.ended), "mlflow.source.name": "lcx"}
    model = client.create_logged_model(run.info.experiment_id, NAME, run_id, tags, params)
    try:
        # Of a run's models, `register_model` takes the latest of those at the highest step.
        steps = [int(result.metrics.get("cost/steps", 0)), *model_steps(run)]
        client.log_outputs(run_id, [LoggedModelOutput(model.model_id, max(steps))])
        _upload(store, model, run_id, folder, result)
        _link_scores(store, model, run, result)
        client.finalize_logged_model(model.model_id, "READY")
    except BaseException:
        with suppress(Exception):  # if the store has gone, the next attempt deletes it
            client.delete_logged_model(model.model_id)
        raise


def model_steps(run: "Run") -> list[int]:
    """The step of each model that a run has logged."""
    return [output.step for output in run.outputs.model_outputs] if run.outputs else []


def _models_of(store: TrackingStore, run: "Run") -> list["LoggedModel"]:
    """The models that lcx has logged for a run. Any that a user has added are left alone."""
    condition = f"source_run_id = '{run.info.run_id}'"
    found = store.client.search_logged_models([run.info.experiment_id], condition)
    return [model for model in found if RUN_ENDED in model.tags]


def _upload(store: TrackingStore, model: "LoggedModel", run_id: str, folder: RunFolder, result: Result) -> None:
    store.require_consent_to(model.artifact_location)
    with tempfile.TemporaryDirectory(prefix="lcx-") as scratch:
        write_model_files(Path(scratch), folder, result, model.model_id, run_id)
        if not _link_weights(model, folder):
            RunFolder(Path(scratch, RUN)).best.symlink_to(folder.best)  # which MLflow follows
        store.client.log_model_artifacts(model.model_id, scratch)


def _link_weights(model: "LoggedModel", folder: RunFolder) -> bool:
    """Share the run's file of weights, if that is possible. lcx replaces that file, and never writes into it."""
    home = local_folder(model.artifact_location)
    if home is None:
        return False
    weights = RunFolder(home / RUN).best
    weights.parent.mkdir(parents=True)
    try:
        weights.hardlink_to(folder.best.resolve())
    except OSError:  # another file system, or one without hard links
        return False
    return True


def _link_scores(store: TrackingStore, model: "LoggedModel", run: "Run", result: Result) -> None:
    """Show the headline scores beside the model. Logging a run's own points again adds none to its curves."""
    from mlflow.entities import Metric

    names = [name for split in SPLITS for each in result.headline if (name := f"{split}/{each}") in run.data.metrics]
    histories = [store.client.get_metric_history(run.info.run_id, name) for name in names]
    latest = [max(history, key=lambda point: (point.step, point.timestamp)) for history in histories]
    scores = [Metric(each.key, each.value, each.timestamp, each.step, model_id=model.model_id) for each in latest]
    store.client.log_batch(run.info.run_id, metrics=scores)
