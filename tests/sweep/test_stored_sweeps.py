"""Sweep folders as released versions wrote them. They must open, whole, in every later one."""

import shutil
from pathlib import Path

import pytest

from lcx.records.folder import RunFolder
from lcx.sweep.folder import SweepFolder


@pytest.mark.parametrize("stored", sorted(Path(__file__).parent.glob("format_*/*")), ids=lambda path: path.parent.name)
def test_a_stored_sweep_goes_on_and_its_best_trial_repeats(cli, stored, store_uri):
    shutil.copytree(stored, "old")
    before = SweepFolder("old").read()
    assert cli("+experiment=old/best.yaml", "stages=[fit,validate]", "output_dir=again").status == 0
    assert RunFolder("again").read_result().metrics["val/mse"] == pytest.approx(before.best.values["val/mse"], rel=1e-3)

    outcome = cli("sweep", "old/space.yaml", "--dir=old", "--trials=3")
    assert outcome.status == 0, outcome.err
    after = SweepFolder("old").read()
    assert (after.sweep_id, after.trials[:2], after.trials[2].state) == (before.sweep_id, before.trials, "COMPLETE")
