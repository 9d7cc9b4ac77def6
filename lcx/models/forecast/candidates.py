"""The forecasters that `model=auto` tries."""

import hashlib
from collections.abc import Collection, Iterator
from typing import Literal, Self

import torch
from torch import Tensor, nn

from lcx.core.mixer import Context
from lcx.models.forecast.base import Examples, Forecaster, History, WindowShape
from lcx.models.forecast.calibration import Calibration
from lcx.models.forecast.calls import raw_forecast
from lcx.models.forecast.chronos import Chronos
from lcx.models.forecast.naive import Naive, Seasonal, SeasonalMean
from lcx.models.forecast.quantile_mlp import QuantileMLP
from lcx.models.forecast.ridge import Ridge
from lcx.models.forecast.statistical import Statistical
from lcx.models.forecast.trees import BoostedTrees

Family = Literal["ridge", "quantile_mlp", "trees", "statistical", "chronos"]
MAX_REMEMBERED_VALUES = 10**7


class _Forecasts(dict[bytes, Tensor]):
    """The forecasts of a model that learns nothing, by a hash of the window. Its refitted copies share them."""

    def __deepcopy__(self, memo: object) -> Self:
        return self


class Candidate(nn.Module):
    """A forecaster with its own lookback and calibration.

    Args:
        name: For the leaderboard.
        model: The forecaster.
        spec: The shape that it was built from.
        cost: Its share of the time for fitting, relative to the others'.
    """

    def __init__(self, name: str, model: Forecaster, spec: WindowShape, cost: float) -> None:
        super().__init__()
        self.name = name
        self.model = model
        self.cost = cost
        self.lookback = model.context_length or spec.lookback
        self.horizon = spec.horizon
        self.calibration = Calibration(spec.season)
        self.is_naive = isinstance(model, Naive | Seasonal | SeasonalMean)
        self.fits_each_window = isinstance(model, Statistical)
        self._remembered = _Forecasts() if isinstance(model, Statistical | Chronos) else None

    def forward(self, history: History) -> Tensor:
        """The calibrated quantiles, [batch, horizon, channels, levels]."""
        history = history.last(self.lookback)
        return self.calibration(history, self._raw(history)).maximum(_floor(history)[:, None, :, None])

    @torch.no_grad()
    def calibrate(self, val: Examples, ids: Tensor) -> Tensor:
        """Fit the calibration to these windows, and return their quantiles."""
        self.eval()
        dtype = next(self.parameters(), torch.empty(0)).dtype
        batches = (
            (history.to("cpu", dtype), future) for history, future in val.with_lookback(self.lookback).batches(ids)
        )
        samples = [self.calibration.sample(each, self._raw(each), future, _floor(each)) for each, future in batches]
        quantiles, sample = self.calibration.fit(samples, val.count_values())
        return quantiles.maximum(sample.floor[..., None]).float()

    def _raw(self, history: History) -> Tensor:
        if self._remembered is None:
            return raw_forecast(self.model, history, Context(), self.horizon)
        if len(self._remembered) * history.values.shape[2] * self.horizon > MAX_REMEMBERED_VALUES:
            self._remembered.clear()
        keys = [_hash(history[row : row + 1]) for row in range(len(history.values))]
        if new := [row for row, key in enumerate(keys) if key not in self._remembered]:
            forecasts = raw_forecast(self.model, history[torch.tensor(new)], Context(), self.horizon).cpu()
            self._remembered.update(zip((keys[row] for row in new), forecasts, strict=True))
        return torch.stack([self._remembered[key] for key in keys]).to(history.values.device)


def candidates(spec: WindowShape, families: Collection[Family], steps: int, chronos: str) -> Iterator[Candidate]:
    """The candidates in the order of fitting: the quick ones first, and then the most promising."""
    usual = spec.lookback
    longest = spec.longest_lookback
    seasons = [season for season in spec.seasons if 1 < season <= longest]
    short = min(usual, max(2 * spec.season, spec.horizon, 8))
    middle = min(usual, max(short, spec.seasons[-1], usual // 4))
    long = min(longest, max(usual, 4 * spec.seasons[-1])) if usual >= 2 * spec.seasons[-1] else usual

    def network(anchor: Literal["level", "season"], lookback: int) -> Candidate:
        shape = spec.with_lookback(lookback)
        model = QuantileMLP(spec=shape, anchor=anchor, width=256, dropout=0.1, steps=steps, batch_windows=128, lr=2e-3)
        return Candidate(f"quantile_mlp/{anchor}/{lookback}", model, shape, cost=20)

    yield Candidate("naive", Naive(spec=spec), spec, cost=0.1)
    for season in seasons:
        shape = spec.with_lookback(max(usual, season))
        yield Candidate(f"seasonal/{season}", Seasonal(spec=shape, season=season), shape, cost=0.1)
    yield Candidate("seasonal_mean", SeasonalMean(spec=spec), spec, cost=0.1)
    if "ridge" in families:
        for lookback in sorted({short, usual, long}):
            shape = spec.with_lookback(lookback)
            ridge = Ridge(spec=shape, penalty="auto", center=True, max_windows=30_000)
            yield Candidate(f"ridge/{lookback}", ridge, shape, cost=2)
    if "trees" in families:
        yield Candidate("trees", BoostedTrees(spec=spec), spec, cost=10)
    if "chronos" in families:
        yield Candidate("chronos", Chronos(spec=spec, name=chronos).named_by("model.chronos"), spec, cost=20)
    if "quantile_mlp" in families:
        yield network("level", middle)
        yield network("season", usual)
    if "statistical" in families:
        yield Candidate("statistical", Statistical(spec=spec), spec, cost=10)


def _floor(history: History) -> Tensor:
    """[batch, channels]: the scaled 0 where the history was never below it, and elsewhere minus infinity."""
    return history.zero.where(history.values.amin(1) >= history.zero, -torch.inf)


def _hash(history: History) -> bytes:
    return hashlib.blake2b(b"".join(each.double().cpu().numpy().tobytes() for each in vars(history).values())).digest()
