"""The three ways to start executing: a new run, a resumed one, and a saved one scored again."""

import logging
import os
import time
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lcx.config.catalog import Catalog
from lcx.config.components import unlisted_defaults
from lcx.config.compose import changed_keys
from lcx.config.overrides import Override
from lcx.config.schema import Config
from lcx.core.errors import UserError
from lcx.records import extension, provenance
from lcx.records.checkpoint import Checkpoint
from lcx.records.folder import WHERE_RESULTS_GO, Result, RunFolder
from lcx.run import changes
from lcx.run.build import DataCache
from lcx.run.execute import execute
from lcx.run.initial import first_weights, initialise, require_fair
from lcx.run.job import Job
from lcx.run.logs import quietly
from lcx.run.ranks import require_launched_processes
from lcx.run.reopen import evaluation_config, require_stages, resumed_config
from lcx.run.status import Watcher, unwatched
from lcx.run.unfitted import require_a_fit
from lcx.tracking.live import Tracker
from lcx.tracking.names import named
from lcx.tracking.store import NO_STORE, database_of, is_open_to_us, open_store, resolve_uri
from lcx.tracking.sync import Mirror, Tags

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Series:
    """What a sweep, or another caller that does many runs, adds to each of them."""

    tags: Tags | None = None
    """They go on the run in MLflow."""
    may_differ: Sequence[str] = WHERE_RESULTS_GO
    """The keys in which a run that is carried on may differ from its saved config."""
    guard: Callable[[Job], None] = lambda job: None
    """It sees a job that is built and has read its data, and may refuse it. Nothing has been written by then."""
    data_cache: DataCache | None = None


ALONE = Series()


def check(config: Config, watch: Watcher = unwatched, data_cache: DataCache | None = None) -> Job:
    """Everything that can be known of a new run without running it."""
    require_stages(config, fit=True)
    with quietly():
        weights = first_weights(config)
        # With no folder, so that the task keeps no results.
        config = config.with_settings(output_dir=None)
        job = Job.build(config, watch, weights.spec if weights else None, data_cache=data_cache)
        require_a_fit(job)
        initialise(job.task, job.data, config, weights)
        return job


def launch(
    config: Config, watch: Watcher = unwatched, series: Series = ALONE, tracker: Tracker | None = None
) -> Result:
    """Do a new run. `tracker` enters it into MLflow, by default from this process."""
    require_stages(config, fit=True)
    return _start_new(config, watch, tracker or Tracker(), series=series)


def resume(
    path: str | Path, overrides: Sequence[Override], catalog: Catalog, *, trust: bool, watch: Watcher = unwatched
) -> Result:
    """Carry on the run at `path`. `trust` lets its saved config build outside classes and choose a server."""
    folder = RunFolder.existing(path)
    with quietly(), folder.locked():
        if (before := folder.read_result()).status == "finished" and not overrides:
            return before
        return _go_on(folder, resumed_config(path, overrides, catalog, trust=trust), watch)


def carry_on(config: Config, watch: Watcher = unwatched, series: Series = ALONE) -> Result:
    """Launch the run in `output_dir`, or do what is left of it. It may add the test stage."""
    folder = RunFolder.of(config)
    if not folder.holds_a_run():
        return launch(config, watch, series)
    with quietly(), folder.locked():
        before = folder.read_result()
        saved = folder.read_config()
        if changed := changed_keys(saved, config, ["stages", *series.may_differ]):
            raise UserError(f"{folder.path} already holds a run with another {changed[0]}. Choose another folder.")
        if before.status == "finished" and set(saved["stages"]) >= set(config.settings.stages):
            return before
        config = config.with_settings(output_dir=str(folder.path)).with_tracking(name=saved["tracking"]["name"])
        return _go_on(folder, config, watch, series)


def evaluate(
    path: str | Path, overrides: Sequence[Override], catalog: Catalog, *, trust: bool, watch: Watcher = unwatched
) -> Result:
    """Score the run at `path` again, as a new run. The arguments are those of `resume`."""
    return _start_new(evaluation_config(path, overrides, catalog, trust=trust), watch, Tracker(), RunFolder(path))


def in_vacant_folder(config: Config) -> Config:
    """The config with its `output_dir` spelled out. A folder that is taken is refused."""
    folder = RunFolder(config.settings.output_dir or default_folder(config.name))
    folder.forget_false_start()
    folder.require_vacant()
    return config.with_settings(output_dir=str(folder.path))


def default_folder(name: str) -> Path:
    return Path("runs", name, f"{time.strftime('%Y-%m-%d_%H-%M-%S')}_{uuid.uuid4().hex[:4]}")


