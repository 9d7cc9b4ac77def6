"""Names for methods that are short enough to head a column, and still tell the methods apart."""

from collections import defaultdict
from collections.abc import Sequence

from lcx.config.catalog import GROUPS
from lcx.report.grouping import Group
from lcx.report.settings import describe, describe_as_shown, in_order

LONGEST = 40  # characters

Method = tuple[tuple[str, str], ...]
"""The keys and values that make a method."""


def method_of(group: Group) -> Method:
    return tuple((key, value) for key in in_order(group.method) if (value := group.method[key]) is not None)


def headings(methods: Sequence[Method]) -> tuple[dict[Method, str], list[str]]:
    """A distinct name for each method, and the keys that some names leave out, since they would be too long."""
    keys = list(dict.fromkeys(key for method in methods for key, _ in method))
    is_too_long = any(len(describe_as_shown(dict(method))) > LONGEST for method in methods)
    shown = _keys_needed(methods, [key for key in keys if key in GROUPS or not is_too_long])
    parts = {method: {key: value for key, value in method if key in shown[method]} for method in methods}
    names = {method: describe_as_shown(part) for method, part in parts.items()}
    if len(set(names.values())) < len(names):  # rounding has made two alike
        names = {method: describe(part) for method, part in parts.items()}
    left_out = {key for method in methods for key, _ in method if key not in shown[method]}
    return names, [key for key in keys if key in left_out]


def _keys_needed(methods: Sequence[Method], keys: list[str]) -> dict[Method, list[str]]:
    """For each method, `keys` and as many more as set it apart. Those that take the most values come first."""
    alike = defaultdict(list)
    for method in methods:
        alike[tuple(map(dict(method).get, keys))].append(method)
    needed = {}
    for peers in alike.values():
        if len(peers) == 1:
            needed[peers[0]] = keys
        else:
            counts = {key: len({dict(each).get(key) for each in peers}) for peer in peers for key, _ in peer}
            needed |= _keys_needed(peers, [*keys, max(counts, key=counts.__getitem__)])
    return needed
