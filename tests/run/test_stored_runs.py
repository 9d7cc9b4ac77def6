"""Run folders as released versions wrote them. They must open, whole, in every later one."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from lcx.run.folder import RunFolder
from tests.helpers import scores

STORED = sorted(Path(__file__).parent.glob("format_*/*"))
PREDICTIONS = {
    "ltsf": ["--output=out.csv"],
    "pde": ["--output=out.npy", "--input=old/fields.npy"],
    "diffusion": ["--output=out.npz"],
    "icl": ["--output=out.csv", "--input=texts.txt"],
}


@pytest.mark.parametrize("stored", STORED, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_stored_run_evaluates_predicts_syncs_and_resumes(cli, stored):
    shutil.copytree(stored, "old")
    before, own_data = RunFolder("old").read_result(), [f"data.path={file}" for file in Path("old").glob("*.npy")]

    assert cli("evaluate", "old", *own_data, "output_dir=again").status == 0
    again = RunFolder("again").read_result()
    assert again.data_hash == before.data_hash
    assert {name: again.metrics[name] for name in scores(before)} == pytest.approx(scores(before), rel=1e-3)

    Path("texts.txt").write_text("Where is my parcel?\n")
    assert cli("predict", "old", *PREDICTIONS[stored.name]).status == 0
    assert cli("sync", "old").status == 0
    assert cli("resume", "old", *own_data, "trainer.max_epochs=4").status == 0
    steps = [result.metrics["cost/steps"] for result in (before, RunFolder("old").read_result())]
    assert steps == ([0, 0] if stored.name == "icl" else [21, 28])


def test_stored_runs_go_into_one_report(cli):
    assert cli("report", *STORED, "--output=report.csv").status == 0
    table = pd.read_csv("report.csv")
    expected = [
        RunFolder(stored).read_result().metrics[metric] for stored, metric in zip(STORED, table.metric, strict=True)
    ]
    assert table["mean"].tolist() == pytest.approx(expected)
