"""tools/gpu_check.py, from its command line to the page, with small sizes and in this process."""

import json
import runpy
import sys
import time
from importlib import import_module
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture
def tool(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(ROOT / "tools")
    tool = import_module("gpu_check")
    page = tmp_path / "results.md"
    page.write_text("Before.\n\n<!-- table: gpu -->\n\nAfter.\n")
    monkeypatch.setattr(tool, "PAGE", page)
    return tool


@pytest.fixture
def check(tool, monkeypatch):
    """Runs the command, and gives its exit status and the page's cells under Measured."""

    def run_here(_name, *arguments, deadline):
        arguments = [argument.replace("/quick", "/tiny") for argument in arguments]
        monkeypatch.setattr(sys, "argv", arguments[arguments[0] == "-m" :])
        with pytest.raises(SystemExit) as stop:
            runpy.run_module("lcx" if arguments[0] == "-m" else "bench", run_name="__main__")
        return "failed" if stop.value.code else "passed"

    def check(*arguments):
        monkeypatch.setattr(sys, "argv", ["gpu_check.py", *arguments])
        status = tool.main()
        rows = [line.strip("| ").split(" | ") for line in tool.PAGE.read_text().splitlines() if line.startswith("| `")]
        return status, {row[1]: row[3] for row in rows}

    monkeypatch.setattr(tool, "run", run_here)
    return check


def test_parts_write_their_own_rows_and_keep_the_others(tool, check, monkeypatch, tmp_path, t4):
    benchmarks = import_module("benchmarks.gpu")
    for name, value in {"K": 4, "HEADS": 2, "D": 8}.items():
        monkeypatch.setattr(benchmarks, name, value)
    monkeypatch.setitem(tool.PARTS, "training", tool._experiments("lm", "absent"))

    status, first = check("training", "--write", "--json", str(tmp_path / "all.json"))
    score = json.loads((tmp_path / "all.json").read_text())["`lm/quick`"]["figures"]
    assert status == 1
    assert "cost/peak_device_bytes" in score["metrics"]
    assert f"{score['metrics']['test/' + score['headline'][0]]:.4g}, `chunked`. Simulated T4" in first["`lm/quick`"]
    assert first["`absent/quick`"].startswith("Failed. Simulated T4")

    status, second = check("dense", "variants", "--write")
    changed = [cell for case, cell in second.items() if cell != first[case]]
    assert status == 0
    assert len(changed) == 2  # a T4 has no Triton
    assert "times SDPA (m" in changed[0]
    assert "times the reference (m" in changed[1]
    assert tool.PAGE.read_text().endswith("|\n\nAfter.\n")


def test_without_a_gpu_nothing_is_measured(check, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    status, cells = check("--write")
    assert status == 2
    assert set(cells.values()) == {"Not measured"}


def test_the_page_has_the_tools_rows_and_those_cover_every_quick_experiment(tool):
    page = (ROOT / "docs/results.md").read_text(encoding="utf-8")
    assert tool.table(page, {}, "") in page
    cases = {step.case for steps in tool.PARTS.values() for step in steps}
    assert {f"`{file.parent.name}/quick`" for file in ROOT.glob("conf/experiment/*/quick.yaml")} <= cases


def test_a_ratio_is_held_to_its_target(tool):
    times = [("flash", 2, 1), ("flash", 0.5, 1), ("cuDNN", 0.7, None), ("a copy", 0.8, 0.7)]
    rows = [{"rival": rival, "ours": 1, "theirs": theirs, "target": target} for rival, theirs, target in times]
    expected = "0.50 to 2.00 times flash (missed); 0.70 times cuDNN; 0.80 times a copy (met)"
    assert tool.describe_ratios(rows) == expected


def test_a_step_that_hangs_is_stopped(tool):
    assert tool.run("sleep", "-c", "import time; time.sleep(60)", deadline=time.monotonic() + 0.3) == "out of time"
