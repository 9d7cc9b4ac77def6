"""The guides' code runs as it is printed, in an empty folder: it passes its checks, runs, sweeps and is reported."""

import re
import shlex
import sys
from pathlib import Path

import pandas as pd
import pytest

from lcx.records.folder import RunFolder
from lcx.testing import __main__ as testing

GUIDES = Path(__file__).parents[1] / "docs/extending"
CHOICES = {
    "mixer": ("attention", "running_mean"),
    "policy": ("memory", "key_norm"),
    "forecaster": ("model", "levelled"),
    "task": ("task", "classify"),
}


def text_of(guide):
    """The guide, with each experiment in its smallest form."""
    return (GUIDES / f"{guide}.md").read_text().replace("/quick", "/tiny")


def files_of(guide):
    """The blocks that begin with a comment that names their file."""
    return {name: code for code, name in re.findall(r"```\w+\n(# (mine/\S+)\n.*?)```", text_of(guide), re.DOTALL)}


def commands_of(guide):
    return [
        shlex.split(line) for line in "".join(re.findall(r"```sh\n(.*?)```", text_of(guide), re.DOTALL)).splitlines()
    ]


@pytest.fixture(params=CHOICES)
def guide(request, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    for name, code in files_of(request.param).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(code)
    yield request.param
    for module in Path("mine").glob("*.py"):
        sys.modules.pop(module.stem, None)


@pytest.mark.parametrize(("name", "limit"), [("policy", 5), ("forecaster", 20), ("task", 40)])
def test_a_component_takes_few_lines(name, limit):
    modules = [code for file, code in files_of(name).items() if file.endswith(".py")]
    assert modules
    for code in modules:
        assert len([line for line in code.splitlines()[1:] if line]) <= limit


@pytest.mark.slow
def test_its_checks_pass_with_the_words_that_it_shows(guide, capsys):
    checks = [words[3:] for words in commands_of(guide) if words[:3] == ["python", "-m", "lcx.testing"]]
    assert [testing.main(words) for words in checks] == [0] * len(checks)
    assert capsys.readouterr().out.splitlines()[0] in text_of(guide)


@pytest.mark.slow
def test_it_runs_sweeps_and_appears_in_a_report(guide, cli):
    run, sweep, report = (words[1:] for words in commands_of(guide) if words[0] == "lcx")
    for words in (run, sweep, [*report, "--output", "report.csv"]):
        outcome = cli(*words)
        assert outcome.status == 0, outcome.err

    group, name = CHOICES[guide]
    runs = [RunFolder(path.parent) for path in Path("runs").rglob("result.json")]
    assert len(runs) == 3  # the run, and two trials
    assert {each.read_config()["choices"][group] for each in runs} == {name}
    results = [each.read_result() for each in runs]
    assert {each.status for each in results} == {"finished"}
    metric = f"test/{results[0].headline[0]}"
    tested = [each.metrics[metric] for each in results if metric in each.metrics]
    assert len(tested) == 2  # the run, and the sweep's winner
    assert sorted(pd.read_csv("report.csv")["mean"]) == pytest.approx(sorted(tested))
