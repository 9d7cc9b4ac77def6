"""Checking a whole space before any trial, by building a job at a sample of its points."""

import json
import logging
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from lcx.config.catalog import Catalog
from lcx.config.components import task_options_for_data
from lcx.config.compose import changed_keys, compose_in_format
from lcx.config.migration import FORMAT
from lcx.config.overrides import flat_config, flatten, parse
from lcx.config.schema import Config
from lcx.core.errors import UserError, suggest
from lcx.core.metrics import direction_of
from lcx.report.settings import protocol_keys, require_sound_objectives
from lcx.run import start
from lcx.run.build import Builder, DataCache, device_type
from lcx.run.cost import peak_memory
from lcx.run.job import Job
from lcx.run.rehearsal import validation_metrics
from lcx.run.stages import COSTS
from lcx.run.status import Status, Watcher
from lcx.sweep import inputs
from lcx.sweep import space as spaces
from lcx.sweep.messages import CheckRequest, PreflightResult
from lcx.sweep.plan import MAY_DIFFER, Plan
from lcx.sweep.sample_points import sample_points
from lcx.sweep.space import Point, Range, Space

log = logging.getLogger(__name__)


def preflight(request: CheckRequest, catalog: Catalog, watch: Watcher, data_cache: DataCache) -> PreflightResult:
    """Build a job at each sample point of the space, and refuse the sweep at the first that fails."""
    plan = request.plan
    earlier = request.earlier_config
    configs, paths = _compose_samples(plan, catalog, earlier["format"] if earlier else FORMAT)
    first_point, first = configs[0]
    stamps = inputs.stamps(sorted(paths))  # before they are read, so that no change can slip in between
    built = set()
    rehearsed = set()
    validation_sizes = set()
    data_hashes: dict[str, str] = {}
    source_hashes: defaultdict[str, set[str]] = defaultdict(set)
    for done, (point, config) in enumerate(sorted(configs, key=lambda pair: _data_options(pair[1]))):
        watch(Status("checking", done, len(configs)))
        if (parts := repr([config.components, config.settings.init_from])) in built and config is not first:
            continue
        built.add(parts)
        with _blamed_on(point):
            job = start.check(config, data_cache=data_cache)
        validation_sizes.add(len(job.items("val")))
        data_hashes[json.dumps(point)] = job.data.fingerprint
        for key, source_hash in job.source_hashes.items():
            source_hashes[key].add(source_hash)
        if (choices := tuple(part.name for part in config.buildable.values())) not in rehearsed:
            rehearsed.add(choices)
            _require_objectives(plan, job)
    _warn_of_changing_protocol(plan, first, validation_sizes)
    return PreflightResult(
        points=len(configs),
        config=start.with_tracking(first).to_tree(),
        data_hash=data_hashes[json.dumps(first_point)],
        changed_keys=changed_keys(earlier, first, MAY_DIFFER) if earlier else [],
        data_hashes=data_hashes,
        source_hashes=dict(source_hashes),
        stamps=stamps,
    )


def _compose_samples(plan: Plan, catalog: Catalog, began_in: int) -> tuple[list[tuple[Point, Config]], set[str]]:
    """Each sample point with its config in the format that the sweep `began_in`, and the paths that they read."""
    configs = []
    paths = set()
    for planned in plan.studies:
        for sample in sample_points(planned.space):
            with _blamed_on(point := planned.fixed | sample):
                config = compose_in_format([*plan.overrides, *parse(point)], catalog, began_in)
                builder = Builder(config)
                _require_fractions_where_meant(planned.space, point, builder)
            paths.update(inputs.input_paths(builder))
            configs.append((point, config))
    return configs, paths


@contextmanager
def _blamed_on(point: Point) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        where = " ".join(f"{key}={value}" for key, value in point.items())
        is_misplaced = "has no option" in str(error) or "would do nothing" in str(error)
        hint = " A key that suits only one choice can stand under it, in `choices`." * is_misplaced
        raise UserError(f"{error}\nThe sweep would meet this at {where}.{hint}") from error


def _data_options(config: Config) -> str:
    """A sort key that puts points with the same data in a row, so that it is read once."""
    task = config.components["task"]
    return repr([config.components["data"].options, [task.options[key] for key in task_options_for_data(config)]])


def _require_fractions_where_meant(space: Space, point: Point, builder: Builder) -> None:
    """{low: 0, high: 1} for a weight would silently try only 0 and 1."""
    typed = flat_config(builder.config.to_tree()) | dict(flatten(builder.options))
    for span in spaces.parameters(space):
        is_drawn_whole = (
            isinstance(span, Range) and span.is_whole and not span.step and isinstance(point.get(span.key), int)
        )
        if is_drawn_whole and isinstance(typed.get(span.key), float):
            raise UserError(
                f"{span.key} takes fractions, but its range has whole ends. To search between them, write "
                "each with a decimal point. To try whole numbers only, add step: 1."
            )


def _require_objectives(plan: Plan, job: Job) -> None:
    task = job.task
    settings = job.config.settings
    known = {task.monitor, *COSTS}
    if not known >= plan.file.objective.keys():  # only a scorer knows all of its metrics, so try its two ends
        known |= validation_metrics(job).keys() | peak_memory(device_type(settings)).keys()
    for metric in plan.file.objective:
        if metric not in known:
            choices = " ".join(f"{group}={part.name}" for group, part in job.config.buildable.items())
            raise UserError(
                f"The objective {metric} is unknown. {suggest(metric, sorted(known))}\nThat is for {choices}."
            )
    metric, goal = next(iter(plan.file.objective.items()))
    if plan.file.pruner in ("median", "hyperband") and not metric.startswith("val/"):
        raise UserError(f"pruner: {plan.file.pruner} needs a validation curve, and {metric} has none. Leave it out.")
    own_goal = "maximize" if direction_of(task.directions, task.monitor).higher_is_better else "minimize"
    if metric == task.monitor and goal != own_goal:
        raise UserError(f"The objective is to {goal} {metric}, but each run tries to {own_goal} it.")
    if job.config.components["task"].built_in:  # a user's own task need not declare its metrics' directions
        require_sound_objectives(plan.file.objective, task.directions)


def _warn_of_changing_protocol(plan: Plan, config: Config, validation_sizes: set[int]) -> None:
    searched = {key for planned in plan.studies for key in (*planned.fixed, *spaces.keys(planned.space))}
    protocol = protocol_keys(config.components["task"].about, flat_config(config.to_tree()))
    for key in sorted(searched & {"task", "data", "data.path", *protocol}):
        log.warning("%s changes what is scored, so the best trial may only be the one with the easiest test.", key)
    if len(validation_sizes) > 1:
        ends = min(validation_sizes), max(validation_sizes)
        log.warning("Validation has %d to %d items in this space, so not all trials take one test.", *ends)
