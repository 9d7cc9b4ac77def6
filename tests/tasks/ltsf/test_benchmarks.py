"""The standard protocol on public data, against figures computed apart from lcx in float64."""

import pandas as pd
import pytest

import lcx
from tests.helpers import job_of

pytestmark = pytest.mark.slow


def figures(*overrides, names=("test/mse", "test/mae", "test/windows")):
    metrics = lcx.launch("ltsf/etth1", overrides).metrics
    return [metrics[name] for name in names]


def test_etth1_windows_and_scaler():
    data = job_of("+experiment=ltsf/etth1", "model=naive").data
    assert [len(data.items(name)) for name in ("train", "val", "test")] == [8209, 2785, 2785]
    assert (data.spec.mean[""][-1], data.spec.std[""][-1]) == pytest.approx((17.128262, 9.176491), abs=1e-6)


@pytest.mark.parametrize(
    ("horizon", "batch_size", "expected"),
    [
        (96, 1, [1.294371, 0.713181, 2785]),
        (96, 5000, [1.294371, 0.713181, 2785]),
        (192, 32, [1.324880, 0.733101, 2689]),
        (336, 32, [1.329927, 0.745972, 2545]),
        (720, 77, [1.335121, 0.755045, 2161]),
    ],
)
def test_naive_on_etth1(horizon, batch_size, expected):
    measured = figures("model=naive", f"task.horizon={horizon}", f"data.eval_batch_size={batch_size}")
    assert measured == pytest.approx(expected, abs=1e-5)


def test_naive_on_ili():
    measured = figures("model=naive", "data=ili", "task.lookback=104", "task.horizon=24")
    assert measured == pytest.approx([6.213324, 1.622231, 170], abs=1e-5)


@pytest.mark.parametrize(
    ("lookback", "batch_size", "expected"),
    [(24, 64, [0.7398, 0.4413]), (336, 7, [0.6704, 0.3702]), (336, 999, [0.6704, 0.3702]), (512, 64, [0.6659, 0.3672])],
)
def test_ridge_on_etth1(lookback, batch_size, expected):
    overrides = "model=ridge", f"task.lookback={lookback}", f"data.eval_batch_size={batch_size}"
    assert figures(*overrides, names=("val/mse", "test/mse")) == pytest.approx(expected, abs=6e-5)


def test_plain_least_squares_on_etth1():
    measured = figures(
        "model=ridge", "model.penalty=0", "model.center=false", names=("test/mse", "test/mae", "val/mse")
    )
    assert measured == pytest.approx([0.370235, 0.391538, 0.651630], abs=1e-5)


def test_ridges_maximum_effective_window_is_512(cli):
    lookbacks = "task.lookback=24,48,96,192,336,512,720,1024"
    assert cli("-m", "+experiment=ltsf/etth1", "model=ridge", lookbacks, "output_dir=mew").status == 0
    assert cli("report", "mew", "--output", "mew.csv").status == 0
    curve = pd.read_csv("mew.csv").sort_values("task.lookback")
    # Solved independently, in float64.
    validation = [0.7398, 0.7094, 0.6985, 0.6948, 0.6704, 0.6659, 0.6874, 0.7119]
    test = [0.4413, 0.3960, 0.3833, 0.3775, 0.3702, 0.3672, 0.3750, 0.3763]
    assert [*curve["validation"], *curve["mean"]] == pytest.approx([*validation, *test], abs=1e-4)
    assert list(curve.query("is_mew")["task.lookback"]) == [512]
