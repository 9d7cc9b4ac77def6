import json
from dataclasses import replace
from pathlib import Path

import pytest

from lcx.report.folders import read_folders
from lcx.report.record import with_provenance


def overview(cli):
    """The words in each line of the printed table of data sets by method."""
    printed = cli("report", "runs").out.partition("\nltsf: ")[2]
    return [line.split() for line in printed.splitlines()[2:]]


def test_seeds_are_grouped_and_only_what_differs_is_shown(cli, seeds, sheet):
    seeds("attention=dense", [1.0, 2.0, 3.0])
    seeds("attention=mamba", [0.9, 1.91, 2.9])
    seeds("attention=window", [1.5, 1.7, 3.1])
    table = sheet().set_index("attention")
    assert list(table.columns[:3]) == ["task", "data", "metric"]
    assert table["verdict"].to_dict() == {"mamba": "better", "dense": "baseline", "window": "within noise"}
    assert list(table.loc["dense", ["count", "mean", "margin"]]) == pytest.approx([3, 2, 4.302653 / 3**0.5])
    assert table.loc["mamba", "difference"] == pytest.approx(-0.29 / 3)
    assert "1 better, 1 within noise" in cli("report", "runs").out


def test_it_says_plainly_when_nothing_is_shown(cli, seeds):
    seeds("attention=dense", [1.0, 2.0])
    seeds("attention=mamba", [1.1, 1.8])
    assert "Every difference is within noise" in cli("report", "runs").out


def test_options_that_follow_from_a_choice_are_hidden_but_a_changed_one_is_not(make_run, sheet):
    for model in ("patchtst", "transformer", "ridge"):
        make_run(f"model={model}")
    assert list(sheet().columns[:4]) == ["task", "data", "model", "metric"]
    make_run("model=itransformer model.layers=5")
    assert list(sheet().columns[:5]) == ["task", "data", "model", "model.layers", "metric"]


@pytest.mark.parametrize("wanted", ["optimizer.lr=1e-2", "0.01", "runs/2"])
def test_the_baseline_can_be_chosen(seeds, sheet, wanted):
    seeds("optimizer.lr=0.001", [1.0, 2.0])
    seeds("optimizer.lr=0.01", [3.0, 4.0])
    table = sheet("runs", "--baseline", wanted).set_index("optimizer.lr")
    assert (table.loc[0.01, "verdict"], table.loc[0.001, "difference"]) == ("baseline", -2)


def test_each_row_meets_the_baseline_that_is_otherwise_like_it(seeds, sheet):
    for dim, level in ((8, 1.0), (16, 5.0)):
        seeds(f"model.dim={dim} attention=mamba", [level + dim, level + dim])
        seeds(f"model.dim={dim} attention=dense", [level, level])
    table = sheet("runs", "--baseline", "attention=dense").query("attention == 'mamba'")
    assert list(table["difference"]) == list(table["model.dim"])


def test_a_model_that_no_seed_reaches_needs_one_run(make_run, seeds, sheet):
    make_run("model=ridge", 2.0)
    seeds("model=dlinear", [1.0, 1.1, 0.9])
    assert list(sheet()["verdict"]) == ["better", "baseline"]


@pytest.mark.parametrize(
    ("typed", "fields"),
    [
        ("task.horizon=6", {}),
        ("data.split=[0.6,0.2,0.2]", {}),
        ("data.eval_stride=1", {}),
        ("", {"data_hash": "b" * 64}),
        ("", {"metrics": {"test/windows": 7}}),
    ],
)
def test_other_data_or_another_protocol_is_another_row(cli, make_run, sheet, typed, fields):
    for mixer, score in (("dense", 1.0), ("mamba", 2.0)):
        make_run(f"attention={mixer}", score, metrics={"test/windows": 9})
        make_run(f"attention={mixer} {typed}", 10 * score, **fields)
    assert sheet()["difference"].dropna().tolist() == [1, 10]
    header, *rows = overview(cli)[:3]
    assert header[-2:] == ["dense", "mamba"]
    assert sorted(row[-2:] for row in rows) == [["1.000", "2.000"], ["10.000", "20.000"]]
    assert rows[0][:-2] != rows[1][:-2]


