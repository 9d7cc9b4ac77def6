"""Writes docs/reference/options.md from the commands' parsers and conf/. A test holds the page to this."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from lcx.cli.main import COMMANDS, parser_of
from lcx.config.capabilities import METHODS, in_words, matrix
from lcx.config.catalog import GROUPS, Catalog, read_node
from pages import table

PAGE = Path(__file__).parents[1] / "docs/reference/options.md"
OPENING = """\
# Reference

Every command, choice and option, with its default. The [topics' pages](../../README.md#docs) explain them, and
[Configuration](configuration.md#keys) has the keys that all runs share. `python tools/reference.py` writes this page.
"""


def arguments() -> Iterator[list[str]]:
    takers: dict[tuple[str, str], list[str]] = {}
    for name in (None, *COMMANDS):
        for action in parser_of(name)._actions:
            if action.dest != "help" and action.help:
                shown = argparse.HelpFormatter("")._format_action_invocation(action).split(", ")[-1]
                takers.setdefault((shown, action.help), []).append(f"`{name}`" if name else "a run")
    return ([f"`{shown}`", ", ".join(names), told] for (shown, told), names in takers.items())


def options(node: dict[str, Any]) -> str:
    def typed(value: Any) -> str:
        return yaml.safe_dump([value], default_flow_style=True, width=1000).strip()[1:-1].replace(", ", ",")

    own = (f"`{key}={typed(value)}`" for key, value in node.items() if not key.startswith("_"))
    return " ".join(own).replace("'???'", "???").replace("|", r"\|")


def page() -> str:
    catalog = Catalog()
    sections = {
        "Commands": table(["Command", "What it does"], ([f"`{name}`", told] for name, (_, told) in COMMANDS.items()))
        + "\n"
        + table(["Argument", "Of", "Meaning"], arguments()),
        "What combines": "As `lcx list matrix` prints it. Any other pair is refused, with the reason.\n\n"
        + table(
            [f"`{group}`" for group in ("task", "model", *METHODS)],
            ([*pair, *map(in_words, rows.values())] for pair, rows in matrix(catalog).items()),
        ),
        "Experiments": table(
            ["`+experiment=`", "What it is"],
            ([f"`{name}`", about.summary] for name, about in catalog.describe("experiment").items()),
        ),
        "Sweeps": table(
            ["`lcx sweep`", "What it searches"],
            ([f"`{name}`", read_node("", path)["summary"]] for name, path in catalog.sweeps().items()),
        ),
    }
    for group in GROUPS:
        described = catalog.describe(group).items()
        rows = ([f"`{name}`", about.summary, options(catalog.defaults(group, name))] for name, about in described)
        sections[f"`{group}=`"] = table(["Choice", "What it is", f"`{group}.` options"], rows)
    return "\n".join([OPENING, *(f"## {title}\n\n{text}" for title, text in sections.items())])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
