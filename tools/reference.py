"""Writes docs/reference/options.md from the commands' parsers and conf/. A test holds the page to this."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from lcx.cli.main import COMMANDS, parser_of
from lcx.config.capabilities import METHODS, in_words, matrix
from lcx.config.catalog import BUILT_IN, GROUPS, Catalog, read_node
from pages import anchor, as_markdown, table

PAGE = Path(__file__).parents[1] / "docs/reference/options.md"
OPENING = """\
# Commands, options and defaults

This page lists every command, choice and option, with its default. Set an option on the command line as `KEY=VALUE`.
An experiment changes some of the defaults, and `--cfg job` prints the values that a command would use.
`python tools/reference.py` writes this page from the files in `conf/`.
"""
SHARED_KEYS = "[Configuration](configuration.md#keys) has more on these. A [task](#task) may change their defaults."
INTRODUCTIONS = {
    "task": "A task decides the loss, the metrics and the figures. Each task has [a guide](../../README.md#docs).",
    "data": "A data source reads or generates what a task trains on. Its task's guide has more on its options.",
    "model": "A model is the network or estimator that a task trains. Its task's guide has more on its options.",
    "attention": "A mixer passes information between tokens. [Mixers](mixers.md) has more on the options.",
    "memory": "A memory policy decides what the KV cache keeps. [Its reference](policies.md) has more on the options.",
    "parallel": "A strategy spreads a run over devices. [Its guide](../guides/parallel.md) has more on the options.",
    "launcher": "A launcher starts the run. [Its guide](../guides/parallel.md) has more on the options.",
}


class Option(NamedTuple):
    key: str
    default: Any
    comment: str


def arguments() -> Iterator[list[str]]:
    takers: dict[tuple[str, str], list[str]] = {}
    for name in (None, *COMMANDS):
        for action in parser_of(name)._actions:
            if action.dest != "help" and action.help:
                shown = argparse.HelpFormatter("")._format_action_invocation(action).split(", ")[-1]
                takers.setdefault((shown, action.help), []).append(f"`{name}`" if name else "a run")
    return ([f"`{shown}`", ", ".join(names), told] for (shown, told), names in takers.items())


def options_in(path: Path, group: str = "") -> list[Option]:
    """The options that a YAML file sets itself, each with the comment on its line."""
    text = path.read_text(encoding="utf-8")
    lines = text.splitlines()

    def walk(node: yaml.Node | None, values: dict[str, Any], prefix: str) -> Iterator[Option]:
        assert isinstance(node, yaml.MappingNode)
        for name, child in node.value:
            if name.value.startswith("_") or name.value == "defaults":
                continue
            key = prefix + name.value
            if isinstance(child, yaml.MappingNode) and child.value:
                yield from walk(child, values[name.value], f"{key}.")
            else:
                rest_of_line = lines[child.end_mark.line][child.end_mark.column :]
                yield Option(key, values[name.value], rest_of_line.partition("#")[2].strip())

    values = yaml.safe_load(text)
    sets_other_groups = not group or group in values
    chosen = [
        Option(entry.removeprefix("override /"), choice, "the default choice in this config group")
        for default in values.get("defaults", [])
        if isinstance(default, dict)
        for entry, choice in default.items()
        if choice
    ]
    root = yaml.compose(text)
    assert root is not None
    return [*chosen, *walk(root, values, "" if sets_other_groups else f"{group}.")]


def options_table(options: list[Option]) -> str:
    rows = ([f"`{key}`", as_typed(default), as_markdown(comment)] for key, default, comment in options)
    return table(["Option", "Default", "Meaning"], rows)


def as_typed(value: Any) -> str:
    if value == "???":
        return "required"
    typed = yaml.safe_dump([value], default_flow_style=True, width=1000).strip()[1:-1]
    return f"`{typed}`".replace("|", r"\|")


def listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def title(group: str, name: str) -> str:
    return f"Shared {name.lstrip('_')} options" if name.startswith("_") else f"`{group}={name}`"


def link(text: str, heading: str) -> str:
    return f"[{text}](#{anchor(heading)})"


def bases_of(group: str, name: str) -> list[str]:
    """The files whose options a choice inherits, the nearest first."""
    defaults = yaml.safe_load((BUILT_IN / group / f"{name}.yaml").read_text(encoding="utf-8")).get("defaults", [])
    nearest = [base for base in defaults if isinstance(base, str) and base != "_self_"]
    return [each for base in nearest for each in (base, *bases_of(group, base))]


def inherited(group: str, name: str) -> str:
    """A sentence on the options that a choice shares with others, if it has any."""
    headings = [title(group, base) for base in bases_of(group, name)]
    links = [
        link(f"the options of {heading}" if "=" in heading else f"the {heading.lower()}", heading)
        for heading in headings
    ]
    return f" It also has {listed(links)}." if links else ""


def group_section(catalog: Catalog, group: str) -> str:
    """A table of the group's choices, then a part for each choice, and one for each file that choices share."""
    summaries = {name: about.summary for name, about in catalog.describe(group).items()}
    overview = ([link(f"`{name}`", title(group, name)), summary] for name, summary in summaries.items())
    parts = [f"{INTRODUCTIONS[group]}\n", table(["Choice", "What it is"], overview)]

    openings = {name: f"{summary}.{inherited(group, name)}" for name, summary in summaries.items()}
    for path in sorted((BUILT_IN / group).glob("_*.yaml")):
        users = [f"`{name}`" for name in summaries if path.stem in bases_of(group, name)]
        openings[path.stem] = f"These belong to {listed(users)}."
    for name, opening in openings.items():
        parts.append(f"### {title(group, name)}\n\n{opening}\n")
        if options := options_in(BUILT_IN / group / f"{name}.yaml", group):
            parts.append(options_table(options))
    return "\n".join(parts)


def page() -> str:
    catalog = Catalog()
    sections = {
        "Commands": table(["Command", "What it does"], ([f"`{name}`", told] for name, (_, told) in COMMANDS.items()))
        + "\n"
        + table(["Argument", "Commands", "Meaning"], arguments()),
        "Keys of every run": f"{SHARED_KEYS}\n\n{options_table(options_in(BUILT_IN / 'config.yaml'))}",
        "What combines": "Each row is a task with a model that serves it, and the methods that this pair accepts. "
        "lcx refuses any other\ncombination and gives the reason. `lcx list matrix` prints the same table.\n\n"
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
    sections |= {f"`{group}=`": group_section(catalog, group) for group in GROUPS}
    return "\n".join([OPENING, *(f"## {heading}\n\n{text}" for heading, text in sections.items())])


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
