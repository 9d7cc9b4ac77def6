"""A report's findings, before any of them is put into words."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from lcx.config.catalog import About, Catalog
from lcx.core.errors import UserError, suggest
from lcx.report import baseline as baselines
from lcx.report import choice
from lcx.report.costs import Cost, costs_of
from lcx.report.full_cache import full_cache_rows
from lcx.report.grouping import ComparableRuns, Group, comparable_sets
from lcx.report.measures import Measures, measures_of, require_known
from lcx.report.record import Record
from lcx.report.verdicts import Contrast, Difference, differences
from lcx.report.window import WindowCurve, window_curves


@dataclass
class RankedGroup:
    """A group, and how it differs from its baseline."""

    group: Group
    baseline: Group | None
    difference: Difference | None = None
    """In the first metric or, where that has a target, in the distance from it."""

    @property
    def is_baseline(self) -> bool:
        return self.baseline is self.group


@dataclass(frozen=True)
class Ranking:
    comparable: ComparableRuns
    """Every group, those too that grouping did not choose."""
    ranked: list[RankedGroup]
    """The best first, and those with no score last. A metric with no direction leaves them in the runs' order."""
    references: list[Group]
    """Rows for the full cache, where that was measured only as the policies' baseline."""
    costs: list[Cost]
    windows: list[WindowCurve]

    @property
    def rows(self) -> list[Group]:
        return [*(entry.group for entry in self.ranked), *self.references]


@dataclass(frozen=True)
class Section:
    """The runs of one task that share a headline metric."""

    task: str
    about: About
    measures: Measures
    group_by: Sequence[str]
    rankings: list[Ranking]

    def groups_as_run(self) -> list[Group]:
        """Every ranking's rows in the order of their runs, which does not depend on their scores."""
        groups = []
        for ranking in self.rankings:
            place = {group: at for at, group in enumerate(ranking.comparable.groups)}
            first = {entry.group: place[(entry.group.candidates or [entry.group])[0]] for entry in ranking.ranked}
            groups += [*sorted(first, key=first.__getitem__), *ranking.references]
        return groups


@dataclass(frozen=True)
class Comparison:
    runs: Sequence[Record]
    sections: list[Section]
    notes: list[str]

    def entries(self) -> Iterator[tuple[Section, Ranking, RankedGroup]]:
        for section in self.sections:
            for ranking in section.rankings:
                yield from ((section, ranking, entry) for entry in ranking.ranked)

    def window_curves(self) -> list[WindowCurve]:
        return [curve for section in self.sections for ranking in section.rankings for curve in ranking.windows]


def compare(
    runs: Sequence[Record],
    catalog: Catalog,
    *,
    metrics: Sequence[str] = (),
    baseline: Sequence[str] = (),
    group_by: Sequence[str] = (),
) -> Comparison:
    """Rank runs on validation, and judge each against its baseline.

    Args:
        runs: Of any tasks and data.
        catalog: The components that the runs may name.
        metrics: What to show, with or without the split. The first is judged. By default they are the task's.
        baseline: Words that name the group to compare with, as `baseline.matches` takes them.
        group_by: Keys. Of the groups that agree in them, only the best on validation is shown.
    """
    if not runs:
        raise UserError("None of the runs could be read.")
    require_known(metrics, runs)
    choice.require_keys(group_by, runs)
    kinds = defaultdict(list)
    for run in runs:
        if run.status != "pruned":
            kinds[run.settings["task"], run.headline].append(run)
    tasks = catalog.describe("task")
    sections = []
    notes = []
    for (task, _), peers in kinds.items():
        about = tasks.get(task, About())
        if (measures := measures_of(peers, about, metrics)) is None:
            notes.append(f"Left out, with no {' or '.join(metrics)}: {len(peers)} of the {task} runs.")
            continue
        judged = measures.first.name
        kept = [run for run in peers if run.status != "finished" or judged in run.metrics]
        sets = comparable_sets(kept, about, "test" if measures.is_tested else "val", catalog)
        sections.append(Section(task, about, measures, group_by, _rankings(sets, about, measures, baseline, group_by)))
        if len(kept) < len(peers):
            notes.append(f"Left out, with no {judged}: {len(peers) - len(kept)} of the {task} runs.")
        on_test = judged.replace("val/", "test/", 1)
        if on_test != judged and judged not in metrics and any(on_test in run.metrics for run in peers):
            notes.append(f"Only some runs were tested, so only validation is shown. --metric {on_test} shows those.")
    if pruned := sum(run.status == "pruned" for run in runs):
        notes.append(f"Left out, as pruned: {pruned} of the runs.")
    comparison = Comparison(runs, sections, notes)
    if baseline:
        _require_a_baseline(comparison, baseline)
    _judge(comparison)
    return comparison


def _rankings(
    sets: list[ComparableRuns], task: About, measures: Measures, baseline: Sequence[str], group_by: Sequence[str]
) -> list[Ranking]:
    validation = measures.validation
    shown = [choice.best_of_each(each, group_by, task, validation) for each in sets] if group_by else sets
    first = next((group for comparable in shown for group in comparable.groups if group.runs), None)
    rankings = []
    for comparable, chosen in zip(sets, shown, strict=True):
        baseline_of = baselines.assign_baselines(chosen, baseline, first)
        groups = choice.ranked(chosen.groups, measures.order)
        references = []
        if task.baseline_is_full_cache:
            references = full_cache_rows(groups, comparable.keys, measures.first.name)
        rankings.append(
            Ranking(
                comparable=comparable,
                ranked=[RankedGroup(group, baseline_of.get(group)) for group in groups],
                references=references,
                costs=costs_of([*groups, *references]),
                windows=window_curves(comparable, task, validation.name, validation.direction),
            )
        )
    return rankings


def _judge(comparison: Comparison) -> None:
    """Fill in the differences. They are found in one call, since each verdict allows for how many there are."""
    contrasts = []
    for section, _, entry in comparison.entries():
        if entry.baseline and not entry.is_baseline:
            metric = section.measures.first
            contrasts.append((entry, Contrast(entry.group, entry.baseline, metric.name, metric.direction)))
    every = [contrast for _, contrast in contrasts]
    every += [contrast for curve in comparison.window_curves() for contrast in curve.contrasts.values()]
    found = dict(zip(every, differences(every), strict=True))
    for entry, contrast in contrasts:
        entry.difference = found[contrast]
    for curve in comparison.window_curves():
        curve.differences.update({window: gap for window, each in curve.contrasts.items() if (gap := found[each])})


def _require_a_baseline(comparison: Comparison, wanted: Sequence[str]) -> None:
    entries = [entry for _, _, entry in comparison.entries()]
    if any(entry.is_baseline for entry in entries):
        return
    named = f"--baseline {' '.join(wanted)}"
    if any(baselines.matches(group, wanted) for entry in entries for group in entry.group.candidates):
        raise UserError(f"{named} matches only runs that validation did not choose. Name it by what you group by.")
    methods = [entry.group.method for entry in entries if entry.group.runs]
    known = dict.fromkeys(f"{key}={value}" for method in methods for key, value in method.items() if value)
    hint = suggest(wanted[0], known) if known else "The runs differ in nothing but their seeds."
    raise UserError(f"{named} matches no finished run. {hint}")
