"""Markdown, for the tools that write pages of the manual."""

import re
from collections.abc import Iterable


def table(header: Iterable[object], rows: Iterable[Iterable[object]]) -> str:
    headings = list(header)
    lines = [f"| {' | '.join(map(str, row))} |" for row in (headings, *rows)]
    return "\n".join([lines[0], "|---" * len(headings) + "|", *lines[1:]]) + "\n"


def anchor(heading: str) -> str:
    """What follows the # in a link to a heading, as GitHub derives it."""
    return re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")


def as_markdown(comment: str) -> str:
    """A comment or a docstring for a page of docs/reference, with a link for each page that it names."""
    code_or_markup = r"(`[^`]*`|^    .*)|[*|<]"
    escaped = re.sub(code_or_markup, lambda found: found[1] or f"\\{found[0]}", comment, flags=re.MULTILINE)
    return re.sub(r"docs/(\w+/\w+\.md)", r"[\1](../\1)", escaped)


def with_table(page: str, name: str, table: str) -> str:
    """The page with this table in place of the one that follows the comment `<!-- table: NAME -->`."""
    start, end = _find(page, name).span(1)
    return page[:start] + table + page[end:]


def rows_of(page: str, name: str) -> list[dict[str, str]]:
    """Each row of the table that follows that comment, by heading."""
    lines = [[cell.strip() for cell in line.split("|")[1:-1]] for line in _find(page, name)[1].splitlines()]
    return [dict(zip(lines[0], cells, strict=True)) for cells in lines[2:]]


def _find(page: str, name: str) -> re.Match[str]:
    if found := re.search(f"<!-- table: {name} -->\n((?:\\|.*\n)*)", page):
        return found
    raise ValueError(f"The page has no line <!-- table: {name} --> to put the table under.")
