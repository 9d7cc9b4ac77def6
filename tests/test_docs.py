"""The manual is true to the product."""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path
from urllib.request import urlopen

import pytest
import yaml

import lcx.memory
import lcx.testing
from lcx.config.catalog import GROUPS, Catalog
from tests.helpers import free_ports, hourly, wait_until

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [words[1:] for line in lines if (words := shlex.split(line, comments=True))[:1] == ["lcx"]]


def anchor(heading):
    return re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")


def anchors(page):
    return set(map(anchor, re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)))


@pytest.mark.parametrize("file", ["tools/reference.py", "tools/api.py"])
def test_a_generated_page_is_what_its_tool_writes(file, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools")
    tool = runpy.run_path(ROOT / file)
    assert tool["PAGE"].read_text() == tool["page"](), f"run python {file}"


def test_the_reference_has_the_default_of_every_option():
    _, *parts = re.split(r"^##+ (.*)\n", (ROOT / "docs/reference/options.md").read_text(), flags=re.MULTILINE)
    text_under = dict(zip(parts[::2], parts[1::2], strict=True))
    by_anchor = {anchor(heading): text for heading, text in text_under.items()}
    catalog = Catalog()
    for group in GROUPS:
        for name in catalog.files(group):
            own = text_under[f"`{group}={name}`"]
            nearest_first = [own, *(by_anchor[shared] for shared in re.findall(r"\]\(#(.*?)\)", own))]
            rows = re.findall(rf"^\| `{group}\.(\w+)` \| (?:`(.*?)`|required)", "".join(nearest_first), re.MULTILINE)
            shown = {key: yaml.safe_load(value or "???") for key, value in reversed(rows)}
            assert shown == {key: value for key, value in catalog.defaults(group, name).items() if key[0] != "_"}


def test_every_option_in_the_reference_has_a_meaning():
    tables = re.findall(
        r"^\| Option \| Default \| Meaning \|\n.*\n((?:\|.*\n)+)",
        (ROOT / "docs/reference/options.md").read_text(),
        re.MULTILINE,
    )
    rows = "".join(tables).splitlines()
    assert rows
    assert [row for row in rows if re.search(r"\| *\|$", row)] == [], "add a comment on the option's line in conf/"


def test_the_page_of_the_python_api_has_every_public_name():
    page = (ROOT / "docs/reference/api.md").read_text()
    for module in (lcx, lcx.memory, lcx.testing):
        for name in set(module.__all__) - {"memory"}:
            assert f"### `{module.__name__}.{name}`" in page


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for file, part in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        assert (target := page.parent / file if file else page).exists(), file
        assert not part or part in anchors(target), f"{file}#{part}"


def test_the_readme_leads_to_every_page():
    assert {page.relative_to(ROOT).as_posix() for page in ROOT.glob("docs/**/*.md")} == {
        *re.findall(r"docs/[\w/]+\.md", (ROOT / "README.md").read_text())
    }


def section(page, part):
    """The text under the heading with this anchor, with its subsections."""
    text = page.read_text()
    heading = next(each for each in re.finditer(r"^(#+) (.*)", text, re.MULTILINE) if anchor(each[2]) == part)
    return re.split(rf"^#{{1,{len(heading[1])}}} ", text[heading.end() :], flags=re.MULTILINE)[0]


def numbers(text):
    """Those that are no part of a name, such as SmolLM2-360M."""
    return set(re.findall(r"(?<![\w.,])(?<![a-z]-)\d+(?:[.,]\d+)*(?![\w.,]*\w)", text))


def test_each_of_the_readmes_figures_stands_in_a_table_that_it_links_to():
    _, *claims = section(ROOT / "README.md", "figures").split("\n- ")
    assert claims
    for claim in claims:
        part = re.search(r"docs/results\.md#([\w-]+)", claim)[1]
        tables = "".join(re.findall(r"^\|.*", section(ROOT / "docs/results.md", part), re.MULTILINE))
        figures = numbers(re.sub(r"\]\(.*?\)", "", claim))
        assert figures
        assert figures <= numbers(tables), part


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_runs_that_a_page_shows_have_valid_configs(cli, page):
    for words in commands(page):
        if words[0].startswith(("+", "-m")) and not re.search(
            r"--config-dir|init_from|name=runs/|\.yaml", " ".join(words)
        ):
            outcome = cli(*words, "--cfg", "job")
            assert outcome.status == 0, outcome.err


@pytest.mark.slow
def test_the_readmes_commands_run_as_they_stand(cli, monkeypatch):
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    hourly(3000).to_csv("load.csv", index=False)
    for words in sorted(commands(ROOT / "README.md"), key=lambda words: words == ["ui"]):
        if words == ["ui"]:
            assert "<title>MLflow" in served_page(free_ports(1)[0])
        else:
            outcome = cli(*words)
            assert outcome.status == 0, outcome.err
    assert all(Path(file).stat().st_size for file in ("report.html", "forecast.csv"))


def test_the_example_of_the_python_api_runs(capsys):
    exec(blocks(ROOT / "docs/guides/python.md", "python")[0], {})
    assert "2024-05-28" in capsys.readouterr().out  # the fourteenth day after the table's end


def served_page(port):
    pages = []

    def fetched():
        try:
            pages.append(urlopen(f"http://127.0.0.1:{port}").read().decode())
        except OSError:
            assert server.poll() is None
        return pages

    with subprocess.Popen([sys.executable, "-m", "lcx", "ui", f"--port={port}"]) as server:
        try:
            wait_until(fetched)
        finally:
            server.terminate()
    return pages[0]


@pytest.mark.slow
@pytest.mark.hub
def test_the_example_of_a_policy_around_generate_runs(capsys):
    exec(blocks(ROOT / "docs/guides/memory.md", "python")[0], {})
    assert "Held(kv=" in capsys.readouterr().out
