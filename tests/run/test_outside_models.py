"""A user's own model is never scored as it was initialised, and its edited code never passes for the old."""

import importlib
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from lcx.records.folder import RunFolder
from tests.helpers import as_data, hourly, slow_except

EDITS = ["source", "import"]


def result(folder):
    return RunFolder(folder).read_result()


@pytest.mark.parametrize(
    ("about", "told"),
    [
        ("offers: [forecaster, gradeint]", "offers `gradeint`, which no component needs. Did you mean gradient?"),
        ("offers: [forecaster, gradient], needs: {time_serie: why}", "Did you mean time_series?"),
        ("offers: [forecaster]", "would be scored as it was initialised"),
    ],
)
@pytest.mark.parametrize("command", [[], ["check"]])
def test_a_model_that_nothing_would_fit_is_refused(cli, mine, command, about, told):
    mine.declare("Level", about)
    outcome = cli(*command, *mine.options)
    assert (outcome.status, told in outcome.err, Path("runs").exists()) == (2, True, False), outcome.err


def test_a_model_that_is_declared_frozen_is_scored_as_it_is(cli, mine):
    mine.declare("Level", "offers: [forecaster], frozen: true")
    assert cli(*mine.options, "output_dir=run").status == 0
    assert result("run").metrics["cost/samples_seen"] == 0


def test_a_task_that_trains_nothing_refuses_random_weights(cli):
    outcome = cli("check", "+experiment=longqa/tiny", "model=decoder")
    assert (outcome.status, "add init_from=RUN_DIR" in outcome.err) == (2, True)


def test_a_closed_form_model_is_fitted_and_its_fit_is_saved(cli, mine):
    mine.declare("Drift", "offers: [forecaster, seedless]")
    line = hourly().assign(load=3.0 * np.arange(600)).drop(columns="price")
    assert cli(*mine.options, *as_data(line), "output_dir=run").status == 0
    assert result("run").metrics["test/mse"] == pytest.approx(0, abs=1e-8)
    assert cli("predict", "run", "--config-dir=mine", "--output=out.csv").status == 0
    assert pd.read_csv("out.csv")["load"].tolist() == pytest.approx(3.0 * np.arange(600, 612), rel=1e-4)


def test_a_fit_that_a_checkpoint_would_not_hold_is_refused(cli, mine):
    mine.declare("Forgetful", "offers: [forecaster]")
    outcome = cli(*mine.options)
    assert (outcome.status, "left nothing in its state_dict" in outcome.err) == (2, True)


@pytest.mark.parametrize("edit", slow_except(["import"], EDITS))
def test_after_an_edit_resume_and_predict_refuse_and_evaluate_records_both(cli, mine, edit):
    assert cli(*mine.options, "output_dir=run").status == 0
    before = result("run")
    mine.edit(edit)

    resumed = cli("resume", "run", "--config-dir=mine", "trainer.max_epochs=4")
    predicted = cli("predict", "run", "--config-dir=mine", "--output=out.csv")
    for outcome in (resumed, predicted):
        assert (outcome.status, "model=mine" in outcome.err, "has changed since" in outcome.err) == (2, True, True)
    assert (result("run"), Path("out.csv").exists()) == (before, False)

    evaluated = cli("evaluate", "run", "--config-dir=mine", "output_dir=again")
    assert (evaluated.status, "has changed since" in evaluated.err) == (0, True)
    again, key = result("again"), {"source": "model", "import": "model.imports"}[edit]
    assert again.at_fit == {f"source_hashes.{key}": before.source_hashes[key]}
    assert again.source_hashes[key] != before.source_hashes[key]
    assert again.metrics["test/mae"] > 8, "the code that ran must be the code that was recorded"
    assert cli("predict", "again", "--config-dir=mine", "--output=out.csv").status == 0

    assert cli("evaluate", "again", "--config-dir=mine", "output_dir=third").status == 0
    assert result("third").at_fit == again.at_fit


def test_a_module_that_the_user_imported_and_then_edited_runs_as_edited(cli, mine, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    monkeypatch.syspath_prepend(Path("mine").absolute())
    importlib.import_module("my_models")
    mine.edit()
    assert cli(*mine.options, "output_dir=run").status == 0
    assert result("run").metrics["test/mae"] > 5


def test_a_run_that_a_bug_ended_before_its_first_checkpoint_goes_on_once_that_is_mended(cli, mine):
    mine.settings.write_text("OFFSET = float('nan')\n")
    assert cli(*mine.options, "output_dir=run").status == 1
    broken = result("run")
    mine.settings.write_text("OFFSET = 0\n")
    assert cli("resume", "run", "--config-dir=mine").status == 0
    assert result("run").source_hashes["model.imports"] != broken.source_hashes["model.imports"]


@pytest.mark.slow
@pytest.mark.parametrize("edit", EDITS)
def test_a_grid_keeps_no_job_of_older_code(cli, mine, edit):
    grid = ["-m", *mine.options, "stages=[fit,validate]", "output_dir=grid"]
    assert cli(*grid, "seed=0").status == 0
    mine.edit(edit)
    outcome = cli(*grid, "seed=0,1")
    assert (outcome.status, "has changed since" in outcome.err, Path("grid/1").exists()) == (2, True, False)


def test_a_grid_keeps_no_job_that_began_from_weights_which_have_since_trained_on(cli):
    tiny = ["+experiment=ltsf/tiny", "stages=[fit,validate]", "trainer.max_epochs=1"]
    assert cli(*tiny, "model=dlinear", "output_dir=first").status == 0
    assert cli("-m", *tiny, "init_from=first", "output_dir=grid").status == 0
    assert cli("resume", "first", "trainer.max_epochs=2").status == 0
    outcome = cli("-m", *tiny, "init_from=first", "output_dir=grid")
    assert (outcome.status, "init_from" in outcome.err) == (2, True)
