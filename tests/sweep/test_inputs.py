"""A sweep ranks only trials of the same data and code, and trouble with its store spends none of its budget."""

from pathlib import Path

import pytest

from tests.helpers import as_data, hourly

OWN_SOURCE = """
from dataclasses import dataclass
from pathlib import Path
from lcx.tasks.ltsf.data import SeriesData

@dataclass(frozen=True, kw_only=True)
class Own(SeriesData):
    file: str

    def locate(self):
        return Path(self.file)
"""


@pytest.fixture
def after_the_first_trial(monkeypatch):
    """Takes something to do at that moment."""

    def schedule(action):
        monkeypatch.setattr("lcx.cli.sweep._show_trial", lambda trial: trial.number == 0 and action())

    return schedule


@pytest.mark.slow
def test_a_table_that_grows_stops_the_sweep_until_it_is_restored(sweep, after_the_first_trial):
    data, space = as_data(hourly(3000)), {"task.lookback": {"low": 24, "high": 200}}
    after_the_first_trial(lambda: as_data(hourly(3100)))
    outcome = sweep(*data, trials=2, space=space)
    assert (outcome.status, "table.csv has changed while the sweep ran" in outcome.err) == (1, True)
    assert sweep.column("state") == ["COMPLETE", "WAITING"]

    assert "other data" in sweep(*data, trials=2, space=space).err
    assert sweep(*as_data(hourly(3000)), trials=2, space=space).status == 0
    assert sweep.column("state") == ["COMPLETE", "COMPLETE"]


@pytest.mark.slow
def test_the_file_of_a_users_own_source_is_watched_under_any_name(sweep, after_the_first_trial):
    Path("mine/data").mkdir()
    Path("mine/data/own.yaml").write_text(
        "defaults: [_series, _self_]\n_target_: own_data.Own\n_about_: {offers: [time_series]}\nfile: table.csv\n"
    )
    Path("mine/own_data.py").write_text(OWN_SOURCE)
    as_data(hourly(3000))
    after_the_first_trial(lambda: as_data(hourly(3100)))
    assert "table.csv has changed while the sweep ran" in sweep("data=own").err


@pytest.mark.slow
def test_code_that_is_edited_stops_the_sweep_and_its_folder_is_then_refused(sweep, after_the_first_trial):
    source = Path("mine/fragile.py")
    after_the_first_trial(lambda: source.write_text(source.read_text().replace("+ 10 +", "+ 0 +")))
    assert "fragile.py has changed while the sweep ran" in sweep().err
    outcome = sweep()
    assert (outcome.status, "another version of the source of its model" in outcome.err) == (2, True)
    assert sweep.column("state") == ["COMPLETE", "WAITING"]


@pytest.mark.slow
def test_code_whose_every_trial_has_failed_may_be_mended(sweep):
    space = {"model.miss": {"low": 0.0, "high": 5.0}, "model.fault": "raises"}
    assert sweep(trials=1, space=space).status == 1
    source = Path("mine/fragile.py")
    source.write_text(source.read_text().replace('raise ValueError("on purpose")', "pass"))
    assert sweep(trials=2, space=space).status == 0
    assert sweep.column("state") == ["FAIL", "COMPLETE"]


@pytest.mark.slow
def test_each_file_of_a_space_is_held_to_what_it_was(sweep):
    for name in ("a.csv", "b.csv"):
        as_data(hourly(3000), name)
    space = {"data.path": ["a.csv", "b.csv"]}
    assert sweep("data=csv", trials=1, space=space).status == 0
    as_data(hourly(3000, seed=1), "b.csv")
    assert "other data" in sweep("data=csv", trials=2, space=space).err


@pytest.mark.slow
def test_a_deleted_experiment_spends_no_trial_and_the_remedy_works(sweep, after_the_first_trial, store_uri):
    client, (first, second) = sweep.client, (f"{Path.cwd().name}-{number}" for number in (1, 2))
    after_the_first_trial(lambda: client.delete_experiment(client.get_experiment_by_name(first).experiment_id))
    outcome = sweep(f"tracking.experiment={first}")
    assert (outcome.status, "tracking.experiment=ANOTHER_NAME" in outcome.err) == (1, True)
    assert sweep.column("state") == ["COMPLETE", "WAITING"]

    outcome = sweep(f"tracking.experiment={second}")
    assert (outcome.status, "behind" in outcome.err, sweep.column("state")) == (0, False, ["COMPLETE"] * 3)
    assert sweep.cli("sync", "out").status == 0
    runs = client.search_runs([client.get_experiment_by_name(second).experiment_id])
    assert [run.info.status for run in runs] == ["FINISHED"] * 4  # the trials and their parent
