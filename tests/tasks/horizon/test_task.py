"""Weights, the bootstrap and the trend; and users' tables."""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import lcx
from lcx.core.errors import UserError
from lcx.records.folder import RunFolder
from lcx.tasks.horizon import bootstrap, trend
from lcx.tasks.horizon.attempts import run_weights
from tests.helpers import job_of

TINY = "+experiment=horizon/tiny"


def cells_of(rows):
    cells = pd.DataFrame(rows, columns=["model", "family", "task", "minutes", "runs", "wins"])
    return cells.assign(weight=run_weights(cells, "sqrt_family"))


def test_a_family_weighs_as_the_root_of_its_tasks_whatever_their_runs():
    cells = cells_of(
        [*(("a", "big", task, 1, task + 1, 0) for task in range(4)), ("a", "one", 9, 1, 7, 0), ("b", "big", 0, 1, 2, 0)]
    )
    assert (cells.weight * cells.runs).tolist() == pytest.approx([1 / 6] * 4 + [1 / 3, 1])
    assert run_weights(cells, "equal_task") * cells.runs.to_numpy() == pytest.approx([1 / 5] * 5 + [1])


def test_tasks_are_drawn_as_a_plain_loop_over_families_would_draw_them():
    family, random = np.array([0, 1, 0, 2, 0, 1]), np.random.default_rng(0)
    members = [np.flatnonzero(family == each) for each in range(3)]
    looped = [
        np.bincount(
            np.concatenate([random.choice(members[each], len(members[each])) for each in random.integers(3, size=3)]),
            minlength=6,
        )
        for _ in range(6000)
    ]
    drawn = bootstrap.times_drawn(family, 20_000, random)
    assert drawn.mean(0) == pytest.approx(1, abs=0.04)
    assert np.cov(drawn.T) == pytest.approx(np.cov(np.transpose(looped)), abs=0.12)
    assert bootstrap.times_drawn(np.array([0]), 5, random).tolist() == [[1]] * 5


def test_one_draw_serves_all_models_and_runs_are_drawn_too():
    outcomes = [1, 1, 0, 1, 0, 1, 0, 0]
    once, many = (
        bootstrap.resample(
            cells_of([(model, at, at, 2**at, *runs(won)) for model in "ab" for at, won in enumerate(outcomes)]),
            0.1,
            50,
            np.random.default_rng(0),
        )
        for runs in (lambda won: (1, won), lambda won: (4, 1 + 2 * won))
    )
    np.testing.assert_array_equal(once[:, 0], once[:, 1])
    assert np.nanstd(once[:, 0, 1]) > 0.05
    assert not np.allclose(many[:, 0], many[:, 1])


def test_the_frontier_holds_the_models_that_none_before_outdoes():
    days, horizons = np.array([0, 100, 100, 300, 400, np.nan, 500]), np.array([1, 2, 3, 2.5, 3, 99, np.nan])
    assert trend.frontier(days, horizons).tolist() == [True, False, True, False, True, False, False]


def test_known_horizons_are_recovered(cli):
    result = lcx.launch(
        "horizon/quick",
        ["task.draws=50", "data.models=4", "data.days_apart=300", "data.family_spread=0"],
    )
    assert result.metrics["all/doubling_days_low"] < 200 < result.metrics["all/doubling_days_high"]
    assert cli("predict", result.run_dir, "--output", "out.csv").status == 0
    table = pd.read_csv("out.csv")
    assert table.horizon_50.tolist() == pytest.approx(2 * 2 ** (np.arange(4) * 1.5), rel=0.2)
    assert table.b.tolist() == pytest.approx([-0.8] * 4, rel=0.15)


def rows_of(model, rates, **more):
    """Four runs at each of 4 and 64 minutes."""
    return [
        {
            "alias": model,
            "task_id": f"t{minutes}",
            "task_family": f"f{minutes}",
            "human_minutes": minutes,
            "score_binarized": int(run < 4 * rate),
            **more,
        }
        for minutes, rate in zip((4, 64), rates, strict=True)
        for run in range(4)
    ]


def as_data(rows, name="runs.jsonl"):
    if name.endswith(".csv"):
        pd.DataFrame(rows).to_csv(name, index=False, sep=";")
    else:
        Path(name).write_text("\n".join(map(json.dumps, rows)))
    return ["data=attempts", f"data.path={name}"]


def test_a_users_attempts_give_worked_horizons_and_their_odd_cases_are_named(cli):
    rates = {
        "=old$": (0.75, 0.25),
        "new": (0.75, 0.5),
        "hopeless": (0, 0),
        "far": (0.5, 0.25),
        "beyond": (1, 0.75),
        "Human": (1, 1),
    }
    rows = [row for model, each in rates.items() for row in rows_of(model, each)]
    Path("dates.yaml").write_text(
        "date:\n  =old$: 2024-01-01\n  new: 2024/1/21\n  beyond: '2024-03-01'\n  hopeless: 2023-01-01\n"
    )
    data = [*as_data([*rows, rows[0] | {"score_binarized": None}]), "data.dates_path=dates.yaml", "model.penalty=0"]
    outcome = cli(TINY, *data, "output_dir=run")
    assert all(
        said in outcome.err
        for said in ("all_fail: these never succeed", "they tried: beyond", "line 49", "in the trend: far")
    )
    table = pd.read_csv("run/tables/horizons.csv").set_index("model")
    assert table.horizon_50[["'=old$", "far", "new"]].tolist() == pytest.approx([16, 4, 64])
    assert table.case.tolist() == ["fitted", "extrapolated", "fitted", "all_fail", "fitted"]
    assert RunFolder("run").read_result().metrics["all/doubling_days"] == pytest.approx(10)
    assert {path.name for path in Path("run/figures").iterdir()} == {"success.png", "trend.png"}


