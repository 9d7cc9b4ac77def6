"""Which metrics a report shows for a task's runs, and which of them ranks and chooses."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from lcx.config.catalog import About
from lcx.core.errors import UserError, suggest
from lcx.core.metrics import Direction, direction_of
from lcx.report.record import Record


@dataclass(frozen=True)
class Metric:
    name: str
    """With its split, as in `test/mse`."""
    direction: Direction

    def __str__(self) -> str:
        return f"{self.name}, {self.direction}"


@dataclass(frozen=True)
class Measures:
    shown: list[Metric]
    validation: Metric
    """What chooses between settings: the first metric's counterpart on validation, or else the task's headline."""
    order: Metric
    """What ranks the rows. That is the test only where validation does not report the same metric."""

    @property
    def first(self) -> Metric:
        """The metric that differences and verdicts are about."""
        return self.shown[0]

    @property
    def is_tested(self) -> bool:
        return self.first.name.startswith("test/")


def require_known(names: Sequence[str], runs: Sequence[Record]) -> None:
    """Refuse a metric that no run has, with its split or without."""
    finished = [run for run in runs if run.status == "finished"]
    known = {name for run in finished for name in run.metrics}
    for name in names:
        if not _full_name(name, finished):
            choices = known if "/" in name else {each.partition("/")[2] for each in known}
            hint = suggest(name, sorted(choices)) if known else "None has finished."
            raise UserError(f"No run has the metric {name}. {hint}")


def measures_of(runs: Sequence[Record], task: About, wanted: Sequence[str]) -> Measures | None:
    """The measures for runs of one task and headline. None if they have none of the `wanted` metrics."""
    headline = runs[0].headline
    finished = [run for run in runs if run.status == "finished"]
    names = [full for name in wanted or [headline, *task.also_reported] if (full := _full_name(name, finished))]
    if not names and wanted:
        return None
    # The runs say this themselves, so a user's own task ranks rightly without its --config-dir.
    directions = max(runs, key=lambda run: run.started).directions
    shown = [Metric(name, direction_of(directions, name)) for name in dict.fromkeys(names or [f"test/{headline}"])]
    counterpart = shown[0].name.replace("test/", "val/", 1)
    can_choose = counterpart.startswith("val/") and shown[0].direction.best and _any_has(counterpart, finished)
    name = counterpart if can_choose else f"val/{headline}"
    validation = Metric(name, direction_of(directions, name))
    return Measures(shown, validation, order=validation if can_choose else shown[0])


def _full_name(name: str, finished: Collection[Record]) -> str | None:
    """The name with its split. Unless it says which, that is the test if every run has one, and else validation."""
    is_tested = all(f"test/{name}" in run.metrics for run in finished)
    # `all/` is an estimate from all of the data, with no split.
    prefixes = ["", "all/", *["test/"] * is_tested, "val/", "test/", "cost/"]
    return next((prefix + name for prefix in prefixes if _any_has(prefix + name, finished)), None)


def _any_has(metric: str, runs: Collection[Record]) -> bool:
    return any(metric in run.metrics for run in runs)
