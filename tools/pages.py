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
    """In the place of the one that follows the comment `<!-- table: NAME -->`."""
    return re.sub(f"(<!-- table: {name} -->\n)(\\|.*\n)*", lambda found: found[1] + table, page)
