"""Which of runs' settings tell them apart, and which decide whether their scores compare at all."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import cache

from lcx.config.catalog import GROUPS, About, Catalog
from lcx.config.overrides import flatten
from lcx.core.errors import UserError
from lcx.core.metrics import Directions, direction_of
from lcx.records.folder import WHERE_RESULTS_GO

Settings = Mapping[str, str]

# The data's hash stands for its name and place.
NEVER_SHOWN = {"seed", "format", "experiment", "stages", "data", "data.path", *WHERE_RESULTS_GO}
NEVER_PROTOCOL = ("data.path", "data.batch_size", "data.eval_batch_size")
_LONG_FLOAT = re.compile(r"-?\d+\.\d{9,}(e[+-]\d+)?")


def protocol_keys(task: About, settings: Settings) -> list[str]:
    """The keys that must be equal for scores to compare: those declared, and all that the task cannot know."""
    unknown = [group for group in ("task", "data") if task.protocol is None]
    unknown += ["data"] if "data._target_" in settings else []
    options = [key for key in settings if "." in key and key.partition(".")[0] in unknown]
    declared = [key for key in task.protocol or () if key in settings]
    return [key for key in dict.fromkeys([*declared, *sorted(options)]) if key not in NEVER_PROTOCOL]


def counts_in(task: About, split: str) -> list[str]:
    """The metrics that say how much of a split was scored."""
    return [key for key in task.protocol or () if key.startswith(f"{split}/")]


def require_sound_objectives(objective: Mapping[str, str], directions: Directions) -> None:
    """Refuse a sweep that would choose settings against its metrics' directions.

    `objective` maps each metric to minimize or maximize.
    """
    for metric, goal in objective.items():
        direction = direction_of(directions, metric)
        told = f"The objective is to {goal} {metric}, but {direction}."
        if direction.best == "nearest":
            raise UserError(f"{told} Choose a metric that is best at one end.")
        if direction.best is None and not any(direction_of(directions, other).best for other in objective):
            raise UserError(f"{told} Add a metric of quality to trade it against.")
        if direction.best == "higher" and goal != "maximize":
            raise UserError(f"{told} Write maximize.")
        if direction.best == "lower" and goal != "minimize" and not metric.startswith("cost/"):
            raise UserError(f"{told} Write minimize.")


class Differences:
    """Finds the settings in which runs differ."""

    def __init__(self, catalog: Catalog) -> None:
        self._defaults = cache(
            lambda group, name: {key: str(value) for key, value in flatten(catalog.defaults(group, name), f"{group}.")}
        )

    def completed(self, settings: Settings) -> dict[str, str]:
        """A run's settings, with today's default for any option that is newer than the run."""
        defaults = (self._defaults(group, settings[group]) for group in GROUPS if group in settings)
        return {key: value for each in defaults for key, value in each.items() if "._" not in key} | dict(settings)

    def among(self, runs: Iterable[Settings]) -> list[str]:
        """The keys with more than one value, less those that only follow from a choice, as PIH's `ibf` does."""
        pairs: set[tuple[str, str]] = set()
        set_on_purpose = set()
        options_by_choice = defaultdict(set)
        for settings in runs:
            pairs |= (own := set(settings.items()))
            implied = [self._defaults(group, settings[group]).items() for group in GROUPS if group in settings]
            set_on_purpose |= {key for key, _ in own.difference(*implied)}
            for group in GROUPS:
                choice = group, settings.get(group), settings.get(f"{group}.pattern")
                options_by_choice[choice].add(frozenset(key for key in settings if key.startswith(f"{group}.")))
        varied = {key for key, count in Counter(key for key, _ in pairs).items() if count > 1}
        for kinds in options_by_choice.values():  # an option that only some of a choice's runs have, added with +
            varied |= frozenset.union(*kinds) - frozenset.intersection(*kinds)
        return in_order((varied & set_on_purpose) - NEVER_SHOWN)


def in_order(keys: Iterable[str]) -> list[str]:
    """The keys sorted with choices first, and then options."""
    return sorted(set(keys), key=lambda key: (GROUPS.index(key) if key in GROUPS else len(GROUPS), key))


def describe(settings: Mapping[str, str | None]) -> str:
    """Settings as they would be typed, but with a choice under its name alone."""
    return " ".join(
        value if key in GROUPS else f"{key}={value}" for key, value in settings.items() if value is not None
    )


def describe_as_shown(settings: Mapping[str, str | None]) -> str:
    return describe({key: value and shown_value(key, value) for key, value in settings.items()})


def has_policy(settings: Settings) -> bool:
    return settings.get("memory", "full") != "full"


def shown_value(key: str, value: str) -> str:
    """A setting's value as a table shows it. A number with many decimals, as a sweep draws them, is rounded."""
    if _LONG_FLOAT.fullmatch(value):
        return str(float(f"{float(value):.4g}"))
    return "full cache" if (key, value) == ("memory", "full") else value
