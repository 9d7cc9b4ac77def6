"""Tables as Markdown and as LaTeX. Whatever a user named stays text."""

import re
from collections.abc import Callable

from lcx.report.cells import Cell, Table, printable
from lcx.report.comparison import Comparison
from lcx.report.tables import all_tables, closing_notes

# An underscore inside a word is plain already. A colon, a dot or an @ could start a link.
_MARKDOWN = re.compile(r"[\\`*\[\]<>|&$~#!@]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.")
_LATEX = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {mark: f"{{{mark}}}" for mark in "[]*`"}  # which the end of the row above, or a ligature, would swallow
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", '"': r"\texttt{\char34}", "±": r"$\pm$"}
)


def markdown(comparison: Comparison) -> str:
    blocks = [*map(_markdown_table, all_tables(comparison)), _markdown_notes(closing_notes(comparison))]
    return "\n\n".join(blocks) + "\n"


def latex(comparison: Comparison) -> str:
    notes = "\n\n".join(map(_for_latex, closing_notes(comparison)))
    blocks = [r"% Needs \usepackage{adjustbox,booktabs}", *map(_latex_table, all_tables(comparison)), notes]
    return "\n\n".join(blocks) + "\n"


def _for_markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", printable(text))


def _for_latex(text: str) -> str:
    return re.sub(r"-(?=-)", "-{}", printable(text).translate(_LATEX))


def _cells(row: list[Cell], escape: Callable[[str], str], bold: str) -> list[str]:
    return [bold.format(escape(cell.text)) if cell.is_best else escape(cell.text) for cell in row]


def _markdown_table(table: Table) -> str:
    rules = ["---" if index < table.labels else "--:" for index in range(len(table.header))]
    header = map(_for_markdown, table.flat_header)
    rows = [header, rules, *(_cells(row, _for_markdown, "**{}**") for row in table.rows)]
    body = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return f"### {_for_markdown(table.title)}\n\n{body}\n\n{_markdown_notes(table.notes)}".rstrip()


def _markdown_notes(notes: list[str]) -> str:
    return "\n".join(f"- {_for_markdown(note)}" for note in notes)


def _latex_table(table: Table) -> str:
    body = []
    for at, row in enumerate(table.rows):
        if at in table.rules:
            body.append(r"\midrule")
        body.append(_latex_line(_cells(row, _for_latex, r"\textbf{{{}}}")))
    lines = [
        r"\begin{table}[ht]",
        r"\centering",
        rf"\caption{{{_for_latex(' '.join([f'{table.title}.', *table.notes]))}}}",
        r"\smallskip",
        r"\begin{adjustbox}{max width=\linewidth}",
        rf"\begin{{tabular}}{{{'l' * table.labels}{'r' * (len(table.header) - table.labels)}}}",
        r"\toprule",
        *(_latex_spans(table) if table.spans else ()),
        _latex_line([*map(_for_latex, table.header)]),
        r"\midrule",
        *body,
        r"\bottomrule",
        r"\end{tabular}",
        r"\end{adjustbox}",
        r"\end{table}",
    ]
    return "\n".join(lines)


def _latex_spans(table: Table) -> list[str]:
    width = table.span_width
    headings = [rf"\multicolumn{{{width}}}{{c}}{{{_for_latex(name)}}}" for name in table.spans]
    firsts = range(table.labels + 1, len(table.header) + 1, width)
    rules = [rf"\cmidrule(lr){{{first}-{first + width - 1}}}" for first in firsts]
    return [_latex_line([""] * table.labels + headings), " ".join(rules)]


def _latex_line(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"
