"""Sorting runs into sets whose scores compare, and each set into groups that differ only by seed."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePath

from lcx.config.catalog import GROUPS, About, Catalog
from lcx.core.metrics import Direction
from lcx.report.record import Record, with_defaults, with_provenance
from lcx.report.settings import Differences, counts_in, describe, describe_as_shown, has_policy, in_order, protocol_keys
from lcx.report.statistics import Estimate, Sample


@dataclass(eq=False)
class Group:
    """The runs of one method, which differ only by seed."""

    method: dict[str, str | None]
    """Its value for each key that sets methods apart, in any set of comparable runs."""
    is_exact: bool
    runs: list[Record] = field(default_factory=list)
    """The finished runs, one for each seed."""
    repeats: list[Record] = field(default_factory=list)
    unfinished: list[Record] = field(default_factory=list)
    candidates: list["Group"] = field(default_factory=list)
    """Under `--group-by`: the groups of which it was the best on validation."""

    @property
    def name(self) -> str:
        """Its method in words, which is empty if the runs have only one."""
        return describe_as_shown(self.method)

    @property
    def settings(self) -> dict[str, str]:
        return [*self.runs, *self.unfinished][0].settings

    def sample(self, metric: str) -> Sample | None:
        if not self.runs or any(metric not in run.metrics for run in self.runs):
            return None
        is_exact = self.is_exact and not metric.startswith("cost/")
        return Sample({run.seed: run.metrics[metric] for run in self.runs}, is_exact)

    def ranked_sample(self, metric: str, direction: Direction) -> Sample | None:
        """What ranks the group: the metric or, where that has a target, each run's distance from it."""
        if (sample := self.sample(metric)) is None:
            return None
        values = {run.seed: direction.ranked_value(run.metrics[metric], run.settings) for run in self.runs}
        known = {seed: value for seed, value in values.items() if value is not None}
        return replace(sample, by_seed=known) if len(known) == len(values) else None

    def estimate(self, metric: str) -> Estimate | None:
        return sample.estimate if (sample := self.sample(metric)) else None


@dataclass(eq=False)
class ComparableRuns:
    """Runs that were scored on the same data in the same way."""

    data: str
    conditions: dict[str, str | None]
    """What sets it apart from the other sets of comparable runs, beside its data."""
    keys: list[str]
    """The keys in which its own groups differ."""
    groups: list[Group]

    @property
    def name(self) -> str:
        return f"{self.data} {describe(self.conditions)}".strip()


def comparable_sets(runs: Sequence[Record], task: About, split: str, catalog: Catalog) -> list[ComparableRuns]:
    """Divide one task's runs by their data and protocol. `split` is the one that they will be ranked on."""
    differences = Differences(catalog)
    runs = with_provenance(with_defaults(runs))
    runs = [replace(run, settings=differences.completed(run.settings)) for run in runs]
    by_protocol = _by_protocol(runs, task, counts_in(task, split))
    within = [_keys_within(peers, differences) for peers in by_protocol.values()]
    anywhere = differences.among(run.settings for run in runs)
    method_keys = in_order([*itertools.chain(*within), *(key for key in anywhere if key in GROUPS)])
    exact = {name for name, about in catalog.describe("model").items() if "seedless" in about.offers}
    sets = [
        ComparableRuns(
            data=_data_name(peers[0]),
            conditions={key: _values(peers, key) for key in anywhere if key not in method_keys},
            keys=keys,
            groups=_form_groups(peers, method_keys, exact),
        )
        for peers, keys in zip(by_protocol.values(), within, strict=True)
    ]
    _make_names_distinct(sets, [dict(protocol) for protocol in by_protocol])
    return sets


def _keys_within(runs: list[Record], differences: Differences) -> list[str]:
    """The keys in which runs differ. A policy is named even if it is the only one, to tell it from the full cache."""
    policies = ["memory" for run in runs if has_policy(run.settings)]
    return in_order([*differences.among(run.settings for run in runs), *policies])


def _by_protocol(runs: Sequence[Record], task: About, counts: list[str]) -> dict[tuple, list[Record]]:
    def configured(run: Record) -> tuple:
        return ("hash", run.data_hash), *((key, run.settings[key]) for key in protocol_keys(task, run.settings))

    def counted(run: Record) -> tuple:
        return tuple((key, f"{run.metrics[key]:.0f}") for key in counts if key in run.metrics)

    usual = {configured(run): counted(run) for run in reversed(runs) if counted(run)}  # for runs that got no score
    sets = defaultdict(list)
    for run in runs:
        sets[configured(run) + (counted(run) or usual.get(configured(run), ()))].append(run)
    return sets


def _form_groups(runs: list[Record], keys: list[str], exact_models: set[str]) -> list[Group]:
    members = defaultdict(list)
    for run in runs:
        members[tuple(map(run.settings.get, keys))].append(run)
    groups = []
    for values, peers in members.items():
        finished = [run for run in peers if run.status == "finished"]
        latest = {run.seed: run for run in sorted(finished, key=lambda run: run.started)}
        groups.append(
            Group(
                method=dict(zip(keys, values, strict=True)),
                is_exact=peers[0].settings["model"] in exact_models,
                runs=[run for run in finished if latest[run.seed] is run],
                repeats=[run for run in finished if latest[run.seed] is not run],
                unfinished=[run for run in peers if run.status != "finished" and run.seed not in latest],
            )
        )
    return groups


def _data_name(run: Record) -> str:
    path = run.settings.get("data.path", "None")  # settings are text
    return run.settings["data"] if path == "None" else PurePath(path).name or run.settings["data"]


def _values(runs: list[Record], key: str) -> str | None:
    return ", ".join(dict.fromkeys(run.settings[key] for run in runs if key in run.settings)) or None


def _make_names_distinct(sets: list[ComparableRuns], protocols: list[dict[str, str]]) -> None:
    """Where names coincide, as for two versions of one file, add whatever else differs."""
    names = [comparable.name for comparable in sets]
    for name in (name for name, count in Counter(names).items() if count > 1):
        alike = [index for index, other in enumerate(names) if other == name]
        keys = [key for key in protocols[alike[0]] if len({protocols[index].get(key) for index in alike}) > 1]
        for index in alike:
            own = protocols[index] | {"hash": protocols[index]["hash"][:8]}
            sets[index].conditions |= {key: own.get(key) for key in keys}
