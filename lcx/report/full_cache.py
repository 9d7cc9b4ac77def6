"""The full cache as a row beside memory policies, for a task whose every run measures it as its baseline."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from lcx.report.grouping import Group
from lcx.report.record import Record
from lcx.report.settings import has_policy

COST_PREFIX = "cost/full_cache_"


def full_cache_rows(groups: Sequence[Group], keys: Sequence[str], metric: str) -> list[Group]:
    """A row for each setup, such as a model, that has policies among `groups` and no run of `memory=full`.

    Args:
        groups: The rows so far.
        keys: The keys in which they differ.
        metric: What a row must have to be worth showing.
    """
    scored = [group for group in groups if group.runs]
    others = [key for key in keys if not _is_of_policy(key)]
    varied = [key for key in others if len({group.settings.get(key) for group in scored}) > 1]
    by_setup: dict[tuple, Group] = {}
    for group in sorted(scored, key=lambda group: has_policy(group.settings)):
        by_setup.setdefault(tuple(map(group.settings.get, varied)), group)
    rows = [
        Group(
            method={**_without_policy(group.method | {key: group.settings.get(key) for key in varied})},
            is_exact=group.is_exact,
            runs=[_as_full_cache(run) for run in group.runs],
        )
        for group in by_setup.values()
        if has_policy(group.settings)
    ]
    return [row for row in rows if row.sample(metric)]


def _as_full_cache(run: Record) -> Record:
    metrics = {
        name.replace(old, new, 1): value
        for old, new in (("baseline/", "test/"), (COST_PREFIX, "cost/"))
        for name, value in run.metrics.items()
        if name.startswith(old)
    }
    return replace(run, metrics=metrics, settings=_without_policy(run.settings))


def _without_policy(settings: Mapping[str, str | None]) -> dict[str, str]:
    kept = {key: value for key, value in settings.items() if value is not None and not _is_of_policy(key)}
    return kept | {"memory": "full"}


def _is_of_policy(key: str) -> bool:
    return key.partition(".")[0] == "memory"
