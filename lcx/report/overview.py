"""The table that papers print: data sets and horizons by method. Only a row's cells are compared with each other."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from lcx.core.files import naturally
from lcx.report.cells import ABSENT, SMALLEST_PLAIN, Cell, Table, decimals, smallest
from lcx.report.comparison import Ranking, Section
from lcx.report.grouping import ComparableRuns, Group
from lcx.report.headings import headings, method_of
from lcx.report.measures import Metric
from lcx.report.settings import describe_as_shown, protocol_keys

ACRONYMS = {"auc", "mae", "mase", "mse", "rmse", "smape", "sql", "vrmse", "wape"}
MAX_EXTRA_DECIMALS = 2  # that a metric is given to match the others


@dataclass(frozen=True)
class _Score:
    mean: float
    loss: float | None
    """What is lowest for the best method. None if the metric has no direction."""


@dataclass(frozen=True)
class _Layout:
    """The rows and methods that the overview and the table of choices share."""

    keys: list[str]
    labels: list[list[str]]
    """Each row's data, and its values for the `keys`."""
    sets: list[ComparableRuns]
    groups: list[dict[str, Group]]
    """Each row's groups, by their methods' names."""
    methods: list[str]
    unnamed_keys: list[str]
    """The keys in which methods differ that their names leave out."""

    @property
    def rules(self) -> list[int]:
        """The rows at which a new data set begins, unless each row is one."""
        starts = [at for at in range(1, len(self.labels)) if self.labels[at][0] != self.labels[at - 1][0]]
        return starts if len(starts) < len(self.labels) - 1 else []

    @property
    def header(self) -> list[str]:
        return ["data", *(key.removeprefix("task.") for key in self.keys)]

    def label_cells(self, row: int) -> list[Cell]:
        data, *values = self.labels[row]
        is_repeated = row > 0 and self.labels[row - 1][0] == data
        return [Cell("" if is_repeated else data), *map(Cell, values)]


def overview_tables(section: Section) -> list[Table]:
    """The scores, and what validation chose for each. There are none if all runs have the same data and protocol."""
    if len(section.rankings) < 2:
        return []
    layout = _layout(section)
    choices = _choices_table(section, layout) if section.group_by else None
    return [_scores_table(section, layout), *filter(None, [choices])]


def _layout(section: Section) -> _Layout:
    sets = [ranking.comparable for ranking in section.rankings]
    conditions = list(dict.fromkeys(key for comparable in sets for key in comparable.conditions))
    protocol = {key for each in sets for key in protocol_keys(section.about, each.groups[0].settings)}

    def label(comparable: ComparableRuns, keys: list[str]) -> tuple[str, ...]:
        return comparable.data, *(comparable.conditions.get(key) or ABSENT for key in keys)

    keys = [key for key in conditions if key in protocol]
    if len({label(comparable, keys) for comparable in sets}) < len(sets):
        keys = conditions
    data = [comparable.data for comparable in sets]

    def place(ranking: Ranking) -> tuple:
        return data.index(ranking.comparable.data), [*map(naturally, label(ranking.comparable, keys))]

    rankings = sorted(section.rankings, key=place)
    names, unnamed_keys = headings(list(dict.fromkeys(map(method_of, section.groups_as_run()))))
    return _Layout(
        keys=keys,
        labels=[list(label(ranking.comparable, keys)) for ranking in rankings],
        sets=[ranking.comparable for ranking in rankings],
        groups=[{names[method_of(group)]: group for group in ranking.rows} for ranking in rankings],
        methods=list(names.values()),
        unnamed_keys=unnamed_keys,
    )


def _scores_table(section: Section, layout: _Layout) -> Table:
    metrics = section.measures.shown
    scores = [
        [[_score(groups.get(method), metric) for method in layout.methods] for groups in layout.groups]
        for metric in metrics
    ]
    blocks = [_block(of_metric, form) for of_metric, form in zip(scores, _forms(scores), strict=True)]
    is_contest = any(cell.is_best for block in blocks for cell in block[-1])
    blank = [Cell("")] * len(layout.keys)
    labels = [*map(layout.label_cells, range(len(layout.labels))), [Cell("Average"), *blank]]
    if is_contest:
        labels.append([Cell("Wins"), *blank])
    rows = [
        [*label, *(block[row][column] for column in range(len(layout.methods)) for block in blocks)]
        for row, label in enumerate(labels)
    ]
    header, spans = _headings(section, layout)
    notes = ["Means over seeds. Each row has its own data or protocol, so large scores weigh most in the average."]
    if is_contest:
        notes.append("A row's best, as printed, counts as a win. That does not say that its lead is beyond noise.")
    if any(score is None for of_metric in scores for row in of_metric for score in row):
        notes.append("A method that lacks a row has no average. Its wins are out of the rows in which it has a rival.")
    if hidden := _hidden_conditions(layout):
        notes.append(f"Rows also differ in {', '.join(hidden)}, which their own tables give.")
    if layout.unnamed_keys:
        notes.append(f"Methods also differ in {', '.join(layout.unnamed_keys)}, which a report as .csv gives.")
    rules = [*layout.rules, len(layout.labels)]
    return Table(_title(section), [*layout.header, *header], len(layout.header), rows, notes, spans, rules)


