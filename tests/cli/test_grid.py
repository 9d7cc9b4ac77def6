from pathlib import Path

import pytest

from lcx.core.errors import Interrupted, UserError
from lcx.records.folder import RunFolder
from lcx.run import start
from lcx.run.grid import place
from tests.helpers import TINY, as_data, assert_same_weights, config_of, hourly

NAIVE = ["-m", TINY, "model=naive", "stages=[fit,validate]", "output_dir=grid"]


def results():
    return {path.parent.name: path.read_bytes() for path in Path("grid").glob("*/result.json")}


def test_a_grid_runs_every_job_outlives_a_failure_and_ends_with_the_report(cli):
    outcome = cli("-m", TINY, "model=dlinear", "optimizer.lr=1e30,0.01", "seed=0,1", "hydra.sweep.dir=grid")
    folders = [RunFolder(f"grid/{number}") for number in range(4)]
    assert outcome.status == 1
    assert [folder.read_result().status for folder in folders] == ["failed", "failed", "finished", "finished"]
    assert [folder.read_config()["seed"] for folder in folders] == [0, 1, 0, 1]
    assert cli("report", "grid").out in outcome.out
    assert "0, 2 failed" in Path("grid/report.html").read_text()


@pytest.mark.parametrize("mistake", ["attention=dense,mambo", "model.dim=8,0"])
def test_a_grid_with_one_bad_job_runs_none(cli, mistake):
    assert cli("-m", TINY, mistake).status == 2
    assert not list(Path().iterdir())


def test_the_same_command_skips_what_finished_and_resumes_the_rest(cli):
    def stop(status):
        if status.stage == "training" and status.done == 10:
            raise Interrupted

    typed = [TINY, "model=dlinear", "stages=[fit,validate]"]
    assert cli(*typed, "seed=1", "output_dir=grid/0").status == 0
    with pytest.raises(Interrupted):
        start.launch(config_of(*typed, "seed=1", "output_dir=grid/1"), stop)
    Path("grid/2").mkdir()
    Path("grid/2/result.json").write_text(Path("grid/1/result.json").read_text().replace("killed", "running"))
    before, run_id = results(), RunFolder("grid/1").read_result().run_id

    assert cli("-m", *typed, "seed=1,1,2", "output_dir=grid").status == 0
    assert (results()["0"], RunFolder("grid/1").read_result().run_id) == (before["0"], run_id)
    assert "from step 7" in Path("grid/1/run.log").read_text()
    assert_same_weights(Path("grid/0"), Path("grid/1"))
    assert RunFolder("grid/2").read_result().status == "finished"


@pytest.mark.slow
def test_a_wider_grid_keeps_its_runs_and_another_grid_is_refused(cli):
    assert cli(*NAIVE, "task.lookback=24,48", "seed=0").status == 0
    before = results()
    Path("grid/report.html").write_text("mine")
    assert cli(*NAIVE, "task.lookback=24,48", "seed=1,0").status == 0
    assert (len(results()), results().items() >= before.items()) == (4, True)
    assert Path("grid/report.html").read_text() == "mine"
    outcome = cli(*NAIVE, "task.lookback=24,48", "seed=1,0", "task.horizon=3")
    assert (outcome.status, "another task.horizon" in outcome.err, len(results())) == (2, True, 4)


def test_a_finished_job_does_not_stand_for_a_file_that_has_changed(cli):
    assert cli(*NAIVE, *as_data(hourly())).status == 0
    outcome = cli(*NAIVE, *as_data(hourly(seed=1)))
    assert (outcome.status, "has changed since" in outcome.err) == (2, True)


def test_a_job_does_not_take_the_run_of_a_grid_that_began_beside_it(cli):
    (late,) = place([config_of(TINY, "model=seasonal", "output_dir=grid")])
    assert cli(*NAIVE).status == 0
    with pytest.raises(UserError, match="already holds a run with another model"):
        start.carry_on(late)
