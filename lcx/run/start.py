"""The three ways to start executing: a new run, a resumed one, and a saved one scored again."""

import os
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from lcx.core.errors import UserError
from lcx.run import provenance
from lcx.run.catalog import Catalog
from lcx.run.checkpoint import Checkpoint
from lcx.run.compose import changed_keys, recompose
from lcx.run.config import Config
from lcx.run.execute import Job, execute
from lcx.run.folder import WHERE_RESULTS_GO, Result, RunFolder
from lcx.run.initial import initialise, saved_weights
from lcx.run.logs import libraries_log_to
from lcx.run.mirror import Mirror, Tags
from lcx.run.overrides import Override
from lcx.run.settings import Tracking
from lcx.run.signals import interruptible
from lcx.run.status import Watcher, unwatched
from lcx.run.store import Store, database_of, resolve_uri

# What can change without making it another run, or moving the borders of its steps and epochs.
RESUME_MAY_SET = (
    *("backend", "stages", "tracking.uri", "data.path", "data.eval_batch_size", "optimizer.lr"),
    *("trainer.max_*", "trainer.accelerator", "trainer.devices", "trainer.num_nodes", "trainer.gradient_clip_val"),
    *("trainer.compile", "trainer.activation_checkpointing", "early_stopping.*", "checkpoint.*"),
)
# What can change without the new run's config misdescribing its weights.
EVALUATE_MAY_SET = (
    *("data", "data.*", "task.*", "attention.*", "memory", "memory.*", "parallel"),
    *("backend", "stages", "output_dir", "tracking.*"),
    *("trainer.accelerator", "trainer.devices", "trainer.num_nodes", "trainer.precision", "trainer.compile"),
)


@contextmanager
def quietly() -> Iterator[None]:
    with interruptible(), libraries_log_to(None):
        yield


def check(config: Config, watch: Watcher = unwatched) -> Job:
    """Everything that can be known of a new run without running it."""
    _require_stages(config, fit=True)
    with quietly():
        job = Job.build(config, watch, _first_weights(config))
        initialise(job.task, job.data, config)
        return job


def launch(config: Config, watch: Watcher = unwatched, tags: Tags | None = None) -> Result:
    """`tags` go on the run in MLflow."""
    _require_stages(config, fit=True)
    return _start_new(config, watch, tags=tags)


def resume(
    path: str | Path, overrides: Sequence[Override], catalog: Catalog, *, trust: bool, watch: Watcher = unwatched
) -> Result:
    folder = RunFolder.existing(path)
    require_keys(overrides, RESUME_MAY_SET, "resume")
    with quietly(), folder.locked():
        if (before := folder.read_result()).status == "finished" and not overrides:
            return before
        saved = _saved_config(folder, keep_server=True)
        config = recompose(saved, overrides, catalog, trust=trust)
        if "test" in saved["stages"] and "test" not in config.settings.stages:
            raise UserError("resume can add the test stage, but not take it away.")
        return _go_on(folder, config, watch)


def carry_on(
    config: Config, watch: Watcher = unwatched, tags: Tags | None = None, may_differ: Sequence[str] = WHERE_RESULTS_GO
) -> Result:
    """Launch the run in `output_dir`, or do what is left of it. It may add the test stage."""
    folder = RunFolder(str(config.settings.output_dir))
    folder.forget_false_start()
    if not folder.holds_a_run():
        return launch(config, watch, tags)
    with quietly(), folder.locked():
        before, saved = folder.read_result(), folder.read_config()
        if changed := changed_keys(saved, config, ["stages", *may_differ]):
            raise UserError(f"{folder.path} already holds a run with another {changed[0]}. Choose another folder.")
        if before.status == "finished" and set(saved["stages"]) >= set(config.settings.stages):
            return before
        return _go_on(folder, config.with_settings(output_dir=str(folder.path)), watch, tags)


def evaluate(
    path: str | Path, overrides: Sequence[Override], catalog: Catalog, *, trust: bool, watch: Watcher = unwatched
) -> Result:
    parent = RunFolder.existing(path)
    require_keys(overrides, EVALUATE_MAY_SET, "evaluate")
    saved = _saved_config(parent, keep_server=False) | {"output_dir": None, "stages": ["validate", "test"]}
    config = recompose(saved, overrides, catalog, trust=trust)
    fit_keys = [f"task.{key}" for key in config.components["task"].about.for_fit]
    if key := next((override.key for override in overrides if override.key in fit_keys), None):
        raise UserError(f"{key} takes effect only in a fit, and evaluate does none. Start a new run with it.")
    _require_stages(config, fit=False)
    return _start_new(config, watch, parent)


