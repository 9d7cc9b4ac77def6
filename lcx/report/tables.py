"""A comparison as tables of plain text, which each format then escapes in its own way."""

import math
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import get_args

from lcx.core.errors import some
from lcx.report.comparison import Comparison, RankedGroup, Ranking, RankingMetric, Section
from lcx.report.grouping import Group
from lcx.report.settings import describe
from lcx.report.statistics import LEVEL, Estimate, Verdict

ABSENT = "-"
MANY_COMPARISONS = 10
MAX_NAMED = 5  # runs, in one note
METHOD_NOTE = (
    f"± is half of a {LEVEL:.0%} interval over seeds, and differences are paired by seed. "
    "It covers what the seed decides, not the luck of the test data."
)


@dataclass(frozen=True)
class Cell:
    text: str
    is_best: bool = False


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    labels: int
    """How many columns, from the left, name a row."""
    rows: list[list[Cell]]
    notes: list[str] = field(default_factory=list)


def all_tables(comparison: Comparison) -> Iterator[Table]:
    for section in comparison.sections:
        if overview := overview_table(section):
            yield overview
        for ranking in section.rankings:
            yield ranking_table(section, ranking)
            if ranking.windows:
                yield window_table(section, ranking)


def closing_notes(comparison: Comparison) -> list[str]:
    written = [f"Note on {run.name}: {run.note}" for run in comparison.runs if run.note]
    return [*comparison.notes, METHOD_NOTE, *written]


def overview_table(section: Section) -> Table | None:
    """A table of data sets and horizons by method. Only a row's cells are ranked against each other."""
    if len(section.rankings) < 2:
        return None
    sets = [ranking.comparable for ranking in section.rankings]
    keys = list(dict.fromkeys(key for comparable in sets for key in comparable.conditions))
    methods = list(dict.fromkeys(describe(group.method) for comparable in sets for group in comparable.groups))
    rows = []
    for ranking in section.rankings:
        cells = {describe(each.group.method): _score_cell(each, ranking, section.measure) for each in ranking.ranked}
        labels = [ranking.comparable.data, *(ranking.comparable.conditions.get(key) or ABSENT for key in keys)]
        rows.append([*map(Cell, labels), *(cells.get(method, Cell(ABSENT)) for method in methods)])
    header = ["data", *keys, *(method or section.measure.metric for method in methods)]
    note = "Each row has its own data or protocol, so rows do not compare."
    return Table(f"{section.task}: {section.measure}", header, 1 + len(keys), rows, [note])


def ranking_table(section: Section, ranking: Ranking) -> Table:
    measure = section.measure
    keys = ranking.comparable.keys or ["model"]
    groups = ranking.comparable.groups
    shows_validation = measure.validation != measure.metric and any(each.sample(measure.validation) for each in groups)
    beside = [measure.validation] if shows_validation else []
    distance = ["distance"] if measure.direction.best == "nearest" else []
    compared = ["difference", "verdict"] if len(groups) > 1 else []
    rows = []
    for entry in ranking.ranked:
        group = entry.group
        rows.append(
            [
                *(Cell(group.settings.get(key, ABSENT)) for key in keys),
                Cell(_count(group)),
                *(Cell(with_margin(group.estimate(metric))) for metric in beside),
                _score_cell(entry, ranking, measure),
                *(Cell(with_margin(entry.ranked_by)) for _ in distance),
                *(map(Cell, _against_baseline(entry)) if compared else ()),
                *map(Cell, _costs(group)),
            ]
        )
    header = [*keys, "seeds", *beside, measure.metric, *distance, *compared]
    title = f"{section.task} on {ranking.comparable.name}: {measure}"
    notes = [*_findings(ranking, measure), *_caveats(ranking)]
    return Table(title, [*header, "fit", "memory", "parameters"], len(keys), rows, notes)


def window_table(section: Section, ranking: Ranking) -> Table:
    measure = section.measure
    keys = list(ranking.windows[0].method)
    metrics = list(dict.fromkeys([measure.validation, measure.metric]))
    rows = [
        [
            *(curve.method[key] or ABSENT for key in keys),
            str(curve.best),
            *(with_margin(curve.groups[curve.best].estimate(metric)) for metric in metrics),
            "too few seeds" if curve.ties is None else ", ".join(map(str, curve.ties)) or "none",
            f"the {curve.edge} tried: widen the grid" if curve.edge else "no",
        ]
        for curve in ranking.windows
    ]
    notes = [f"MEW is the {section.window_key} with the best mean {measure.validation}."]
    if not all(curve.is_even for curve in ranking.windows):
        notes.append("Do not trust it: a longer window left fewer validation items, as when a series starts late.")
    return Table(
        f"Maximum effective window on {ranking.comparable.name}",
        [*keys, "MEW", *metrics, "within noise of it", "at the edge"],
        len(keys),
        [list(map(Cell, row)) for row in rows],
        notes,
    )


