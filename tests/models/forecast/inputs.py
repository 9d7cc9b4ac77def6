"""Specs, histories and a tiny Chronos-2 for testing forecasters without a task."""

from dataclasses import dataclass, field, fields, replace

import torch

from lcx.models.forecast.base import History


@dataclass
class Spec:
    lookback: int = 48
    longest_lookback: int = 48
    horizon: int = 6
    training_values: int = 1000
    seasons: list[int] = field(default_factory=lambda: [12])
    columns: list[str] = field(default_factory=lambda: ["y"])
    calendar: list[int] = field(default_factory=list)
    known: list[int] = field(default_factory=list)
    observed: list[int] = field(default_factory=list)
    static: list[int] = field(default_factory=list)

    @property
    def season(self):
        return self.seasons[0]

    def categories(self, role):
        return getattr(self, role)

    def with_lookback(self, steps):
        return replace(self, lookback=steps)


def history_of(values, horizon, **given):
    """A history with no holes and no covariates, but for the fields that are `given`."""
    batch, steps, channels = values.shape
    plain = {
        "present": torch.ones_like(values, dtype=torch.bool),
        "zero": torch.zeros(batch, channels),
        "known": torch.zeros(batch, steps + horizon, 0),
        "observed": torch.zeros(batch, steps, 0),
        "static": torch.zeros(batch, 0),
        "calendar": torch.zeros(batch, steps + horizon, 0, dtype=torch.long),
    }
    return History(values, **plain | given)


def select(history, ids):
    return History(**{each.name: getattr(history, each.name)[ids] for each in fields(history)})


def tiny_chronos(folder):
    """Save a small Chronos-2 with random weights in `folder`, and return the `name` that loads it."""
    from chronos.chronos2 import Chronos2CoreConfig, Chronos2Model

    forecasting = {
        "context_length": 512,
        "input_patch_size": 8,
        "input_patch_stride": 8,
        "output_patch_size": 8,
        "max_output_patches": 4,
        "quantiles": [0.01, *(step / 20 for step in range(1, 20)), 0.99],
        "use_arcsinh": True,
        "use_reg_token": True,
    }
    config = Chronos2CoreConfig(
        d_model=16, d_kv=8, d_ff=32, num_layers=2, num_heads=2, initializer_factor=0.4, chronos_config=forecasting
    )
    with torch.random.fork_rng():
        torch.manual_seed(0)
        Chronos2Model(config).save_pretrained(folder)
    return str(folder)
