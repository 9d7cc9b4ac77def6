"""A comparison as HTML, which holds its own pictures and loads and runs nothing."""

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
from lcx.report.cells import Table, printable
from lcx.report.comparison import Comparison, Ranking, Section
from lcx.report.grouping import Group
from lcx.report.overview import overview_tables

MAX_CHARTED = 12  # rankings
MAX_GALLERIES = 8  # in each ranking
MAX_FIGURE_BYTES = 12_000_000


@dataclass
class Block:
    table: Table
    colours: list[str | None] = field(default_factory=list)
    """The colour of each row."""
    chart: str | None = None
    galleries: dict[str, dict[str, str]] = field(default_factory=dict)
    """Runs' own figures, by run and by name."""


def page(comparison: Comparison) -> str:
    """A whole page, with the runs' own figures."""
    return _render("page.html.jinja", comparison, _Layout(MAX_FIGURE_BYTES))


def fragment(comparison: Comparison) -> str:
    """One element for a notebook. It leaves out the runs' own figures, which would swell the notebook's file."""
    return _render("fragment.html.jinja", comparison, _Layout(0))


def _render(template: str, comparison: Comparison, layout: "_Layout") -> str:
    notes = tables.closing_notes(comparison)
    if sum(len(section.rankings) for section in comparison.sections) > MAX_CHARTED:
        notes.append(f"Only the first {MAX_CHARTED} rankings have charts. Report on fewer runs to see the others'.")
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str and not value.isprintable() else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(template).render(
        blocks=list(layout.blocks(comparison)), notes=notes, runs=comparison.runs, version=lcx.__version__
    )


class _Layout:
    """The blocks of a page, which get its allowance of charts and figures from the top down."""

    def __init__(self, figure_bytes: int) -> None:
        self.charts_left = MAX_CHARTED
        self.bytes_left = figure_bytes

    def blocks(self, comparison: Comparison) -> Iterator[Block]:
        for section in comparison.sections:
            yield from map(Block, overview_tables(section))
            for ranking in section.rankings:
                yield from self._of_ranking(section, ranking)

    def _of_ranking(self, section: Section, ranking: Ranking) -> Iterator[Block]:
        colours = charts.highlight(section, ranking) if self.charts_left > 0 else {}
        self.charts_left -= 1
        if ranking.windows:
            chart = _svg(lambda: charts.windows(section, ranking)) if colours else None
            yield Block(tables.window_table(section, ranking), chart=chart)
        galleries = map(self._gallery, [group for group in colours if group not in ranking.references][:MAX_GALLERIES])
        yield Block(
            tables.ranking_table(section, ranking),
            [colours.get(group) for group in ranking.rows],
            _svg(lambda: charts.curves_and_costs(section, ranking, colours)) if colours else None,
            {label: figures for label, figures in galleries if figures},
        )

    def _gallery(self, group: Group) -> tuple[str, dict[str, str]]:
        run = group.runs[0]
        figures = run.figures() if self.bytes_left > 0 else {}
        self.bytes_left -= sum(map(len, figures.values()))
        label = f"{group.name} seed={run.seed}, from {run.name}"
        return label, {name: _data_uri("png", content) for name, content in figures.items()}


def _svg(draw: Callable[[], Figure | None]) -> str | None:
    """A chart as an SVG data URI. The browser sets the text, so that a name in any script shows."""
    style = matplotlib.rc_context(
        {"svg.fonttype": "none", "text.parse_math": False, "text.usetex": False, "font.size": 9}
    )
    with style, warnings.catch_warnings(), io.BytesIO() as content:
        warnings.filterwarnings("ignore", "Glyph .* missing")
        if (figure := draw()) is None:
            return None
        figure.savefig(content, format="svg", metadata={"Date": None, "Creator": None})
        return _data_uri("svg+xml", content.getvalue())


def _data_uri(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