def test_a_csv_with_other_names_and_no_dates_gives_the_same_cells():
    rows = rows_of("a", (0.75, 0.25))
    plain = job_of(TINY, *as_data(rows)).data.observations.cells
    other = [
        {
            "Agent": " a",
            "task_id": row["task_id"],
            "human_minutes": f"{row['human_minutes']}.0",
            "score": (0.8, 0.9)[row["score_binarized"]],
        }
        for row in rows
    ]
    options = [
        *as_data(other, "runs.csv"),
        "data.model_column=agent",
        "data.family_column=null",
        "data.score_column=score",
        "data.threshold=0.9",
    ]
    pd.testing.assert_frame_equal(
        job_of(TINY, *options).data.observations.cells.drop(columns="family"), plain.drop(columns="family")
    )
    assert "all/doubling_days" not in lcx.launch("horizon/tiny", options).metrics


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"human_minutes": 0}, "line 9 has 0 minutes"),
        ({"human_minutes": "4,5"}, "line 9 has '4,5' where a number should be"),
        ({"human_minutes": 5}, "task t4 .* differ in their minutes"),
        ({"score_binarized": 0.4}, "data.threshold"),
        ({"alias": " "}, "line 9 lacks the name"),
        ({"release_date": "01/02/2024"}, "year first"),
        ({"release_date": "2024-02-02"}, "a second release date"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_faulty_row_is_named(change, message):
    rows = rows_of("a", (0.75, 0.25), release_date="2024-02-01")
    with pytest.raises(UserError, match=message):
        job_of(TINY, *as_data([*rows, rows[0] | change]))


def test_a_weak_model_is_not_on_the_frontier_because_a_strong_one_is_extrapolated():
    models = {"old": ((0.5, 0.25), "2023"), "strong": ((1, 0.75), "2024"), "weak": ((0.75, 0.25), "2025")}
    rows = [row for name, (rates, year) in models.items() for row in rows_of(name, rates, release_date=f"{year}-01-01")]
    data = as_data([row | {"task_id": 1} for row in rows])
    table = pd.read_csv(lcx.launch("horizon/tiny", data).run_dir / "tables" / "horizons.csv")
    assert (table.on_frontier.tolist(), table.in_trend[1:].any()) == ([True, True, False], False)


def test_a_table_of_horizons_gives_its_doubling_time_within_the_dates_asked_for():
    Path("own.csv").write_text(
        "model,release_date,p50_minutes\nb,2024-07-19,2\na,2024-01-01,1\nlag,2024-08-01,1.5\nleap,2026-01-01,900\nx,,\n"
    )
    metrics = lcx.launch("horizon/published", ["data.path=own.csv", "task.until=2025-01-01"]).metrics
    assert (metrics["all/doubling_days"], metrics["all/frontier"]) == (pytest.approx(200), 2)
    assert not [name for name in metrics if name.startswith(("val/", "test/")) or name.endswith(("_low", "_high"))]
    Path("own.csv").write_text("model,release_date,p50_minutes\na,,1\n")
    with pytest.raises(UserError, match="no trend to find"):
        job_of("+experiment=horizon/published", "data.path=own.csv")


@pytest.mark.slow
@pytest.mark.public_data
@pytest.mark.parametrize(("until", "days"), [("null", 200.76), ("2025-04-16", 208.24), ("2025-02-24", 212.97)])
def test_metrs_table_gives_its_frontier_and_doubling_times(until, days):
    if not (path := Path(os.environ.get("LCX_DATA_DIR", ""), "horizon/published_horizons.csv")).is_file():
        pytest.skip("METR's table is not under LCX_DATA_DIR")
    result = lcx.launch("horizon/published", [f"data.path={path}", f"task.until={until}"])
    assert result.metrics["all/doubling_days"] == pytest.approx(days, abs=0.005)
    ours, theirs = pd.read_csv(result.run_dir / "tables" / "horizons.csv"), pd.read_csv(path)
    assert until != "null" or set(ours.model[ours.on_frontier]) == set(theirs.model[theirs.is_sota == 1])


def test_the_summary_has_whole_counts_and_the_rate_between_its_bounds(cli):
    lines = cli(TINY).out.partition("\n\n")[0].splitlines()
    shown = dict(line.split()[:2] for line in lines[1:])
    assert (shown["fitted"].isdigit(), shown["frontier"].isdigit()) == (True, True)
    assert float(shown["doublings_per_year"]) == pytest.approx(365.25 / float(shown["doubling_days"]), rel=1e-3)
