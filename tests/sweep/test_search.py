import json
from pathlib import Path
from statistics import fmean

import pandas as pd
import pytest

from lcx.records.folder import RunFolder
from lcx.tracking.store import TrackingStore


def result_of(relative):
    return RunFolder(Path("out", relative)).read_result()


def runs_tested():
    results = Path("out").rglob("result.json")
    return {
        str(path.parent.relative_to("out")) for path in results if "test/mse" in json.loads(path.read_text())["metrics"]
    }


def test_a_sweep_tests_only_its_winner_and_best_yaml_repeats_it(sweep, cli, store_uri):
    space = {
        "optimizer.lr": {"low": 1e-4, "high": 1e-1, "log": True},
        "attention": {"choices": {"mamba": {"attention.state": [4, 8]}}},
    }
    assert sweep(overrides=["trainer.max_steps=5"], space=space).status == 0
    record = sweep.record()
    best = record["best"]
    assert best == min(record["trials"], key=lambda trial: trial["values"]["val/mse"])
    assert best["number"] == sweep.study().best_trial.number
    assert runs_tested() == set(best["runs"])
    for trial in record["trials"]:
        config = RunFolder(f"out/trials/{trial['number']}").read_config()
        assert trial["params"] == {
            "optimizer.lr": config["optimizer"]["lr"],
            "attention": "mamba",
            "attention.state": config["attention"]["state"],
        }

    assert cli("+experiment=out/best.yaml", "output_dir=again").status == 0
    again, first = RunFolder("again").read_result().metrics, result_of(best["runs"][0]).metrics
    assert (again["val/mse"], again["test/mse"]) == (best["values"]["val/mse"], first["test/mse"])

    parent, children = sweep.tracked()
    assert [child.info.run_id for child in children] == sweep.column("run_id")
    assert (parent.info.status, parent.data.metrics["best/val/mse"]) == ("FINISHED", again["val/mse"])
    plots = {artifact.path for artifact in sweep.client.list_artifacts(parent.info.run_id, "figures")}
    assert plots == {f"figures/{name}.png" for name in ("history", "importance", "pareto")}


@pytest.mark.slow
@pytest.mark.parametrize("pruner", ["median", "hyperband"])
def test_trials_that_fall_behind_are_pruned_and_marked(sweep, pruner, store_uri, figures):
    outcome = sweep(sampler="grid", pruner=pruner, trials=..., space={"model.miss": [0, 1, 2, 3, 4, 5, 6, -1]})
    states = sweep.column("state")
    assert (outcome.status, states[0], states[-1], sweep.record()["best"]["number"]) == (0, "COMPLETE", "COMPLETE", 7)
    assert states[5:7] == ["PRUNED"] * 2 if pruner == "median" else "PRUNED" in states
    for trial, child, stored in zip(sweep.record()["trials"], sweep.tracked()[1], sweep.study().trials, strict=True):
        is_pruned = trial["state"] == "PRUNED"
        assert is_pruned == (result_of(trial["runs"][0]).status == "pruned") == ("(pruned)" in child.info.run_name)
        assert is_pruned == (len(stored.intermediate_values) < 3)


@pytest.mark.slow
def test_seeds_are_scored_by_their_mean_and_a_sweep_syncs_whole(sweep, cli, store_uri):
    assert sweep("seed=5", seeds=2, trials=2, sampler="random").status == 0
    for trial in sweep.record()["trials"]:
        assert [Path(run).name for run in trial["runs"]] == ["seed_5", "seed_6"]
        scores = [result_of(run).metrics["val/mse"] for run in trial["runs"]]
        assert (trial["values"]["val/mse"], scores[0] != scores[1]) == (fmean(scores), True)
    assert runs_tested() == set(sweep.record()["best"]["runs"])
    assert [child.info.run_id for child in sweep.tracked()[1]] == sweep.column("run_id")

    for _ in range(2):
        assert cli("sync", "out", "tracking.uri=elsewhere").status == 0
    client = TrackingStore("elsewhere").client
    parent, children = sweep.tracked(client)
    assert [child.data.metrics for child in children] == sweep.column("values")
    runs = client.search_runs([parent.info.experiment_id])
    assert [run.info.status for run in runs] == ["FINISHED"] * (1 + 2 + 4)


@pytest.mark.slow
def test_two_objectives_give_a_front(sweep, figures):
    objective = {"val/mse": "minimize", "cost/steps": "maximize"}
    assert (
        sweep(
            objective=objective,
            trials=4,
            space={"model.miss": {"low": 0.0, "high": 5.0}, "trainer.max_epochs": [1, 2, 3]},
        ).status
        == 0
    )
    assert {trial["number"] for trial in sweep.record()["winners"]} == {
        trial.number for trial in sweep.study().best_trials
    }


@pytest.mark.slow
def test_a_contest_is_even_and_is_judged_on_fresh_seeds(sweep, cli, figures, store_uri):
    branches = {"fragile": {"model.miss": {"low": 0.0, "high": 5.0}}, "ridge": {"model.penalty": [1, 10, 100]}}
    contest = {
        "contest": {"key": "model", "seeds": 2},
        "overrides": ["trainer.max_steps=2"],
        "space": {"model": {"choices": branches}},
    }
    outcome = sweep(f"tracking.experiment={Path.cwd().name}", trials=2, **contest)
    record = sweep.record()
    assert (outcome.status, sweep.column("contestant")) == (0, ["fragile", "fragile", "ridge", "ridge"])
    assert runs_tested() == set(record["finals"])
    for winner in record["winners"]:
        assert winner["number"] == sweep.study(winner["contestant"]).best_trial.number
        finals = [
            RunFolder(f"out/{final}").read_config() for final in record["finals"] if winner["contestant"] in final
        ]
        key, value = list(winner["params"].items())[1]
        assert [(final["seed"], final["model"][key.partition(".")[2]]) for final in finals] == [(1, value), (2, value)]
    assert (record["best"]["contestant"], "1 better" in outcome.out, Path("out/report.html").exists()) == (
        "ridge",
        True,
        True,
    )
    assert cli("report", "out", "--output", "sheet.csv").status == 0
    assert list(pd.read_csv("sheet.csv")["count"]) == [2, 2]
    (model,) = sweep.client.search_logged_models([sweep.client.get_experiment_by_name(Path.cwd().name).experiment_id])
    assert model.source_run_id == result_of(f"finals/ridge/{record['best']['number']}/seed_1").run_id


@pytest.mark.slow
def test_time_ends_a_sweep_with_the_contestants_level_and_stays_spent(sweep):
    timed = {"trials": ..., "max_time": 0.001, "contest": {"key": "model.miss", "seeds": 1}}
    for _ in range(2):
        assert sweep(**timed, space={"model.miss": [0, 1], "optimizer.lr": [0.1, 0.2]}).status == 0
        assert sweep.column("contestant") == ["0", "1"]


@pytest.mark.slow
def test_what_is_typed_leaves_the_search(sweep):
    assert sweep("model.miss=2", trials=1, space={"model.miss": [0, 1], "optimizer.lr": [0.1, 0.2]}).status == 0
    assert (list(sweep.column("params")[0]), RunFolder("out/trials/0").read_config()["model"]["miss"]) == (
        ["optimizer.lr"],
        2,
    )
