"""The test's families are neither fitted nor selected on."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss

import lcx
from lcx.records.folder import RunFolder
from tests.helpers import job_of

OWN = ["data=attempts", "data.path=runs.csv", "data.family_column=null"]


@pytest.fixture(autouse=True)
def _draw_nothing(monkeypatch):
    monkeypatch.setattr("lcx.run.stages._save_exhibits", lambda scorer, folder: None)


@pytest.fixture
def attempts():
    """One run of one model at each of 60 tasks, so that all weigh alike."""
    random = np.random.default_rng(0)
    lengths = random.uniform(0, 8, 60)
    table = pd.DataFrame({"alias": "a", "task_id": [f"t{at}" for at in range(60)], "human_minutes": 2**lengths})
    table["score_binarized"] = (random.random(60) < expit(4 - lengths)).astype(int)
    table.to_csv("runs.csv", index=False)
    return table


def kept_for_the_test(attempts, *overrides):
    data = job_of("+experiment=horizon/tiny", *OWN, *overrides).data
    return ~attempts.task_id.isin(data.items("val").cells.family)


def test_the_test_scores_curves_that_were_fitted_to_the_other_families(attempts):
    is_test, x, y = kept_for_the_test(attempts), np.log2(attempts[["human_minutes"]]), attempts.score_binarized
    assert is_test.sum() == 12
    assert is_test.equals(kept_for_the_test(attempts, "seed=1"))
    peer = LogisticRegression(C=1 / (0.1 * 48), tol=1e-10).fit(x[~is_test], y[~is_test])
    metrics = lcx.launch("horizon/tiny", [*OWN, "model.penalty=0.1"]).metrics
    assert metrics["test/log_loss"] == pytest.approx(log_loss(y[is_test], peer.predict_proba(x[is_test])))
    assert metrics["baseline/log_loss"] == pytest.approx(log_loss(y[is_test], [y[~is_test].mean()] * 12))


def test_nothing_that_can_be_selected_on_depends_on_the_tests_attempts(attempts):
    def validated():
        metrics = lcx.launch("horizon/tiny", [*OWN, "stages=[fit,validate]"]).metrics
        return {name: value for name, value in metrics.items() if not name.startswith("cost/")}

    before = validated()
    attempts.loc[kept_for_the_test(attempts), "score_binarized"] ^= 1
    attempts.to_csv("runs.csv", index=False)
    assert validated() == before
    assert list(before) == ["val/log_loss"]


def test_the_horizons_come_from_the_whole_table_whatever_is_held_out():
    held, whole = (lcx.launch("horizon/tiny", [f"data.test_share={share}"]).metrics for share in (0.2, 0))
    estimates = [name for name in held if name.startswith("all/")]
    assert "all/doubling_days" in estimates
    assert [held[name] for name in estimates] == [whole[name] for name in estimates]
    assert [name for name in held | whole if name.startswith("test/")] == ["test/log_loss"]
    assert "test/log_loss" not in whole


def test_evaluate_cannot_move_validated_families_into_the_test(cli):
    run = lcx.launch("horizon/tiny").run_dir
    assert "was validated on" in cli("evaluate", run, "data.test_share=0.3").err
    assert cli("evaluate", run, "data.test_share=0.1", "output_dir=fewer").status == 0
    assert "test/log_loss" in RunFolder("fewer").read_result().metrics
    assert "was validated on" in cli("evaluate", "fewer", "data.test_share=0.2").err
