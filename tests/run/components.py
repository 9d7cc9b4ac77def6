"""A user's own forecasters, written into the folder `mine`."""

import sys
from pathlib import Path

import pytest

SOURCE = """
import torch
from my_settings import OFFSET

class Level(torch.nn.Module):
    '''Forecasts one learned number, plus OFFSET.'''

    def __init__(self, spec):
        super().__init__()
        self.horizon, self.level = spec.horizon, torch.nn.Parameter(torch.randn(()))

    def forward(self, history, ctx):
        return 0 * history.values[:, : self.horizon] + self.level + OFFSET

class Drift(torch.nn.Module):
    '''Adds to the last value the mean change that training shows at each step ahead.'''

    def __init__(self, spec):
        super().__init__()
        self.register_buffer("change", torch.full((spec.horizon, len(spec.columns)), 100.0))

    def fit(self, train, val):
        self.change = torch.cat([future - history.values[:, -1:] for history, future in train.batches()]).nanmean(0)

    def forward(self, history, ctx):
        return history.values[:, -1:] + self.change

class Forgetful(torch.nn.Module):
    def fit(self, train, val):
        self.level = 1.0

    def forward(self, history, ctx):
        return history.values[:, -12:] + self.level
"""


class Mine:
    """Writes the folder. Its `options` choose the model in a command."""

    options = ("--config-dir=mine", "+experiment=ltsf/tiny", "model=mine", "data.eval_stride=400")
    source, settings = Path("mine/my_models.py"), Path("mine/my_settings.py")

    def __init__(self):
        Path("mine/model").mkdir(parents=True)
        self.source.write_text(SOURCE)
        self.settings.write_text("OFFSET = 0\n")
        self.declare("Level", "offers: [forecaster, gradient]")

    def declare(self, name, about):
        Path("mine/model/mine.yaml").write_text(f"_target_: my_models.{name}\n_about_: {{{about}}}\n")

    def edit(self, what="source"):
        """Either edit adds 10 to every forecast of `Level`."""
        if what == "source":
            self.source.write_text(SOURCE.replace("+ OFFSET", "+ OFFSET + 10"))
        else:
            self.settings.write_text("OFFSET = 10\n")


@pytest.fixture
def mine(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield Mine()
    for name in ("my_models", "my_settings"):
        sys.modules.pop(name, None)