def with_tracking(config: Config) -> Config:
    """Spell out where the run logs, so that it resumes into the same store from any folder."""
    uri = config.settings.tracking.uri
    if uri or not os.environ.get("MLFLOW_TRACKING_URI"):  # the variable may hold a password
        uri = resolve_uri(uri)
    if config.settings.trainer.num_nodes > 1 and database_of(resolve_uri(uri)) and is_open_to_us(uri):
        log.warning("SQLite is not safe across nodes, so this logs only to its folder. `lcx sync` enters it later.")
        uri = NO_STORE
    return config.with_tracking(uri=uri, experiment=config.settings.tracking.experiment or config.name)


def _start_new(
    config: Config, watch: Watcher, tracker: Tracker, parent: RunFolder | None = None, series: Series = ALONE
) -> Result:
    require_launched_processes(config.settings)
    config = named(with_tracking(in_vacant_folder(config)), " (evaluation)" if parent else "")
    folder = RunFolder.of(config)
    with quietly():
        weights = Checkpoint.load(parent.best) if parent else first_weights(config)
        job = Job.build(config, watch, weights.spec if weights else None, data_cache=series.data_cache)
        folder.require_vacant(job.task.artifact_names)
        job.data.fingerprint  # noqa: B018  (finding it may refuse the data, so do that before anything is written)
        lineage: dict[str, Any] = {}
        if parent and weights:
            require_fair(parent, weights, job.data)
            weights.restore(job.task)
            lineage = {"parent_run_id": parent.read_result().run_id, "at_fit": changes.values_at_fit(job, parent)}
        else:
            require_a_fit(job)
            initialise(job.task, job.data, config, weights)
        series.guard(job)
        if is_tracked := is_open_to_us(config.settings.tracking.uri):
            tracker.open(config.settings.tracking.uri)
        with folder.locked():
            folder.require_vacant()  # again, now that no one else can take it
            started = time.time()
            run_id = (
                tracker.create_run(folder, config.to_tree(), started, series.tags) if is_tracked else uuid.uuid4().hex
            )
            result = replace(_running(job, folder, run_id, started), **lineage)
            if parent and weights:
                folder.write_result(result)  # first, so that a kill leaves what `forget_false_start` knows
                weights.save(folder.best)
            del weights  # or they would count towards the run's memory
            return execute(job, folder, tracker if is_tracked else None, result)


def _go_on(folder: RunFolder, config: Config, watch: Watcher, series: Series = ALONE) -> Result:
    """Do what is left of the run in `folder`. The caller holds the folder's lock."""
    before = folder.read_result()
    config = with_tracking(config)
    settings = config.settings
    require_stages(config, fit=before.parent_run_id is None)
    require_launched_processes(settings)
    start = Checkpoint.load(folder.last) if folder.last.exists() else None
    latest = start or (Checkpoint.load(folder.best) if folder.best.exists() else first_weights(config))
    job = Job.build(config, watch, latest.spec if latest else None, data_cache=series.data_cache)
    del latest  # or it would count towards the run's memory
    series.guard(job)
    changes.require_same_inputs(job, folder)
    if start:
        start.restore(job.task)
    elif before.metrics and job.trains_by_gradient and "fit" in settings.stages:
        raise UserError(f"{folder.last} is gone, so there is nothing to go on from. Start a new run.")
    elif "fit" in settings.stages:
        initialise(job.task, job.data, config, first_weights(config))
    progress = start.progress if start else None
    changes.require_effect(job, folder, progress)

    store = open_store(settings.tracking.uri)
    mirror = Mirror.of(store, folder, series.tags, settings.tracking.experiment) if store else None
    if mirror and settings.tracking.name and settings.tracking.name != folder.read_config()["tracking"]["name"]:
        mirror.rename(settings.tracking.name)
    if before.status == "finished" and changes.will_train(job, settings, progress):
        extension.keep_a_copy(folder, job.task.artifact_names)
    result = _running(job, folder, before.run_id, before.started)
    result = replace(
        result,
        metrics={name: value for name, value in before.metrics.items() if name.startswith("cost/peak_")},
        source_hashes=result.source_hashes | (before.source_hashes if start else {}),
        parent_run_id=before.parent_run_id,
        at_fit=before.at_fit,
        hardware=before.hardware if start else {},
        history=changes.history_after_resuming(job, folder, progress.step if progress else 0, result.commit),
    )
    return execute(job, folder, mirror, result, start)


def _running(job: Job, folder: RunFolder, run_id: str, started: float) -> Result:
    source_hashes = job.source_hashes
    return Result(
        run_dir=folder.path,
        status="running",
        run_id=run_id,
        headline=job.headline,
        directions=dict(job.directions),
        costs=list(job.task.costs),
        versions=dict(provenance.versions()),
        commit=provenance.commit(),
        data_hash=job.data.fingerprint,
        config_hash=provenance.config_hash(job.config, source_hashes),
        source_hashes=source_hashes,
        defaults=unlisted_defaults(job.config),
        started=started,
    )
