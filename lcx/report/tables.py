"""A comparison's tables, and the notes beneath them."""

from collections import Counter
from collections.abc import Iterator

from lcx.core.errors import some
from lcx.report.cells import ABSENT, Cell, Table, column_format, with_margin
from lcx.report.comparison import Comparison, RankedGroup, Ranking, Section
from lcx.report.grouping import Group
from lcx.report.measures import Metric
from lcx.report.overview import overview_tables
from lcx.report.settings import counts_in, shown_value
from lcx.report.verdicts import explanation

MAX_NAMED = 5  # runs, in one note
Column = tuple[str, list[Cell]]


def all_tables(comparison: Comparison, *, overview_last: bool = False) -> Iterator[Table]:
    """Each task's tables. A terminal asks for the overview last, where it stays in sight."""
    for section in comparison.sections:
        details = []
        for ranking in section.rankings:
            details.append(ranking_table(section, ranking))
            if ranking.windows:
                details.append(window_table(section, ranking))
        overview = overview_tables(section)
        yield from [*details, *overview] if overview_last else [*overview, *details]


def closing_notes(comparison: Comparison) -> list[str]:
    found = [entry.difference for _, _, entry in comparison.entries() if entry.difference]
    found += [each for curve in comparison.window_curves() for each in curve.differences.values()]
    written = [f"Note on {run.name}: {run.note}" for run in comparison.runs if run.note]
    notes = [*comparison.notes, *explanation(found, has_seed_margins=_shows_seed_margins(comparison))]
    if any(each.verdict == "too few seeds" for each in found):
        notes.append("One seed cannot tell a difference from noise. Add seed=0,1,2 to the grid.")
    return [*notes, *written]


def _shows_seed_margins(comparison: Comparison) -> bool:
    """Whether any score is printed with a ±."""
    return any(
        estimate.margin
        for section in comparison.sections
        for ranking in section.rankings
        for group in ranking.rows
        for metric in (section.measures.validation, *section.measures.shown)
        if (estimate := group.estimate(metric.name))
    )


def ranking_table(section: Section, ranking: Ranking) -> Table:
    """The groups of one data set and protocol, from the best on validation."""
    measures = section.measures
    groups = ranking.rows
    keys = list(dict.fromkeys([*section.group_by, *ranking.comparable.keys]))
    keys = [key for key in keys if any(key in group.settings for group in groups)] or ["model"]
    columns = [(key, [Cell(shown_value(key, group.settings.get(key, ABSENT))) for group in groups]) for key in keys]
    if section.group_by:
        columns.append(("best of", [Cell(str(len(group.candidates) or ABSENT)) for group in groups]))
    columns.append(("seeds", [Cell(_count(group)) for group in groups]))
    if measures.validation not in measures.shown and any(group.sample(measures.validation.name) for group in groups):
        columns.append(_scores(groups, measures.validation, measures.order))
    columns.append(_scores(groups, measures.first, measures.order))
    if measures.first.direction.best == "nearest":
        samples = [group.ranked_sample(measures.first.name, measures.first.direction) for group in groups]
        distances = [each.estimate if each else None for each in samples]
        form = column_format(distances)
        columns.append(("distance", [Cell(with_margin(each, form)) for each in distances]))
    if len(ranking.ranked) > 1:
        columns += _against_baselines(ranking, _format(groups, measures.first.name))
    columns += [_scores(groups, metric, measures.order) for metric in measures.shown[1:]]
    columns += [(cost.heading, [Cell(cost.text(group)) for group in groups]) for cost in ranking.costs]
    return Table(
        title=f"{section.task} on {ranking.comparable.name}: {measures.first}",
        header=[heading for heading, _ in columns],
        labels=len(keys),
        rows=[list(row) for row in zip(*(cells for _, cells in columns), strict=True)],
        notes=[*_findings(section, ranking), *_caveats(section, ranking)],
        rules=[len(ranking.ranked)] if ranking.references else [],
    )


