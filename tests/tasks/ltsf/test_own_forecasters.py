"""A user's forecaster has all that a built-in one has, and one that breaks the contract is told how."""

import sys
import time
from pathlib import Path

import pandas as pd
import pytest

import lcx
from tests.helpers import as_data, hourly, slow

SOURCE = """
import pandas, torch
import lcx

class Returns(torch.nn.Module):
    def __init__(self, spec, form):
        super().__init__()
        self.horizon = spec.horizon
        self.form = form
        self.offset = torch.nn.Parameter(torch.zeros(()))

    def forward(self, history, ctx):
        right = history.values[:, -self.horizon :] + self.offset
        forms = {"one step": right[:, :1], "one channel": right[..., :1], "pair": (right, 0), "integers": right.long()}
        return forms[self.form]

class Deciles(lcx.Forecaster):
    has_quantiles = True

    def forward(self, history, ctx):
        return history.values[:, -12:]

    def quantiles(self, history, ctx):
        return self(history, ctx)[..., None].expand(-1, -1, -1, 9)

class NoContext(torch.nn.Module):
    def forward(self, history):
        return history.values

class NoValidation(Deciles):
    def fit(self, train):
        pass

class Search(lcx.Forecaster):
    def __init__(self, spec):
        super().__init__()
        self.horizon = spec.horizon
        self.register_buffer("deadline", torch.zeros((), dtype=torch.float64))

    def prepare(self):
        self.is_prepared = True

    def fit(self, train, val, *, deadline, cache, progress):
        progress("searching", 0, 1)
        self.deadline.fill_(cache.get_or_compute("deadline", lambda: deadline))

    def forward(self, history, ctx):
        return history.values[:, -self.horizon :]

    def leaderboard(self):
        return pandas.DataFrame({"prepared": [self.is_prepared], "deadline": [float(self.deadline)]})

    def kept_share(self, history):
        return history.values.sigmoid()
"""


@pytest.fixture
def launch(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("mine/model").mkdir(parents=True)
    Path("mine/own_forecasters.py").write_text(SOURCE)

    def run(name, *overrides, about="offers: [forecaster]", options=""):
        Path("mine/model/mine.yaml").write_text(f"_target_: own_forecasters.{name}\n_about_: {{{about}}}\n{options}")
        chosen = [*as_data(hourly()), "model=mine", "task.horizon=12", "tracking.uri=none", *overrides]
        return lcx.launch("ltsf/tiny", chosen, config_dirs=["mine"])

    yield run
    sys.modules.pop("own_forecasters", None)


@pytest.mark.parametrize(
    "about", [slow("offers: [forecaster, gradient]"), "offers: [forecaster], frozen: true"], ids=["loss", "score"]
)
@pytest.mark.parametrize(
    ("form", "given"),
    [
        ("one step", r"the shape \[\d+, 1, 2\]"),
        ("one channel", r"the shape \[\d+, 12, 1\]"),
        ("pair", "a tuple"),
        ("integers", "a tensor of torch.int64"),
    ],
)
def test_a_forecast_of_the_wrong_shape_or_type_is_refused(launch, form, given, about):
    wanted = r"\[batch, horizon, channels\], here \[\d+, 12, 2\]"
    with pytest.raises(lcx.UserError, match=rf"Returns.forward returns {given}\. .*{wanted}"):
        launch("Returns", about=about, options=f"form: {form}")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Deciles", r"Deciles.quantiles returns the shape \[\d+, 12, 2, 9\].* here \[\d+, 12, 2, 15\]"),
        ("NoContext", r"NoContext has forward\(history\), and a forecaster must have forward\(history, ctx\)"),
        ("NoValidation", r"NoValidation has fit\(train\), and a forecaster must have fit\(train, val\)"),
    ],
)
def test_a_broken_method_is_named(launch, name, message):
    with pytest.raises(lcx.UserError, match=message):
        launch(name)


@pytest.mark.slow
def test_a_forecaster_has_the_deadline_the_cache_the_leaderboard_and_the_figure_of_the_built_in_ones(launch):
    began = time.monotonic()
    result = launch("Search", "trainer.max_time=1000")
    (row,) = pd.read_csv(result.run_dir / "leaderboard.csv").itertuples()
    assert row.prepared
    assert began + 1000 <= row.deadline <= time.monotonic() + 1000
    assert any(line.startswith("prepared") for line in result.notes)
    assert (result.run_dir / "checkpoints/journal.jsonl").exists()
    assert (result.run_dir / "figures/ibf_patches.png").exists()
