"""Sweep folders as released versions wrote them. They must open, whole, in every later one."""

import shutil
from pathlib import Path

import pytest

from lcx.config.catalog import Catalog
from lcx.config.migration import FORMAT
from lcx.records.folder import RunFolder
from lcx.sweep.folder import SweepFolder
from lcx.sweep.plan import read_plan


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


def test_a_built_in_sweep_of_format_1_keeps_its_space():
    def keys(began_in):
        plan = read_plan("icl/prompt", [], Catalog(), began_in)
        return plan.name, {parameter.key for parameter in plan.studies[0].space}

    assert keys(1) == ("icl/prompt", {"task.shots", "data.template", "task.clusters", "task.tau"})
    assert "task.clusters" not in keys(FORMAT)[1]
