"""Markdown, for the tools that write pages of the manual."""

import re
from collections.abc import Iterable


def table(header: Iterable[object], rows: Iterable[Iterable[object]]) -> str:
    headings = list(header)
    lines = [f"| {' | '.join(map(str, row))} |" for row in (headings, *rows)]
    return "\n".join([lines[0], "|---" * len(headings) + "|", *lines[1:]]) + "\n"


def with_table(page: str, name: str, table: str) -> str:
    """In the place of the one that follows the comment `<!-- table: NAME -->`."""
    return re.sub(f"(<!-- table: {name} -->\n)(\\|.*\n)*", lambda found: found[1] + table, page)
