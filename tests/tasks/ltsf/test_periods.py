"""Scores by period: against a plain loop, and as the ground of verdicts on simulated series."""

from collections import Counter

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.signal import lfilter

from lcx.report.grouping import Group
from tests.helpers import TINY, as_data, blocks_of, job_of
from tests.tasks.ltsf.tables import daily, run, saved
from tools.simulate_verdicts import report, simulated_run


def shops(count, late=0):
    """Series on different scales, of which the first begins `late` and ends as much earlier than the others."""
    tables = [daily(120, seed, noise=1 + seed).assign(shop=f"s{seed}") for seed in range(count)]
    tables[0] = tables[0][late : 120 - late]
    return pd.concat(tables)[["shop", "day", "sales"]]


def test_each_period_moves_a_metric_as_leaving_it_out_does():
    sales = shops(3)
    sales.loc[sales.day.between("2022-04-20", "2022-04-22"), "sales"] = 0  # adds nothing to WAPE's divisor
    result = run(sales, "data.eval_stride=1", "data.mase_history=training", model="naive", horizon=3)
    table = saved(result, "predictions")
    table["error"] = (table["forecast"] - table["actual"]).abs()
    training = sales.groupby("shop").head(83).groupby("shop").sales
    scale = training.apply(lambda each: each.diff(7).abs().mean())
    plain = {
        "mae_original": lambda rows: rows.error.mean(),
        "rmse": lambda rows: np.sqrt((rows.error**2).mean()),
        "wape": lambda rows: rows.error.sum() / rows.actual.abs().sum(),
        "mase": lambda rows: (rows.groupby("shop").error.mean() / scale).mean(),
    }
    blocks = blocks_of(result)
    for name, metric in plain.items():
        without_each = np.array([metric(table[table.cutoff != day]) for day in sorted(table.cutoff.unique())])
        expected = metric(table) + (len(without_each) - 1) * (without_each.mean() - without_each)
        tolerance = 0.06 if name == "rmse" else 1e-4  # a root is only near its tangent
        assert blocks[f"test/{name}"].scores == pytest.approx(expected, rel=tolerance)
    assert (blocks["test/mse"].span, blocks["test/mse"].freedom) == (3, 7)  # 24 days are 8 horizons


def test_series_share_a_period_by_date_and_not_by_their_place_from_the_end():
    result = run(shops(2, late=6), "data.eval_stride=1", "data.split=[2022-03-20,2022-04-10]", model="naive")
    assert len(blocks_of(result)["test/mse"].scores) == saved(result, "predictions").cutoff.nunique()


@pytest.mark.parametrize(
    ("series", "windows", "expected"), [(9, 1, (9, "in this period only")), (9, 3, (3, "")), (1, 1, None)]
)
def test_series_stand_in_for_periods_that_are_too_few(series, windows, expected):
    blocks = blocks_of(run(shops(series), f"data.test_windows={windows}", model="naive")).get("test/mase")
    assert (blocks and (len(blocks.scores), blocks.caveat)) == expected


@pytest.mark.slow
@pytest.mark.parametrize(("series", "horizon", "own_mse"), [(1, 24, 0.1), (4, 12, 0.08)])
def test_equal_forecasters_are_rarely_told_apart_and_a_better_one_is_found(series, horizon, own_mse):
    """Each forecaster is the best possible one plus a lasting error of its own, which all series share."""
    random = np.random.default_rng(0)
    reports = 200
    rows = 3200
    first = 200
    keeps = 0.9 ** np.arange(1, horizon + 1)
    least_mse = np.mean(1 - keeps**2)

    def process(count):
        return lfilter([np.sqrt(1 - 0.9**2)], [1, -0.9], random.normal(size=(count, rows + 50)))[:, 50:]

    counts = Counter()
    for _ in range(reports):
        values = (process(series) + process(1)) / np.sqrt(2)
        times = pd.date_range("2024", periods=rows, freq="h")
        table = pd.concat(pd.DataFrame({"id": f"s{at}", "time": times, "y": y}) for at, y in enumerate(values))
        split = f"data.split=[{times[first // 2].isoformat()},{times[first].isoformat()}]"
        options = ["model=naive", f"task.horizon={horizon}", "data.eval_stride=1", "data.saved_forecasts=0", split]
        job = job_of(TINY, *as_data(table), *options)
        test = job.items("test")
        batch = test[torch.arange(len(test))]
        place, origin = test.locate(batch.ids)
        groups = []
        for mse in [own_mse] * 10 + [0.9 * (least_mse + own_mse) - least_mse]:
            forecast = values[place, origin - 1, None] * keeps + np.sqrt(mse) * process(1)[0, origin, None]
            scaled = (forecast - test.panel.mean[place]) / test.panel.std[place]
            scorer = job.task.scorer("val", test)  # the same sums as the test's, without its quantiles
            scorer.add(batch, torch.from_numpy(scaled).float()[..., None, None])
            items = scorer.by_period.item_scores(scorer.errors.metrics("test"))
            groups.append({name: Group({}, True, [simulated_run(items[name], 0)]) for name in ("mse", "mase", "rmse")})
        for name in groups[0]:
            for count in (2, 10):
                for outcome, last in (("claims", groups[count - 1]), ("finds", groups[-1])):
                    found = report([each[name] for each in (*groups[: count - 1], last)])
                    claims = any(each.verdict in ("better", "worse") for each in found)
                    counts[outcome, name, count] += claims if outcome == "claims" else found[-1].verdict == "better"
    print({key: count / reports for key, count in counts.items()})
    assert max(count for key, count in counts.items() if key[0] == "claims") <= 0.08 * reports
    assert counts["finds", "mse", 2] >= 0.9 * reports