def test_a_setting_that_goes_with_the_data_does_not_split_the_methods(cli, make_run):
    make_run("task.lookback=48")
    make_run("task.lookback=24 data=ili", data_hash="b" * 64)
    assert overview(cli)[0] == ["data", "data.eval_stride", "MSE"]
    assert "Rows also differ in task.lookback" in cli("report", "runs").out


def test_failures_and_repeats_are_counted_out_loud(cli, make_run, seeds, sheet):
    seeds("attention=dense", [1.0, 50.0])
    make_run("attention=dense seed=1", 3.0)
    make_run("attention=dense seed=2", status="failed", error="It diverged.")
    make_run("attention=mamba", status="failed")
    make_run("attention=window", status="pruned")
    table = sheet()[["count", "unfinished", "mean"]].fillna(0)
    assert table.to_numpy().tolist() == [[2, 1, 2], [0, 1, 0]]
    printed = cli("report", "runs").out
    for expected in ("2, 1 failed", "It diverged.", "same settings and seed: runs/1", "as pruned: 1"):
        assert expected in printed


def test_an_added_option_and_an_edit_to_a_users_code_each_make_another_method(make_run, sheet):
    make_run("model=naive")
    make_run("model=naive +model._target_=mine.Other", source_hashes={"model": "1" * 64})
    make_run("model=naive +model._target_=mine.Other seed=1", source_hashes={"model": "2" * 64})
    make_run("model=naive +model.extra=1 seed=2")
    assert list(sheet()["count"]) == [1] * 4


def test_an_option_that_is_newer_than_a_run_does_not_set_it_apart(make_run, sheet):
    old = make_run("seed=0")
    old.write_config(old.config_file.read_text().replace("  qk_norm: false\n", ""))
    make_run("seed=1")
    assert list(sheet()["count"]) == [2]


def test_a_run_says_itself_which_way_is_up(make_run, sheet):
    for mixer, score in (("dense", 0.5), ("mamba", 0.9)):
        make_run(
            f"attention={mixer}", metrics={"test/accuracy": score}, headline=["accuracy"], directions={"acc*": "higher"}
        )
    assert list(sheet()["mean"]) == [0.9, 0.5]


def test_what_a_verdict_rests_on_is_said(cli, make_run, seeds):
    seeds("attention=dense", [0.5, 0.51, 0.1])
    seeds("attention=mamba", [0.45, 0.461])
    assert "better, on 2 shared seeds" in cli("report", "runs").out
    make_run("attention=mamba attention.state=4")
    assert "no baseline that is otherwise like" in cli("report", "runs", "--baseline", "attention=mamba").out


def test_a_window_chosen_on_one_seed_or_on_unlike_items_is_flagged(cli, make_run):
    for lookback, count in ((24, 426), (48, 385)):
        make_run(f"task.lookback={lookback}", metrics={"val/windows": count})
    window_table = cli("report", "runs").out.partition("Maximum effective window")[2]
    assert ("too few seeds" in window_table, "Do not trust it" in window_table) == (True, True)


def test_a_sweeps_untested_trials_do_not_bury_other_runs(make_run, sheet):
    make_run(test=1.0)
    make_run(test=None, val=7.0, name="sweep/trials/0")
    Path("runs/sweep/sweep.json").write_text('{"format": 1}')
    assert (list(sheet()["mean"]), list(sheet("runs/sweep")["mean"])) == ([1], [7])


def test_reused_weights_are_not_mistaken_for_a_repeat(make_run, sheet):
    make_run(test=1.0)
    make_run(test=2.0, parent_run_id="elsewhere")
    assert list(sheet()["weights"]) == ["own", "reused"]


def test_validation_ranks_unless_all_were_tested_and_recall_ranks_from_the_top(make_run, sheet):
    make_run("seed=0", 1.0, 5.0)
    make_run("attention=mamba", None, 4.0)
    for mixer, recall in (("dense", 0.2), ("mamba", 0.9)):
        make_run(f"+experiment=lm/tiny attention={mixer}", metrics={"test/recall": recall}, headline=["recall"])
    assert sheet()[["metric", "mean"]].to_numpy().tolist() == [
        *(["val/mse", score] for score in (4, 5)),
        *(["test/recall", score] for score in (0.9, 0.2)),
    ]