def _title(section: Section) -> str:
    metrics = section.measures.shown
    if len({metric.direction for metric in metrics}) > 1:
        return f"{section.task}: {'; '.join(map(str, metrics))}"
    return f"{section.task}: {' and '.join(metric.name for metric in metrics)}, {metrics[0].direction}"


def _headings(section: Section, layout: _Layout) -> tuple[list[str], list[str]]:
    """The headings of the scores' columns, and the methods above them if there are several metrics."""
    names = [metric.name for metric in section.measures.shown]
    if len({name.partition("/")[0] for name in names}) == 1:
        names = [name.partition("/")[2] for name in names]
    names = [name.upper() if name in ACRONYMS else name for name in names]
    if layout.methods == [""]:
        return names, []
    methods = [_method_heading(section, method) for method in layout.methods]
    return (names * len(methods), methods) if len(names) > 1 else (methods, [])


def _method_heading(section: Section, method: str) -> str:
    return method or (f"no {section.group_by[0]}" if section.group_by else "others")


def _hidden_conditions(layout: _Layout) -> list[str]:
    conditions = dict.fromkeys(key for comparable in layout.sets for key in comparable.conditions)
    return [key for key in conditions if key not in layout.keys]


def _score(group: Group | None, metric: Metric) -> _Score | None:
    if group is None or (estimate := group.estimate(metric.name)) is None:
        return None
    ranked = group.ranked_sample(metric.name, metric.direction)
    if ranked is None or metric.direction.best is None:
        return _Score(estimate.mean, None)
    return _Score(estimate.mean, -ranked.estimate.mean if metric.direction.higher_is_better else ranked.estimate.mean)


def _forms(scores: Sequence[list[list[_Score | None]]]) -> list[str]:
    """A format for each metric. They are all the same, unless the metrics are of very different sizes."""
    sizes = [smallest(score.mean for row in rows for score in row if score) for rows in scores]
    own = [decimals(size, digits=3 if size < 1 else 4) for size in sizes]
    shared = max(own) - min(own) <= MAX_EXTRA_DECIMALS
    return [
        ".2e" if size < SMALLEST_PLAIN else f",.{max(own) if shared else places}f"
        for size, places in zip(sizes, own, strict=True)
    ]


def _block(scores: list[list[_Score | None]], form: str) -> list[list[Cell]]:
    """One metric's cells, [row][method]: the scores, then the averages, then the wins."""
    columns = list(zip(*scores, strict=True))
    rows = [_cells(row, form) for row in [*scores, [*map(_average, columns)]]]
    wins = [sum(row[at].is_best for row in rows[:-1]) for at in range(len(columns))]
    contests = [row for row, cells in zip(scores, rows, strict=False) if any(cell.is_best for cell in cells)]
    totals = []
    for at, count in enumerate(wins):
        entered = sum(row[at] is not None for row in contests)
        text = str(count) if entered == len(scores) else f"{count} of {entered}" if entered else ABSENT
        totals.append(Cell(text, is_best=count == max(wins) > 0))
    return [*rows, totals]


def _average(column: Sequence[_Score | None]) -> _Score | None:
    """The mean over all rows. One over fewer rows could not be compared with its neighbours."""
    scores = [score for score in column if score]
    if len(scores) < len(column):
        return None
    losses = [score.loss for score in scores if score.loss is not None]
    return _Score(fmean(score.mean for score in scores), fmean(losses) if len(losses) == len(scores) else None)


def _cells(scores: Sequence[_Score | None], form: str) -> list[Cell]:
    """A row of scores. Those that look the same when printed tie, and one with no rival wins nothing."""
    losses = {
        at: float(format(score.loss, form.removeprefix(",")))
        for at, score in enumerate(scores)
        if score and score.loss is not None
    }
    best = [at for at, loss in losses.items() if len(losses) > 1 and loss == min(losses.values())]
    return [Cell(format(score.mean, form), at in best) if score else Cell(ABSENT) for at, score in enumerate(scores)]


def _choices_table(section: Section, layout: _Layout) -> Table | None:
    """For each method that was tried with several settings, those that stand behind each of its scores."""
    keys = [*layout.sets[0].groups[0].method, *_hidden_conditions(layout)]
    tried: defaultdict[str, list[dict[str, str]]] = defaultdict(list)
    for groups in layout.groups:
        for method, group in groups.items():
            tried[method] += [candidate.settings for candidate in group.candidates]
    varied = {
        method: [key for key in keys if len({settings.get(key) for settings in tried[method]}) > 1]
        for method in layout.methods
    }
    tuned = [method for method in layout.methods if varied[method]]
    if not tuned:
        return None

    def chosen(group: Group | None, method: str) -> Cell:
        if group is None or not group.runs:
            return Cell(ABSENT)
        settings = describe_as_shown({key: group.settings.get(key) for key in varied[method]})
        return Cell(f"{settings} (of {len(group.candidates)})")

    rows = [
        [*layout.label_cells(row), *(chosen(groups.get(method), method) for method in tuned)]
        for row, groups in enumerate(layout.groups)
    ]
    header = [*layout.header, *(method or "settings" for method in tuned)]
    title = f"{section.task}: the settings that {section.measures.validation.name} chose"
    return Table(title, header, len(header), rows, ["In brackets is the number that were tried."], rules=layout.rules)
