"""Run folders as released versions wrote them. They must open, whole, in every later one."""

import shutil
from pathlib import Path

import pytest

from lcx.run.folder import RunFolder
from tests.helpers import scores

STORED = sorted(Path(__file__).parent.glob("format_*/*"))


@pytest.mark.parametrize("stored", STORED, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_a_stored_run_evaluates_predicts_syncs_and_resumes(cli, stored):
    shutil.copytree(stored, "old")
    before = RunFolder("old").read_result()

    assert cli("evaluate", "old", "output_dir=again").status == 0
    again = RunFolder("again").read_result()
    assert again.data_hash == before.data_hash
    assert {name: again.metrics[name] for name in scores(before)} == pytest.approx(scores(before), rel=1e-3)

    assert cli("predict", "old", "--output", "predictions").status == 0
    assert cli("sync", "old").status == 0
    assert cli("resume", "old", "trainer.max_epochs=4").status == 0
    assert RunFolder("old").read_result().metrics["cost/steps"] > before.metrics["cost/steps"]
