"""A comparison as one HTML page, which holds its own pictures and loads and runs nothing."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import jinja2
import matplotlib
from matplotlib.figure import Figure

import lcx
from lcx.report import charts, tables
from lcx.report.comparison import Comparison, Ranking, Section
from lcx.report.grouping import Group
from lcx.report.settings import describe

MAX_CHARTED = 12  # rankings
MAX_FIGURE_BYTES = 12_000_000


@dataclass
class Block:
    table: tables.Table
    colours: list[str | None] = field(default_factory=list)
    """The colour of each row."""
    chart: str | None = None
    galleries: dict[str, dict[str, str]] = field(default_factory=dict)
    """Runs' own figures, by run and by name."""


def page(comparison: Comparison) -> str:
    notes = tables.closing_notes(comparison)
    if sum(len(section.rankings) for section in comparison.sections) > MAX_CHARTED:
        notes.append(f"Only the first {MAX_CHARTED} rankings have charts. Report on fewer runs to see the others'.")
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: tables.printable(value) if type(value) is str and not value.isprintable() else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template("page.html.jinja").render(
        blocks=list(_Layout().blocks(comparison)), notes=notes, runs=comparison.runs, version=lcx.__version__
    )


class _Layout:
    """The blocks of a page, which get its allowance of charts and figures from the top down."""

    def __init__(self) -> None:
        self.charts_left = MAX_CHARTED
        self.bytes_left = MAX_FIGURE_BYTES

    def blocks(self, comparison: Comparison) -> Iterator[Block]:
        for section in comparison.sections:
            if overview := tables.overview_table(section):
                yield Block(overview)
            for ranking in section.rankings:
                yield from self._of_ranking(section, ranking)

    def _of_ranking(self, section: Section, ranking: Ranking) -> Iterator[Block]:
        colours = charts.highlight(ranking) if self.charts_left > 0 else {}
        self.charts_left -= 1
        if ranking.windows:
            chart = _svg(lambda: charts.windows(section, ranking)) if colours else None
            yield Block(tables.window_table(section, ranking), chart=chart)
        yield Block(
            tables.ranking_table(section, ranking),
            [colours.get(entry.group) for entry in ranking.ranked],
            _svg(lambda: charts.curves_and_costs(section, ranking, colours)) if colours else None,
            {label: figures for label, figures in map(self._gallery, colours) if figures},
        )

    def _gallery(self, group: Group) -> tuple[str, dict[str, str]]:
        run = group.runs[0]
        figures = run.figures() if self.bytes_left > 0 else {}
        self.bytes_left -= sum(map(len, figures.values()))
        label = f"{describe(group.method)} seed={run.seed}, from {run.name}"
        return label, {name: _data_uri("png", content) for name, content in figures.items()}


def _svg(draw: Callable[[], Figure]) -> str:
    """A chart as an SVG data URI. The browser sets the text, so that a name in any script shows."""
    style = matplotlib.rc_context(
        {"svg.fonttype": "none", "text.parse_math": False, "text.usetex": False, "font.size": 9}
    )
    with style, warnings.catch_warnings(), io.BytesIO() as content:
        warnings.filterwarnings("ignore", "Glyph .* missing")
        draw().savefig(content, format="svg", metadata={"Date": None, "Creator": None})
        return _data_uri("svg+xml", content.getvalue())


def _data_uri(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
