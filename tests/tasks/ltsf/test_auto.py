"""`model=auto`: its choice, its refits, its time limit and its resumption."""

import numpy as np
import pandas as pd
import pytest
import torch

import lcx
from lcx.models.forecast import auto, ridge
from lcx.models.forecast.quantiles import NORMAL
from lcx.records.folder import RunFolder
from tests.helpers import as_data, scores
from tests.models.forecast.inputs import tiny_chronos
from tests.tasks.ltsf.tables import daily, predicted, promoted, run

FITS = "model", "refitted.test", "refitted.all"


def leaderboard(result):
    return pd.read_csv(result.run_dir / "leaderboard.csv", index_col="candidate")


def test_selection_averages_members_with_opposite_faults_and_drops_a_bad_one():
    truth = torch.randn(5000, generator=torch.Generator().manual_seed(0))
    deciles = torch.stack([(NORMAL[3:12] + bias).expand(5000, -1) for bias in (-1, 1, 30)])
    assert auto.select(deciles, truth).tolist() == pytest.approx([0.5, 0.5, 0], abs=0.05)


def test_the_weight_goes_to_what_can_use_the_covariates_and_the_summary_shows_it(cli):
    options = "data.known=[promo,price]", "data.targets=[sales]", "task.horizon=7", "model.steps=20", "output_dir=run"
    out = cli("+experiment=ltsf/auto", *as_data(promoted()), *options).out
    board = pd.read_csv("run/leaderboard.csv", index_col="candidate")
    assert board["weight"].filter(regex="ridge|trees").sum() > 0.9
    assert board["weight"][1:].sum() == pytest.approx(1)
    assert board["val_sql"]["ensemble"] < 0.3 * board["val_sql"]["seasonal/7"]
    assert all(word in out for word in ("coverage", "The baseline repeats the last week.", "val_sql", "ridge/14"))


def test_the_test_is_forecast_from_all_rows_before_it_and_predict_from_all_rows():
    """The effect of a promotion is 0 in the training rows, and 20 from validation on."""
    table = promoted(600).assign(sales=daily(600)["sales"]).drop(columns=["price", "rumour"])
    table["sales"] += 20 * (table["promo"] & (table.index >= 200))
    result = run(
        table,
        "model.families=[ridge]",
        "data.known=[promo]",
        "data.split=[200,200,200]",
        "task.lookback=14",
        model="auto",
    )
    state = torch.load(result.run_dir / "checkpoints/best.ckpt", weights_only=True)
    std = state["spec"]["std"][""][0]
    member = int(state["state_dict"]["model.weights"][3:].argmax()) + 3
    effects = [state["state_dict"][f"{fit}.members.{member}.model.effects"].item() * std for fit in FITS]
    assert effects == pytest.approx([0, 10, 13.3], abs=2.5)


def test_with_no_time_only_the_naive_candidates_are_tried():
    board = leaderboard(run(daily(), "trainer.max_time=0.000001", model="auto"))
    assert set(board.dropna(subset="val_sql").index) == {"ensemble", "naive", "seasonal/7", "seasonal_mean"}


@pytest.mark.slow
def test_a_resumed_run_fits_no_candidate_twice_and_ends_as_an_unbroken_one(cli, monkeypatch):
    options = "model.families=[ridge,quantile_mlp]", "output_dir=broken"
    whole = run(daily(), options[0], model="auto")
    with monkeypatch.context() as patch:
        patch.setattr("lcx.models.forecast.quantile_mlp.QuantileMLP.fit", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            run(daily(), *options, model="auto")
    fit, chose = ridge.Ridge.fit, []
    monkeypatch.setattr(ridge.Ridge, "fit", lambda self, train, val: (chose.append(val), fit(self, train, val)))
    assert cli("resume", "broken").status == 0
    assert not any(chose)
    assert scores(RunFolder("broken").read_result()) == scores(whole)


@pytest.mark.slow
def test_evaluate_gives_the_runs_scores_again(cli):
    result = run(daily(), model="auto")
    assert cli("evaluate", result.run_dir, "output_dir=again").status == 0
    assert scores(RunFolder("again").read_result()) == pytest.approx(scores(result))


def test_best_tries_chronos(tmp_path, cli):
    options = f"model.chronos={tiny_chronos(tmp_path / 'tiny')}", "model.families=[chronos]", "task.horizon=7"
    result = lcx.launch("ltsf/best", [*as_data(daily(120)), *options])
    assert np.isfinite(leaderboard(result)["val_sql"]["chronos"])
    assert len(predicted(cli, result, None, "--refit")) == 7
