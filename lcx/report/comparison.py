"""A report's findings, before any of them is put into words."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from lcx.config.catalog import About, Catalog
from lcx.core.errors import UserError, suggest
from lcx.core.metrics import Direction, Directions, direction_of
from lcx.report import baseline as baselines
from lcx.report.grouping import ComparableRuns, Group, comparable_sets
from lcx.report.record import Record
from lcx.report.statistics import Difference, Estimate, difference
from lcx.report.window import WindowCurve, window_curves


@dataclass(frozen=True)
class RankingMetric:
    """The metric that ranks, and its counterparts."""

    metric: str
    direction: Direction
    validation: str
    validation_direction: Direction
    simple_baseline: str | None

    def __str__(self) -> str:
        return f"{self.metric}, {self.direction}"


@dataclass(frozen=True)
class RankedGroup:
    """A group with its score, and how it differs from its baseline."""

    group: Group
    score: Estimate | None
    ranked_by: Estimate | None
    """The score or, where the metric has a target, the distance from it. `difference` is in these terms."""
    baseline: Group | None
    difference: Difference | None

    @property
    def is_baseline(self) -> bool:
        return self.baseline is self.group


@dataclass(frozen=True)
class Ranking:
    comparable: ComparableRuns
    ranked: list[RankedGroup]
    """The best first, and those with no score last. A metric with no direction leaves them in the runs' order."""
    windows: list[WindowCurve]


@dataclass(frozen=True)
class Section:
    """The runs of one task that share a headline metric."""

    task: str
    measure: RankingMetric
    window_key: str | None
    rankings: list[Ranking]


@dataclass(frozen=True)
class Comparison:
    runs: Sequence[Record]
    sections: list[Section]
    notes: list[str]


def compare(
    runs: Sequence[Record], catalog: Catalog, *, metric: str | None = None, baseline: Sequence[str] = ()
) -> Comparison:
    """Rank runs by `metric`, or by their task's headline, against the group that `baseline` names."""
    finished = [run for run in runs if run.status == "finished"]
    if metric and not any(metric in run.metrics for run in finished):
        known = sorted({name for run in finished for name in run.metrics})
        raise UserError(f"No run has the metric {metric}. {suggest(metric, known) if known else 'None has finished.'}")
    kinds = defaultdict(list)
    sections = []
    notes: list[str] = []
    for run in runs:
        if run.status != "pruned":
            kinds[run.settings["task"], run.headline].append(run)
    tasks = catalog.describe("task")
    for (task, headline), peers in kinds.items():
        about = tasks.get(task, About())
        # The runs say this themselves, so a user's own task ranks rightly without its --config-dir.
        directions = max(peers, key=lambda run: run.started).directions
        measure = _measure(metric or _default_metric(peers, headline, notes), headline, directions)
        if fit := [run for run in peers if run.status != "finished" or measure.metric in run.metrics]:
            sections.append(_section(task, about, measure, fit, baseline, catalog))
        if len(fit) < len(peers):
            notes.append(f"Left out, with no {measure.metric}: {len(peers) - len(fit)} of the {task} runs.")
    if pruned := sum(run.status == "pruned" for run in runs):
        notes.append(f"Left out, as pruned: {pruned} of the runs.")
    if baseline:
        _require_a_baseline(sections, baseline)
    return Comparison(runs, sections, notes)


def _default_metric(runs: list[Record], headline: str, notes: list[str]) -> str:
    if any(f"all/{headline}" in run.metrics for run in runs):  # an estimate from all of the data, with no split
        return f"all/{headline}"
    tested = [f"test/{headline}" in run.metrics for run in runs if run.status == "finished"]
    if any(tested) and not all(tested):
        notes.append(f"Only some runs were tested, so validation ranks them. --metric test/{headline} ranks those.")
    return f"{'test' if all(tested) else 'val'}/{headline}"


def _measure(metric: str, headline: str, directions: Directions) -> RankingMetric:
    split, _, name = metric.partition("/")
    validation = f"val/{name if split in ('val', 'test') else headline}"
    simple_baseline = f"baseline/{name}" if split == "test" else None
    direction = direction_of(directions, metric)
    return RankingMetric(metric, direction, validation, direction_of(directions, validation), simple_baseline)


def _section(
    task: str, about: About, measure: RankingMetric, runs: list[Record], wanted: Sequence[str], catalog: Catalog
) -> Section:
    sets = comparable_sets(runs, about, "test" if measure.simple_baseline else "val", catalog)
    usual = next((group for comparable in sets for group in comparable.groups if group.runs), None)
    rankings = [
        Ranking(
            comparable,
            _rank_groups(comparable, measure, baselines.assign_baselines(comparable, wanted, usual)),
            window_curves(comparable, about, measure.validation, measure.validation_direction),
        )
        for comparable in sets
    ]
    return Section(task, measure, about.window, rankings)


def _rank_groups(
    comparable: ComparableRuns, measure: RankingMetric, baseline_of: dict[Group, Group]
) -> list[RankedGroup]:
    samples = {group: group.ranked_sample(measure.metric, measure.direction) for group in comparable.groups}
    higher_is_better = measure.direction.higher_is_better
    ranked = []
    for group, sample in samples.items():
        baseline = baseline_of.get(group)
        other = samples[baseline] if baseline and baseline is not group else None
        gap = difference(sample, other, higher_is_better=higher_is_better) if sample and other else None
        ranked_by = sample.estimate if sample else None
        ranked.append(RankedGroup(group, group.estimate(measure.metric), ranked_by, baseline, gap))
    sign = {True: -1, False: 1, None: 0}[higher_is_better]
    return sorted(ranked, key=lambda each: (0, sign * each.ranked_by.mean) if each.ranked_by else (1, 0))


def _require_a_baseline(sections: list[Section], wanted: Sequence[str]) -> None:
    ranked = [each for section in sections for ranking in section.rankings for each in ranking.ranked]
    if not any(entry.is_baseline for entry in ranked):
        methods = [entry.group.method for entry in ranked if entry.score]
        known = dict.fromkeys(f"{key}={value}" for method in methods for key, value in method.items() if value)
        hint = suggest(wanted[0], known) if known else "The runs differ in nothing but their seeds."
        raise UserError(f"--baseline {' '.join(wanted)} matches no finished run. {hint}")
