"""Checking a whole space before any trial, by building its corners."""

import json
import logging
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from lcx.config.catalog import Catalog
from lcx.config.components import task_options_for_data
from lcx.config.compose import as_in_format, changed_keys, compose
from lcx.config.migration import FORMAT
from lcx.config.overrides import flat_config, flatten, parse
from lcx.config.schema import Config
from lcx.core.errors import UserError, suggest
from lcx.core.metrics import direction_of
from lcx.report.settings import protocol_keys, require_sound_objectives
from lcx.run import start
from lcx.run.build import Builder, DataCache, device_type
from lcx.run.cost import peak_memory
from lcx.run.devices import alone
from lcx.run.job import Job
from lcx.run.logs import quietly
from lcx.run.score import Scoring
from lcx.run.stages import COSTS
from lcx.run.status import Status, Watcher
from lcx.sweep import inputs
from lcx.sweep import space as spaces
from lcx.sweep.corners import corners
from lcx.sweep.orders import CheckOrder, Survey
from lcx.sweep.plan import MAY_DIFFER, Plan
from lcx.sweep.space import Point, Range, Space

log = logging.getLogger(__name__)


def survey(order: CheckOrder, catalog: Catalog, watch: Watcher, data_cache: DataCache) -> Survey:
    plan, configs, paths = order.plan, [], set()
    began_in = order.earlier_config["format"] if order.earlier_config else FORMAT
    for arm in plan.arms:
        for corner in corners(arm.space):
            with _blamed_on(point := arm.fixed | corner):
                config = as_in_format(compose([*plan.overrides, *parse(point)], catalog), began_in)
                builder = Builder(config)
                _require_fractions_where_meant(arm.space, point, builder)
            paths.update(inputs.input_paths(builder))
            configs.append((point, config))
    first, data_hash = configs[0][1], ""
    built, rehearsed, sizes = set(), set(), set()
    stamps = inputs.stamps(sorted(paths))  # before they are read, so that no change can slip in between
    data_hashes: dict[str, str] = {}
    source_hashes: defaultdict[str, set[str]] = defaultdict(set)
    for done, (point, config) in enumerate(sorted(configs, key=lambda pair: _what_reads(pair[1]))):
        watch(Status("checking", done, len(configs)))
        if (parts := repr([config.components, config.settings.init_from])) in built and config is not first:
            continue
        built.add(parts)
        with _blamed_on(point):
            job = start.check(config, data_cache=data_cache)
        sizes.add(len(job.data.items("val")))
        data_hash = job.data.fingerprint if config is first else data_hash
        data_hashes[json.dumps(point)] = job.data.fingerprint
        for key, source_hash in job.source_hashes.items():
            source_hashes[key].add(source_hash)
        if (choices := tuple(part.name for part in config.buildable.values())) not in rehearsed:
            rehearsed.add(choices)
            _require_objectives(plan, job)
    _warn_of_changing_protocol(plan, first)
    if len(sizes) > 1:
        log.warning(
            "Validation has %d to %d items in this space, so not all trials take one test.", min(sizes), max(sizes)
        )
    return Survey(
        points=len(configs),
        config=start.with_tracking(first).to_tree(),
        data_hash=data_hash,
        changed_keys=changed_keys(order.earlier_config, first, MAY_DIFFER) if order.earlier_config else [],
        data_hashes=data_hashes,
        source_hashes=dict(source_hashes),
        stamps=stamps,
    )


@contextmanager
def _blamed_on(point: Point) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        where = " ".join(f"{key}={value}" for key, value in point.items())
        is_misplaced = "has no option" in str(error) or "would do nothing" in str(error)
        hint = " A key that suits only one choice can stand under it, in `choices`." * is_misplaced
        raise UserError(f"{error}\nThe sweep would meet this at {where}.{hint}") from error


def _what_reads(config: Config) -> str:
    """Points that share their data are built in a row, so that it is read once."""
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
    task, settings = job.task, job.config.settings
    known = {task.monitor, *COSTS}
    if not known >= plan.file.objective.keys():  # only a scorer knows all of its metrics, so try its two ends
        rehearsal = Scoring(task, "val", job.items("val"), settings, alone(settings))
        rehearsal.turns[1:-1] = []
        with quietly():
            known |= rehearsal.run().keys() | peak_memory(device_type(settings)).keys()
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


def _warn_of_changing_protocol(plan: Plan, config: Config) -> None:
    searched = {key for arm in plan.arms for key in (*arm.fixed, *spaces.keys(arm.space))}
    protocol = protocol_keys(config.components["task"].about, flat_config(config.to_tree()))
    for key in sorted(searched & {"task", "data", "data.path", *protocol}):
        log.warning("%s changes what is scored, so the best trial may only be the one with the easiest test.", key)