def default_folder(name: str) -> Path:
    return Path("runs", name, f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{uuid.uuid4().hex[:4]}")


def require_keys(overrides: Sequence[Override], allowed: Sequence[str], command: str) -> None:
    for override in overrides:
        if not any(fnmatch(override.key, pattern) for pattern in allowed):
            raise UserError(f"{command} cannot change {override.key}. It can change {', '.join(allowed)}.")


def with_tracking(config: Config) -> Config:
    """Spell out where the run logs, so that it resumes into the same store from any folder."""
    uri = config.settings.tracking.uri
    if uri and urlsplit(uri).password:
        raise UserError(
            "tracking.uri holds a password, which the run would save. Put it in MLFLOW_TRACKING_URI instead."
        )
    if uri or not os.environ.get("MLFLOW_TRACKING_URI"):  # the variable may hold a password
        uri = resolve_uri(uri)
    tracking = Tracking(uri=uri, experiment=config.settings.tracking.experiment or config.name)
    return config.with_settings(tracking=tracking)


def _start_new(config: Config, watch: Watcher, parent: RunFolder | None = None, tags: Tags | None = None) -> Result:
    folder = RunFolder(config.settings.output_dir or default_folder(config.name))
    folder.require_vacant()
    config = with_tracking(config.with_settings(output_dir=str(folder.path)))
    with quietly():
        job = Job.build(config, watch, parent.best if parent else _first_weights(config))
        folder.require_vacant(job.task.document_names)
        job.data.fingerprint  # noqa: B018  (finding it may refuse the data, so do that before anything is written)
        weights = _adopt_weights(job, parent) if parent else None
        if weights is None:
            initialise(job.task, job.data, config)
        store = Store(config.settings.tracking.uri)
        with folder.locked():
            folder.require_vacant()  # again, now that no one else can take it
            if weights:
                weights.save(folder.best)
            started = time.time()
            with store.reached():
                mirror = Mirror.create(store, folder, config.to_tree(), started, tags)
            result = _running(job, folder, mirror.mlflow_id, started, parent.read_result().run_id if parent else None)
            return execute(job, folder, mirror, result)


def _go_on(folder: RunFolder, config: Config, watch: Watcher, tags: Tags | None = None) -> Result:
    """The caller holds the folder's lock."""
    before, config = folder.read_result(), with_tracking(config)
    _require_stages(config, fit=before.parent_run_id is None)
    job = Job.build(config, watch, folder.best if folder.best.exists() else _first_weights(config))
    if job.data.fingerprint != before.data_hash:
        raise UserError(
            "The data has changed since this run began. Point data.path at the original, or start a new run."
        )
    if start := Checkpoint.load(folder.last) if folder.last.exists() else None:
        start.restore(job.task)
    elif before.metrics and config.trains_by_gradient and "fit" in config.settings.stages:
        raise UserError(f"{folder.last} is gone, so there is nothing to go on from. Start a new run.")
    elif "fit" in config.settings.stages:
        initialise(job.task, job.data, config)
    store = Store(config.settings.tracking.uri)
    with store.reached():
        mirror = Mirror.of(store, folder, tags)
    result = _running(job, folder, before.run_id, before.started, before.parent_run_id)
    peaks = {name: value for name, value in before.metrics.items() if name.startswith("cost/peak_")}
    return execute(job, folder, mirror, replace(result, metrics=peaks), start)


def _first_weights(config: Config) -> Path | None:
    return RunFolder(config.settings.init_from).best if config.settings.init_from else None


def _adopt_weights(job: Job, parent: RunFolder) -> Checkpoint:
    weights = saved_weights(parent, job.data)
    weights.restore(job.task)
    return weights


def _running(job: Job, folder: RunFolder, run_id: str, started: float, parent_run_id: str | None) -> Result:
    return Result(
        run_dir=folder.path,
        status="running",
        run_id=run_id,
        headline=list(job.task.headline),
        higher_is_better=job.higher_is_better,
        versions=dict(provenance.versions()),
        commit=provenance.commit(),
        data_hash=job.data.fingerprint,
        config_hash=provenance.config_hash(job.builder),
        source_hashes=provenance.source_hashes(job.builder),
        parent_run_id=parent_run_id,
        started=started,
    )


def _require_stages(config: Config, *, fit: bool) -> None:
    required = ["fit", "validate"] if fit else ["validate"]
    if set(config.settings.stages) - {"test"} != set(required):
        listed = ",".join(required)
        raise UserError(
            f"Here stages must be [{listed}] or [{listed},test]. Only `lcx evaluate` runs without a fit."
            + " To score the model as it is, set model.frozen=true." * ("frozen" in config.components["model"].options)
        )


def _saved_config(folder: RunFolder, *, keep_server: bool) -> dict[str, Any]:
    """A run's config, less a store that is not on this machine. A new run never logs to a server that a file names."""
    saved = folder.read_config()
    if uri := saved["tracking"]["uri"]:
        database = database_of(resolve_uri(uri))
        if not (keep_server if database is None else database.is_file()):
            saved["tracking"]["uri"] = None
    return saved
