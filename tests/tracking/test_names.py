"""A run's name in MLflow says what sets it apart."""

from pathlib import Path

import pytest

from lcx.config import overrides
from lcx.config.catalog import Catalog
from lcx.config.compose import compose
from lcx.launcher.slurm import command_for
from lcx.tracking.names import grid_names, named
from tests.helpers import TINY, config_of


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ([TINY, "output_dir=run", "stages=[fit,validate]", "tracking.uri=none"], "pih seed0"),
        ([TINY, "attention=dense", "seed=2"], "pih dense seed2"),
        ([TINY, "model=ridge", "data=etth1", "task.horizon=96"], "ridge etth1 horizon=96 seed0"),
        (
            [TINY, "data=csv", "data.path=tables/sales.csv", "data.known=[a,b]"],
            "pih csv known=[a,b] path=sales.csv seed0",
        ),
        (["+experiment=longqa/tiny", "memory=kvzip"], "pretrained kvzip seed0"),
        (["+experiment=longqa/tiny", "memory=snapkv", "memory.keep=0.25"], "pretrained snapkv keep=0.25 seed0"),
        ([TINY, "tracking.name=mine", "model.dim=4"], "mine"),
    ],
)
def test_a_name_has_the_choices_and_what_was_typed(typed, name):
    assert named(config_of(*typed)).settings.tracking.name == name


def test_a_slurm_job_has_the_name_that_its_submitter_gave_it():
    config = named(config_of(TINY, "output_dir=run", "data.sheet='it\\'s, a=b'"))
    typed = [word for word in command_for(config).arguments if not word.startswith("--")]
    assert named(config_of(*typed)).settings.tracking.name == "pih sheet=it's, a=b seed0"


def names_of_grid(*typed):
    return grid_names([compose(job, Catalog()) for job in overrides.expand([TINY, "model=ridge", *typed], Catalog())])


def test_a_grids_names_begin_with_what_varies_and_are_all_different():
    assert names_of_grid("model.penalty=2", "task.horizon=6,12") == [
        "horizon=6 ridge penalty=2 seed0",
        "horizon=12 ridge penalty=2 seed0",
    ]
    assert names_of_grid("data=etth1,etth2") == ["etth1 ridge seed0", "etth2 ridge seed0"]
    assert len(set(names_of_grid("data=csv", "data.path=a/sales.csv,b/sales.csv"))) == 2
    assert len(set(names_of_grid("model.penalty=1.0000001,1.0000002"))) == 2


@pytest.mark.slow
def test_names_reach_the_store_by_sync_too_and_only_a_new_one_replaces_them(cli, mlflow_client):
    experiment = f"tracking.experiment={Path.cwd().name}"

    def names():
        found = mlflow_client.get_experiment_by_name(Path.cwd().name)
        return sorted(run.info.run_name for run in mlflow_client.search_runs([found.experiment_id]))

    grid = ["-m", TINY, "model=ridge", "model.penalty=1,1.5", "stages=[fit,validate]", "output_dir=grid", experiment]
    assert cli(*grid, "tracking.uri=none").status == 0
    assert cli("sync", "grid/0", "grid/1").status == 0
    assert names() == ["penalty=1 ridge seed0", "penalty=1.5 ridge seed0"]
    store = f"tracking.uri={mlflow_client.tracking_uri}"
    assert cli("resume", "grid/0", "tracking.name=chosen", store).status == 0
    assert cli("resume", "grid/1", "data.eval_batch_size=8", store).status == 0
    assert cli("evaluate", "grid/0", "stages=[validate]", store).status == 0
    assert names() == ["chosen", "penalty=1.5 ridge seed0", "ridge seed0 (evaluation)"]
