"""The positive controls' data is what it is said to be, and the mechanisms win on it."""

import numpy as np
import pytest
import torch

import lcx
from lcx.tasks.ltsf.figures import example_ids, kept_patches
from tests.helpers import job_of


def windows_of(*overrides, split="test"):
    return job_of("+experiment=ltsf/control", "data.count=20", *overrides).data.items(split)


def test_junk_spoils_its_share_of_the_past_and_none_of_the_future():
    ids = torch.arange(0, 1900, 7)
    spoiled = windows_of(split="train")[ids]
    clean = windows_of("data.junk=0", split="train")[ids]
    by_patch = (spoiled.past != clean.past).view(len(ids), 16, 16).double().mean(-1)
    assert set(by_patch.unique().tolist()) == {0, 1}
    assert by_patch.mean() == pytest.approx(0.4, abs=0.03)
    assert torch.equal(spoiled.future, clean.future)


def test_junk_depends_neither_on_the_batch_nor_on_the_lookback():
    windows = windows_of()
    whole = windows[torch.arange(10)].past
    assert torch.equal(windows[torch.tensor([7])].past, whole[7:8])
    assert torch.equal(windows.with_lookback(100)[torch.arange(10)].past, whole[:, -100:])


def test_the_baseline_sees_the_junk_too():
    """It repeats the junk's variance, which is 3² + 2² in 40% of the steps."""
    metrics = lcx.launch("ltsf/control", ["model=seasonal", "data.count=100"]).metrics
    assert metrics["baseline/mse"] == pytest.approx(0.4 * 13, rel=0.15)
    assert metrics["baseline/mse"] == pytest.approx(metrics["test/mse"])


@pytest.mark.slow
@pytest.mark.parametrize(("lookback", "mse"), [(32, 1), (64, 1 - 0.9**2)])
def test_an_echo_is_foreseen_only_from_beyond_its_lag(lookback, mse):
    echo = ["data.lag=60", "data.steps=1200", "data.junk=0", "data.eval_stride=8", "task.horizon=8"]
    ridge = ["model=ridge", "model.center=false", f"task.lookback={lookback}"]
    assert lcx.launch("ltsf/control_window", echo + ridge).metrics["test/mse"] == pytest.approx(mse, rel=0.12)


def test_a_gate_that_keeps_nearly_everything_does_not_look_selective():
    windows = windows_of()
    examples = windows[example_ids(windows)]
    kept = 0.99 + 0.01 * torch.rand_like(examples.past)
    axes = kept_patches(windows, examples, kept).axes[0]
    assert axes.collections[0].get_clim() == (0, 1)
    assert np.corrcoef(axes.lines[0].get_ydata(), examples.past[0, :, 0])[0, 1] == pytest.approx(1)


@pytest.mark.slow
def test_the_gate_drops_the_junk_and_pih_beats_ridge():
    pih = lcx.launch("ltsf/control").metrics
    assert pih["test/kept_junk"] < pih["test/kept_clean"] / 4
    assert pih["test/mse"] < lcx.launch("ltsf/control", ["model=ridge"]).metrics["test/mse"]