def window_table(section: Section, ranking: Ranking) -> Table:
    validation = section.measures.validation.name
    keys = list(ranking.windows[0].method)
    metrics = list(dict.fromkeys([validation, section.measures.first.name]))
    forms = {metric: _format([curve.groups[curve.best] for curve in ranking.windows], metric) for metric in metrics}
    rows = [
        [
            *(shown_value(key, curve.method[key] or ABSENT) for key in keys),
            str(curve.best),
            *(with_margin(curve.groups[curve.best].estimate(metric), forms[metric]) for metric in metrics),
            curve.ties,
            f"the {curve.edge} tried: widen the grid" if curve.edge else "no",
        ]
        for curve in ranking.windows
    ]
    notes = [f"MEW is the {section.about.window} with the best mean {validation}."]
    if not all(curve.is_even for curve in ranking.windows):
        notes.append("Do not trust it: a longer window left fewer validation items, as when a series starts late.")
    return Table(
        f"Maximum effective window on {ranking.comparable.name}",
        [*keys, "MEW", *metrics, "within noise of it", "at the edge"],
        len(keys),
        [list(map(Cell, row)) for row in rows],
        notes,
    )


def _format(groups: list[Group], metric: str) -> str:
    return column_format(group.estimate(metric) for group in groups)


def _scores(groups: list[Group], metric: Metric, order: Metric) -> Column:
    """A metric's column. Only the one that ranks has its best in bold, so that the eye does not choose on the test."""
    form = _format(groups, metric.name)
    samples = [group.ranked_sample(metric.name, metric.direction) for group in groups]
    means = [sample and sample.estimate.mean for sample in samples]
    is_contest = metric == order and metric.direction.best is not None and len(set(means) - {None}) > 1
    return metric.name, [
        Cell(with_margin(group.estimate(metric.name), form), is_contest and mean == means[0])
        for group, mean in zip(groups, means, strict=True)
    ]


def _count(group: Group) -> str:
    lost = Counter(run.status for run in group.unfinished)
    return str(len(group.runs)) + "".join(f", {count} {status}" for status, count in lost.items())


def _against_baselines(ranking: Ranking, form: str) -> list[Column]:
    def verdict(entry: RankedGroup) -> Cell:
        if entry.difference:
            return Cell(entry.difference.words, verdict=entry.difference.verdict)
        return Cell("baseline" if entry.is_baseline else ABSENT)

    gaps = [with_margin(each.difference.estimate, form, "+") if each.difference else ABSENT for each in ranking.ranked]
    unjudged = [Cell(ABSENT)] * len(ranking.references)
    return [("difference", [*map(Cell, gaps), *unjudged]), ("verdict", [*map(verdict, ranking.ranked), *unjudged])]


def _findings(section: Section, ranking: Ranking) -> Iterator[str]:
    measures = section.measures
    first = measures.first
    found = [entry.difference for entry in ranking.ranked if entry.difference]
    verdicts = Counter(each.verdict for each in found if each.is_judged)
    if first.direction.best == "nearest":
        yield f"Rows are ranked and compared by the mean of their runs' distances from {first.direction.target}."
    if measures.is_tested and measures.order == first and first.direction.best and len(ranking.ranked) > 1:
        yield f"Validation has no counterpart of {first.name}, so the test ranks these rows. Do not choose by it."
    if found and verdicts["within noise"] == len(found):
        yield "Every difference is within noise: these runs do not show that anything helps or hurts."
    elif counts := [f"{count} {name}" for name, count in sorted(verdicts.items())]:
        yield f"Against the baseline: {', '.join(counts)}."
    if len(ranking.ranked) > 1 and any(each.group.runs and not each.baseline for each in ranking.ranked):
        yield "Some rows have no baseline that is otherwise like them. Add --baseline KEY=VALUE until one row matches."
    if ranking.references:
        yield "A policy's run also measures the full cache. For verdicts against that, add a run with memory=full."
    simple = ranking.ranked[0].group.estimate(first.name.replace("test/", "baseline/", 1))
    if simple and measures.is_tested and not section.about.baseline_is_full_cache:
        yield f"For scale, the task's simple reference method scores {with_margin(simple)}."


def _caveats(section: Section, ranking: Ranking) -> Iterator[str]:
    groups = ranking.comparable.groups
    counts = {tuple(map(each.runs[0].metrics.get, counts_in(section.about, "val"))) for each in groups if each.runs}
    if len(counts) > 1 and section.measures.is_tested:
        yield "Validation scored different numbers of items for these runs, so its ranking of them may mislead."
    unfinished = [run for group in groups for run in group.unfinished]
    for run in unfinished[:MAX_NAMED]:
        yield f"{run.name} is left out as {run.status}" + (f": {run.error}" if run.error else ".")
    if len(unfinished) > MAX_NAMED:
        yield f"So are {len(unfinished) - MAX_NAMED} more that did not finish."
    if repeats := [run.name for group in groups for run in group.repeats]:
        yield f"Left out, since a later run has the same settings and seed: {some(repeats, MAX_NAMED)}."