@pytest.mark.parametrize(
    ("validation", "chosen", "edge"),
    [([3, 1, 2], 48, "no"), ([3, 1, 1], 48, "no"), ([1, 2, 3], 24, "shortest"), ([3, 2, 1], 120, "longest")],
)
def test_the_window_is_chosen_on_validation(cli, make_run, sheet, validation, chosen, edge):
    for lookback, val, test in reversed(list(zip((24, 48, 120), validation, (2, 3, 1), strict=True))):
        make_run(f"model=ridge task.lookback={lookback}", test, val)
    assert list(sheet().query("is_mew")["task.lookback"]) == [chosen]
    lines = cli("report", "runs").out.splitlines()
    row = lines[next(index for index, line in enumerate(lines) if line.startswith("MEW")) + 1].split()
    assert (row[0], edge in row) == (str(chosen), True)


def test_an_experiment_gives_what_its_folders_give(cli, seeds, sheet, mlflow_client):
    folders = [*seeds("attention=dense", [1.0, 2.0]), *seeds("attention=mamba attention.state=4", [0.5, 1.2])]
    (folders[0].figures / "x.png").parent.mkdir()
    (folders[0].figures / "x.png").write_bytes(b"picture")
    assert cli("sync", *(folder.path for folder in folders)).status == 0
    experiment = mlflow_client.get_experiment_by_name(Path.cwd().name)
    mlflow_client.create_run(experiment.experiment_id, run_name="another program's")
    tracked = sheet("--experiment", experiment.name)
    assert tracked.drop(columns="runs").equals(sheet().drop(columns="runs"))

    noted = mlflow_client.search_runs([experiment.experiment_id], "params.attention = 'dense'")[0]
    mlflow_client.set_tag(noted.info.run_id, "mlflow.note.content", "=1+1 <b>")
    assert "'=1+1 <b>" in list(sheet("--experiment", experiment.name)["notes"])
    assert cli("report", "--experiment", experiment.name, "--output", "page.html").status == 0
    assert all(part in Path("page.html").read_text() for part in ("=1+1 &lt;b&gt;", "base64,cGljdHVyZQ=="))


def test_a_damaged_run_is_named_and_the_rest_are_reported(cli, seeds):
    _, broken = seeds("", [1.0, 2.0])
    broken.result_file.write_text(json.dumps({"format": 1})[:-1])
    outcome = cli("report", "runs")
    assert (outcome.status, "runs/1" in outcome.err, "1.000" in outcome.out) == (0, True, True)


def test_a_cpu_run_of_format_1_has_todays_default_precision():
    (run,) = read_folders([Path(__file__).parents[1] / "run/format_1/ltsf"])
    on_a_gpu = replace(run, metrics=run.metrics | {"cost/peak_device_bytes": 1})
    assert [each.settings["trainer.precision"] for each in with_provenance([run, on_a_gpu])] == ["auto", "32-true"]


def test_a_run_of_format_1_is_reported(sheet):
    stored = Path(__file__).parents[1] / "run/format_1/ltsf"
    assert sheet(stored)["mean"][0] == pytest.approx(
        json.loads((stored / "result.json").read_text())["metrics"]["test/mse"]
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "Name either"),
        (["nowhere"], "is not a folder"),
        (["runs", "--output", "report.pdf"], ".html, .md"),
        (["runs", "--baseline", "attention=mambo"], "Did you mean attention=mamba"),
        (["runs", "--metric", "test/msee"], "Did you mean test/mse"),
        (["--experiment", "nothing"], "has no experiment"),
        (["--experiment", "nothing", "tracking.uri=nowhere"], "There is no store"),
    ],
)
def test_wrong_input_is_named(cli, make_run, mlflow_client, arguments, message):
    make_run("attention=dense")
    make_run("attention=mamba")
    outcome = cli("report", *arguments)
    assert (outcome.status, message in outcome.err) == (2, True), outcome.err
