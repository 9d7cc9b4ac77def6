"""Whatever a user named comes out as the same text."""

import base64
import csv
import re
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

HOSTILE = [
    "<script>alert(1)</script>",
    "=HYPERLINK(1)",
    r"\input{x} $a^b$ 50% #1 & ~",
    "[a](b) | *c* _d_ `e` &amp; 負荷",
]


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts, self.sources = set(), [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data.strip())


@pytest.fixture
def written(cli, make_run):
    for text in HOSTILE:
        for lookback in (24, 48):
            make_run(f"task.lookback={lookback}", lookback, settings={"model.norm": text})

    def write(name):
        assert cli("report", "runs", "--output", name).status == 0
        return Path(name).read_text()

    return write


def test_the_page_holds_everything_and_runs_nothing(written):
    Path("runs/0/figures").mkdir()
    Path("runs/0/figures/own.png").write_bytes(b"own")
    Path("private.png").write_bytes(b"private")
    Path("runs/0/figures/linked.png").symlink_to(Path("private.png").absolute())
    page = Page(written("out/report.HTML"))
    assert set(HOSTILE) <= set(page.texts)
    assert "script" not in page.tags
    assert all(source.startswith("data:image/") for source in page.sources)
    window, costs, *figures = (base64.b64decode(source.partition(",")[2]) for source in page.sources)
    assert figures == [b"own"]
    assert all(text in "".join(ElementTree.fromstring(window).itertext()) for text in HOSTILE)
    assert all(title in costs.decode() for title in ("train/loss", "val/mse", "fit, s", "memory, GB"))


def test_markdown_renders_to_the_same_text(written):
    page = Page(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(written("report.md")))
    assert set(HOSTILE) <= set(page.texts)
    assert page.tags <= {"h3", "table", "thead", "tbody", "tr", "th", "td", "strong", "ul", "li", "p"}


def test_latex_has_no_command_of_a_users(written):
    text = written("report.tex")
    assert r"\textbackslash{}input\{x\} \$a\textasciicircum{}b\$ 50\% \#1 \& \textasciitilde{}" in text
    for body in re.findall(r"\\toprule\n(.*?)\n\\bottomrule", text, re.DOTALL):
        rows = [row for row in body.splitlines() if row != r"\midrule"]
        assert len({len(re.findall(r"(?<!\\)&", row)) for row in rows}) == 1
        assert not any(row.startswith(("[", "*")) for row in rows)


def test_a_sheet_has_no_formula(written):
    cells = {row["model.norm"] for row in csv.DictReader(written("report.csv").splitlines())}
    assert cells == {f"'{text}" if text[0] == "=" else text for text in HOSTILE}


def test_a_name_cannot_drive_the_terminal(cli, make_run):
    make_run(settings={"model.norm": "\x1b[2J[bold]x"})
    make_run()
    printed = cli("report", "runs").out
    assert ("\x1b" in printed, "[2J[bold]x" in printed) == (False, True)