def with_margin(estimate: Estimate | None, like: float | None = None, sign: str = "") -> str:
    """An estimate to four significant digits, or to the last place of those of `like`."""
    if estimate is None:
        return ABSENT
    size = abs(like or estimate.mean) or 1
    form = f",.{max(0, 3 - math.floor(math.log10(size)))}f" if 1e-3 <= size < 1e7 else ".3e"
    return f"{estimate.mean:{sign}{form}}" + (f" ± {estimate.margin:{form}}" if estimate.margin else "")


def printable(text: str) -> str:
    """The text on one line, and with nothing that a terminal or a typesetter would obey."""
    return "".join(" " if unicodedata.category(mark) in ("Cc", "Cs", "Zl", "Zp") else mark for mark in text)


def memory_metric(groups: Iterable[Group]) -> str:
    on_gpu = all(group.sample("cost/peak_device_bytes") for group in groups if group.runs)
    return "cost/peak_device_bytes" if on_gpu else "cost/peak_memory_bytes"


def _score_cell(entry: RankedGroup, ranking: Ranking, measure: RankingMetric) -> Cell:
    best = ranking.ranked[0].ranked_by
    own = entry.ranked_by
    is_contest = len(ranking.ranked) > 1 and measure.direction.best is not None
    return Cell(with_margin(entry.score), is_contest and bool(best and own and own.mean == best.mean))


def _count(group: Group) -> str:
    lost = Counter(run.status for run in group.unfinished)
    return str(len(group.runs)) + "".join(f", {count} {status}" for status, count in lost.items())


def _against_baseline(entry: RankedGroup) -> tuple[str, str]:
    if entry.difference is None or entry.score is None:
        return ABSENT, "baseline" if entry.is_baseline else ABSENT
    gap = entry.difference
    basis = ", unpaired" if gap.estimate.margin is not None and not gap.is_paired else ""
    basis += f", on {gap.shared_only} shared seeds" if gap.shared_only else ""
    return with_margin(gap.estimate, entry.score.mean, "+"), gap.verdict + basis


def _costs(group: Group) -> list[str]:
    seconds = group.estimate("cost/train_seconds")
    parameters = group.estimate("cost/parameters")
    memory = group.estimate(metric := memory_metric([group]))
    return [
        f"{seconds.mean:,.1f} s" if seconds else ABSENT,
        f"{memory.mean / 1e9:.2f} GB{' of GPU' if 'device' in metric else ''}" if memory else ABSENT,
        f"{parameters.mean:,.0f}" if parameters else ABSENT,
    ]


def _findings(ranking: Ranking, measure: RankingMetric) -> Iterator[str]:
    verdicts = Counter(entry.difference.verdict for entry in ranking.ranked if entry.difference)
    judged = verdicts.total() - verdicts["too few seeds"]
    if measure.direction.best == "nearest":
        yield f"Rows are ranked and compared by the mean of their runs' distances from {measure.direction.target}."
    if judged and verdicts["within noise"] == verdicts.total():
        yield "Every difference is within noise: these runs do not show that anything helps or hurts."
    elif judged:
        names = [name for name in get_args(Verdict) if name != "too few seeds"]
        counts = (f"{verdicts[name]} {name}" for name in names if verdicts[name])
        yield f"Against the baseline: {', '.join(counts)}."
    if judged >= MANY_COMPARISONS:
        yield f"Chance alone puts one comparison in {1 / (1 - LEVEL):.0f} outside noise, and this table has {judged}."
    if len(ranking.ranked) > 1 and any(each.score and not each.baseline for each in ranking.ranked):
        yield "Some rows have no baseline that is otherwise like them. Add --baseline KEY=VALUE until one row matches."
    if verdicts["too few seeds"]:
        yield "One seed cannot tell a difference from noise. Add seed=0,1,2 to the grid."
    if measure.simple_baseline and (simple := ranking.ranked[0].group.estimate(measure.simple_baseline)):
        yield f"The task's simple baseline scores {with_margin(simple)}."


def _caveats(ranking: Ranking) -> Iterator[str]:
    groups = ranking.comparable.groups
    unfinished = [run for group in groups for run in group.unfinished]
    for run in unfinished[:MAX_NAMED]:
        yield f"{run.name} is left out as {run.status}" + (f": {run.error}" if run.error else ".")
    if len(unfinished) > MAX_NAMED:
        yield f"So are {len(unfinished) - MAX_NAMED} more that did not finish."
    if repeats := [run.name for group in groups for run in group.repeats]:
        yield f"Left out, since a later run has the same settings and seed: {some(repeats, MAX_NAMED)}."
