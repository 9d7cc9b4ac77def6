"""No bootstrap draw is left out of an interval, and the intervals hold the truth as often as they say."""

import numpy as np
import pandas as pd
import pytest

import lcx
from lcx.models.logistic import Logistic
from lcx.tasks.horizon import bootstrap, trend
from lcx.tasks.horizon.simulated import SimulatedAttempts
from lcx.tasks.horizon.task import TimeHorizon


@pytest.mark.parametrize(
    ("odd", "expected"),
    [
        ([], (2, 78)),
        ([np.nan], (1, 79)),
        ([np.nan, np.nan], (-np.inf, np.inf)),
        ([np.inf, np.inf], (2, np.inf)),
        ([-np.inf, -np.inf], (-np.inf, 78)),
    ],
)
def test_a_draw_with_no_value_counts_against_both_ends(odd, expected):
    assert bootstrap.interval(np.array([*range(1, 80), *odd], float)) == expected


def test_too_few_draws_bound_nothing():
    assert bootstrap.interval(np.arange(39.0)) == (0, 38)
    assert bootstrap.interval(np.arange(38.0)) == (-np.inf, np.inf)


def test_draws_that_fall_and_very_short_horizons_count_in_the_trend():
    days = np.array([0.0, 130, 700, 900])
    drawn = np.linspace(-1 / 400, 1 / 100, 39)[:, None] * days - 20
    metrics = trend.from_draws(days, days / 200, drawn).metrics()
    assert [metrics[f"doubling_days{end}"] for end in ("", "_low", "_high")] == pytest.approx([200, 100, np.inf])
    assert metrics["doublings_per_year_low"] == pytest.approx(-365.25 / 400)
    drawn[5, 1] = np.nan
    assert trend.from_draws(days, days / 200, drawn)[1:] == (-np.inf, np.inf)


def test_a_flat_trend_has_no_longest_doubling_time():
    flat = ["data.doubling_days=1000000", "data.models=6", "task.draws=300"]
    metrics = lcx.launch("horizon/tiny", flat).metrics
    assert metrics["all/doublings_per_year_low"] < 0 < metrics["all/doublings_per_year_high"]
    assert "all/doubling_days_low" in metrics
    assert "all/doubling_days_high" not in metrics


def test_a_model_that_seldom_fails_has_no_longest_horizon():
    """A third of the draws miss its one failure."""
    rows = {"alias": "a", "task_id": range(12), "human_minutes": 2 ** np.arange(12), "score_binarized": [1] * 11 + [0]}
    pd.DataFrame(rows).to_csv("runs.csv", index=False)
    run = lcx.launch("horizon/tiny", ["data=attempts", "data.path=runs.csv", "data.family_column=null"]).run_dir
    (model,) = pd.read_csv(run / "tables" / "horizons.csv").itertuples()
    assert 0 < model.horizon_50_low < model.horizon_50 < model.horizon_50_high == np.inf


def simulated(seed, **options):
    data = SimulatedAttempts(**options, days_apart=200, family_spread=1, attempts_seed=seed, test_share=0)
    model = Logistic(spec=data.spec, penalty=1e-5)
    everything = {"since": None, "until": None, "extrapolate": False}
    task = TimeHorizon(model=model, spec=data.spec, seed=seed, weighting="sqrt_family", draws=79, **everything)
    task.fit(data.items("train"))
    return task.scorer("test", data.items("test")).finish()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "bounded"),
    [
        ({"doubling_days": 200, "models": 5, "families": 20, "tasks": 4, "runs": 8}, 1),
        ({"doubling_days": 1e9, "models": 6, "families": 10, "tasks": 4, "runs": 8}, 0),
        ({"doubling_days": 1e9, "models": 16, "families": 40, "tasks": 1, "runs": 1}, 0),
    ],
    ids=["rising", "flat", "flat, with a frontier of lucky models"],
)
def test_the_intervals_hold_the_truth_in_simulations(options, bounded):
    """Of 50 intervals at 95%, fewer than 44 hold the truth about one time in a hundred."""
    studies = pd.DataFrame([simulated(seed, **options) for seed in range(50)])
    studies = studies.reindex(columns=studies.columns.union(["all/doubling_days_high"]))
    truth = 365.25 / options["doubling_days"]
    missed = (studies["all/doublings_per_year_low"] > truth) | (studies["all/doublings_per_year_high"] < truth)
    assert missed.sum() <= 6
    assert studies["all/doubling_days_high"].notna().mean() == pytest.approx(bounded, abs=0.12)
    assert studies["all/coverage"].mean() > 0.88
