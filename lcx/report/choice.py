"""Ranking groups, and keeping the best on validation of each kind, as `--group-by` asks."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from lcx.config.catalog import About
from lcx.core.errors import UserError, suggest
from lcx.report.grouping import ComparableRuns, Group
from lcx.report.measures import Metric
from lcx.report.record import Record, with_provenance
from lcx.report.settings import protocol_keys


def ranked(groups: Iterable[Group], metric: Metric) -> list[Group]:
    """The best first, and those with no score last. Ties, and a metric with no direction, keep the order."""
    sign = {True: -1, False: 1, None: 0}[metric.direction.higher_is_better]

    def place(group: Group) -> tuple[int, float]:
        if sample := group.ranked_sample(metric.name, metric.direction):
            return 0, sign * sample.estimate.mean
        return 1 if group.runs else 2, 0

    return sorted(groups, key=place)


def require_keys(keys: Sequence[str], runs: Sequence[Record]) -> None:
    """Refuse to group by a key that no run has, or to choose among seeds."""
    if not keys:
        return
    known = sorted({key for run in with_provenance(runs) for key in run.settings})
    for key in keys:
        if key == "seed":
            raise UserError("A report averages over seeds, so it cannot group by them. Name a setting, such as model.")
        if key not in known:
            raise UserError(f"No run has the key {key} to group by. {suggest(key, known)}")


def best_of_each(comparable: ComparableRuns, keys: Sequence[str], task: About, validation: Metric) -> ComparableRuns:
    """For each combination of the `keys`' values, the group that is best on `validation`, named by those values."""
    # These are never compared across, so they would give each set of runs a method of its own.
    fixed = {"task", "data", "data.path", *protocol_keys(task, comparable.groups[0].settings)}
    keys = [key for key in dict.fromkeys(keys) if key not in fixed]
    kinds = defaultdict(list)
    for group in comparable.groups:
        kinds[tuple(map(group.settings.get, keys))].append(group)
    chosen = []
    for values, candidates in kinds.items():
        best = ranked(candidates, validation)[0]
        can_choose = validation.direction.best and best.ranked_sample(validation.name, validation.direction)
        if not can_choose and sum(bool(group.runs) for group in candidates) > 1:
            raise UserError(f"Grouping chooses on validation, and {validation.name} cannot rank these runs.")
        chosen.append(replace(best, method=dict(zip(keys, values, strict=True)), candidates=candidates))
    return replace(comparable, keys=keys, groups=chosen)
