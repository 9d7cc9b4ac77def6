"""The full cache as a row beside memory policies, for a task whose every run measures it as its baseline."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean

from lcx.report.grouping import Group
from lcx.report.settings import has_policy


def full_cache_rows(groups: Sequence[Group], keys: Sequence[str], metric: str) -> list[Group]:
    """A row for each setup, such as a model, that has policies among `groups` and no run of `memory=full`.

    Args:
        groups: The rows so far.
        keys: The keys in which they may differ.
        metric: What a row must have to be worth showing.
    """
    scored = [group for group in groups if group.runs]
    others = [key for key in keys if not _is_of_policy(key)]
    varied = [key for key in others if len({group.settings.get(key) for group in scored}) > 1]
    by_setup = defaultdict(list)
    for group in scored:
        by_setup[tuple(map(group.settings.get, varied))].append(group)
    rows = [_row(peers, varied) for peers in by_setup.values() if all(has_policy(each.settings) for each in peers)]
    return [row for row in rows if row.sample(metric)]


def _row(policies: list[Group], varied: list[str]) -> Group:
    """The full cache's scores are the same beside each policy. Its timings are not, so they are averaged."""
    measured = defaultdict(list)
    for run in (run for group in policies for run in group.runs):
        for name, value in _renamed(run.metrics, "cost/full_cache_", "cost/").items():
            measured[name].append(value)
    costs = {name: fmean(values) for name, values in measured.items()}
    source = max(policies, key=lambda group: len(group.runs))
    runs = [
        replace(run, metrics=_renamed(run.metrics, "baseline/", "test/") | costs, settings=_with_full(run.settings))
        for run in source.runs
    ]
    method = _with_full(source.method | {key: source.settings.get(key) for key in varied})
    return Group(method={**method}, is_exact=source.is_exact, runs=runs)


def _renamed(metrics: Mapping[str, float], old: str, new: str) -> dict[str, float]:
    return {new + name.removeprefix(old): value for name, value in metrics.items() if name.startswith(old)}


def _with_full(settings: Mapping[str, str | None]) -> dict[str, str]:
    """The settings, with `memory=full` in place of the policy and its options."""
    changed = {**settings, "memory": "full"}
    return {key: value for key, value in changed.items() if value is not None and not key.startswith("memory.")}


def _is_of_policy(key: str) -> bool:
    return key.partition(".")[0] == "memory"
