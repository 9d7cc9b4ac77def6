"""`lcx.compare`."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import lcx

LEVEL = """
import torch

import lcx

class Level(lcx.Forecaster):
    def __init__(self, spec, recent: int = 8, unused: float = 0.5, key: str = "secret"):
        super().__init__()
        self.recent = recent
        self.horizon = spec.horizon
        self.register_buffer("offset", torch.zeros(()))

    def fit(self, train, val):
        self.offset += 1

    def forward(self, history, ctx):
        return history.values[:, -self.recent :].mean(1, keepdim=True).expand(-1, self.horizon, -1)
"""


def test_it_gives_what_the_command_gives(cli, seeds, sheet):
    dense = seeds("attention=dense", [1.0, 2.0])
    mamba = seeds("attention=mamba", [0.5, 1.2])
    runs = [*(folder.read_result() for folder in dense), mamba[0].path, str(mamba[1].path)]
    report = lcx.compare(runs, baseline="attention=mamba")
    assert repr(report) == cli("report", "runs", "--baseline", "attention=mamba").out.strip("\n")
    written = sheet("runs", "--baseline", "attention=mamba")
    assert list(report.to_frame().columns) == list(written.columns)
    pd.testing.assert_frame_equal(report.to_frame()[["attention", "mean"]], written[["attention", "mean"]])
    report.save("own.csv")
    assert Path("own.csv").read_text() == Path("sheet.csv").read_text()


def test_a_notebook_gets_one_element_whose_styles_stay_inside_it(make_run):
    make_run(settings={"model.norm": "<script>"})
    make_run()
    html = lcx.compare("runs")._repr_html_().strip()
    assert html.startswith('<div class="lcx-report')
    assert html.endswith("</div>")
    assert not re.search(r"<(html|head|body|meta|title|script)\b", html)
    [style] = re.findall(r"<style>(.*?)</style>", html, re.DOTALL)
    selectors = [each.strip() for rule in re.findall(r"([^{}]+)\{", style) for each in rule.split(",")]
    assert {selector.split()[0] for selector in selectors} == {"div.lcx-report"}


def test_it_needs_no_torch(make_run):
    make_run()
    code = "import sys, lcx; sys.modules['torch'] = None; r = lcx.compare('runs'); r._repr_html_(); r.save('r.csv')"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert list(pd.read_csv("r.csv")["mean"]) == [1]


def test_a_sweeps_record_cannot_pull_in_runs_from_outside_its_folder(make_run):
    private = make_run(name="private")
    make_run("model=naive", name="sweep/finals/naive")
    Path("runs/sweep/link").symlink_to(private.path)
    finals = ["finals/naive", "../private", str(private.path), "link"]
    Path("runs/sweep/sweep.json").write_text(json.dumps({"format": 2, "finals": finals}))
    assert lcx.compare("runs/sweep").to_frame().runs.tolist() == ["runs/sweep/finals/naive"]


@pytest.mark.slow
def test_a_constructors_default_is_the_same_row_as_that_value_typed(cli, source):
    Path("mine/model").mkdir(parents=True)
    Path("mine/model/level.yaml").write_text("_target_: level.Level")
    Path("mine/level.py").write_text(LEVEL)
    for seed, typed in enumerate([{}, {"model.recent": 8}, {"model.recent": 2}]):
        place = {"output_dir": f"runs/{seed}", "tracking.uri": "none", "tracking.experiment": Path.cwd().name}
        lcx.launch("ltsf/tiny", {"model": "level", "seed": seed} | typed | place, config_dirs=["mine"])
    assert cli("report", *source(), "--output", "sheet.csv").status == 0
    sheet = pd.read_csv("sheet.csv")
    assert dict(zip(sheet["model.recent"], sheet["count"], strict=True)) == {8: 2, 2: 1}
    assert "model.unused" not in sheet
    assert "secret" not in Path("runs/0/result.json").read_text()
