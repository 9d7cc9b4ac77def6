"""Which group each group is compared with."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from lcx.report.grouping import ComparableRuns, Group
from lcx.report.settings import has_policy, shown_value

_SPELLINGS = {"null": "none"}


def matches(group: Group, wanted: Sequence[str]) -> bool:
    """Whether each word fits a group, as KEY=VALUE, as a value alone, or as the folder of one of its runs."""
    return bool(group.runs) and all(_fits(group, word) for word in wanted)


def assign_baselines(comparable: ComparableRuns, wanted: Sequence[str], usual: Group | None) -> dict[Group, Group]:
    """The baseline of each group, which for a baseline is itself. Of several, it is the one that is otherwise alike.

    With nothing `wanted`, the baseline is the full cache beside policies, or the `usual` method, or else the first.
    """
    scored = [group for group in comparable.groups if group.runs]
    full_caches = [group for group in scored if not has_policy(group.settings)]
    if wanted:
        baselines = [group for group in scored if matches(group, wanted)]
    elif 0 < len(full_caches) < len(scored):
        baselines = full_caches
    else:
        baselines = [group for group in scored if usual and group.method == usual.method] or scored[:1]
    keys = [key for key in comparable.keys if len({baseline.method[key] for baseline in baselines} - {None}) > 1]
    by_values = {tuple(baseline.method[key] for key in keys): baseline for baseline in baselines}
    found = {group: by_values.get(tuple(group.method[key] for key in keys)) for group in scored}
    return {group: baseline for group, baseline in found.items() if baseline} | {each: each for each in baselines}


def _fits(group: Group, word: str) -> bool:
    key, _, value = word.partition("=")
    if key in group.settings and value:
        return _plain(value) in (_plain(group.settings[key]), _plain(shown_value(key, group.settings[key])))
    if any(Path(run.name).absolute() == Path(word).absolute() for run in group.runs):
        return True
    return _plain(word) in [_plain(value) for value in group.method.values() if value is not None]


def _plain(text: str) -> str | float:
    """A value in a form to compare, so that 1e-3 is 0.001, true is True and [a,b] is ['a', 'b']."""
    with suppress(ValueError):
        return float(text)
    bare = text.casefold().translate(dict.fromkeys(map(ord, " '\"")))
    return _SPELLINGS.get(bare, bare)
