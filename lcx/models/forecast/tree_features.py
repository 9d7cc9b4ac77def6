"""The table that boosted trees learn from: a row for each window, channel and step of the horizon."""

from dataclasses import dataclass

import torch
from torch import Tensor

from lcx.models.forecast.base import History, WindowShape

CYCLES = 7
"""The earlier seasons that a row summarises, each at the row's own phase."""
ANALOG_CYCLES = 21
"""The earlier seasons that are searched for steps with similar known covariates."""
ONE_HOT_CATEGORIES = 8
"""The categories of a known covariate that get an indicator. The trees themselves see all of them."""
MIN_SCALE = 0.01
"""The scale of a constant window, as a share of its series' standard deviation."""


@dataclass(frozen=True)
class Rows:
    """Features of single forecasts. A value y of the target is written as (y - level) / scale."""

    level: Tensor
    """[rows]"""
    scale: Tensor
    """[rows]"""
    guesses: Tensor
    """[rows, guesses]: simple forecasts, such as the value a season ago."""
    numbers: Tensor
    """[rows, numeric features]"""
    categories: Tensor
    """[rows, categorical features]: numbers of categories, or -1."""


def make_rows(spec: WindowShape, history: History, windows: Tensor, channels: Tensor, steps: Tensor) -> Rows:
    """The rows of some series, one series after another. A series is one channel of one window.

    Args:
        spec: The data's shape.
        history: Windows on the CPU. Which features there are depends on their length.
        windows: [series]: the window of each.
        channels: [series]: the channel of each.
        steps: [series, steps]: the steps of the horizon to make rows for, counted from 0.
    """
    table = _Table(spec, history.values[windows, :, channels].double(), steps)
    table.numbers += [steps, channels[:, None]]
    table.add_recent(history.zero[windows, channels, None], history.present[windows, :, channels])
    table.add_seasons()
    table.add_known(history.known[windows].double(), spec.categories("known"))
    table.add_observed(history.observed[windows].double(), spec.categories("observed"))
    table.add_static(history.static[windows], spec.categories("static"))
    table.numbers += _at(history.calendar[windows], table.now).unbind(-1)
    return table.rows()


def values_per_series(spec: WindowShape, lookback: int, steps: int) -> int:
    """Roughly how many numbers `make_rows` holds at once for each series."""
    known = sum(min(count, ONE_HOT_CATEGORIES) or 1 for count in spec.categories("known"))
    others = len(spec.categories("observed")) + len(spec.calendar)
    return (lookback + spec.horizon) * (4 + 3 * known + others) + steps * (100 + 2 * ANALOG_CYCLES * known) + known**2


class _Table:
    """Collects columns, each [series, steps] or [series, 1]."""

    def __init__(self, spec: WindowShape, past: Tensor, steps: Tensor) -> None:
        self.length = past.shape[1]
        self.seasons = [season for season in spec.seasons if season < self.length] or [1]
        self.season = self.seasons[0]
        self.recent = max(self.seasons[-1], 4 * self.season, 28)
        self.horizon = spec.horizon
        self.steps = steps
        self.now = self.length + steps

        self.level = _mean_of_last(past, self.recent)
        deviations = (past - self.level).abs()
        self.scale = _mean_of_last(deviations, self.recent) + 0.1 * deviations.mean(1, keepdim=True) + MIN_SCALE
        self.past = (past - self.level) / self.scale

        self.guesses: list[Tensor] = []
        self.numbers: list[Tensor] = [self.level, self.scale]
        self.categories: list[Tensor] = []

    def add_recent(self, zero: Tensor, present: Tensor) -> None:
        """The latest values and levels, and how many values are 0 or missing."""
        spans = (1, max(self.season // 4, 2), self.season, self.length)
        self.guesses += [_mean_of_last(self.past, span) for span in spans]
        self.guesses.append(self.past[:, -4 * self.recent :].median(1, keepdim=True).values)
        zero = (zero - self.level) / self.scale
        is_zero = ((self.past - zero).abs() * self.scale < 1e-4).double()
        self.numbers += [_mean_of_last(is_zero, span) for span in (7, 28, self.length)]
        self.numbers += [zero, _mean_of_last(present.double(), self.recent)]

    def add_seasons(self) -> None:
        """Earlier values at the same phase, as they were and moved by how the series has changed since."""
        fading = 0.5 ** (self.steps / max(self.season / 4, 2))
        for season in self.seasons:
            lags = self._same_phase(season, CYCLES)
            earlier = _at(self.past, lags)
            self.guesses += [*earlier[..., :3].unbind(-1), earlier.mean(-1), earlier.quantile(0.5, -1)]
            self.numbers.append(earlier.std(-1, correction=0))
            if season == self.season:
                neighbours = (lags[..., :1] + torch.tensor([-1, 1])).clamp(0, self.length - 1)
                self.guesses += [earlier.amin(-1), earlier.amax(-1), *_at(self.past, neighbours).unbind(-1)]
            if self.length > season:
                changes = self.past[:, season:] - self.past[:, :-season]
                last = changes[:, -1:]
                drift = _mean_of_last(changes, self.season)
                moves = (last, last * fading, drift, drift * (self.steps // season + 1))
                self.guesses += [earlier[..., 0] + move for move in moves]
                self.numbers += [last, drift, _mean_of_last(changes.abs(), self.season)]

    def add_known(self, known: Tensor, categories: list[int]) -> None:
        """Known covariates at the row's step, and how they differ from those at the earlier values."""
        if not categories:
            return
        is_numeric = torch.tensor(categories) == 0
        self.categories += _at(known[..., ~is_numeric], self.now).unbind(-1)
        numeric = known[..., is_numeric]
        references = [
            _mean_of_last(numeric[:, : self.length], self.season),
            _at(numeric, (self.now - 2).clamp(min=0)),
            _at(numeric, self._same_phase(self.season, 1)[..., 0]),
            *(_at(numeric, self._same_phase(season, CYCLES)).mean(2) for season in self.seasons),
        ]
        ahead = _at(numeric, self.now)
        self.numbers += torch.cat([ahead, *(ahead - each for each in references)], -1).unbind(-1)

        indicators = [
            known[..., [index]] == torch.arange(min(count, ONE_HOT_CATEGORIES))
            for index, count in enumerate(categories)
        ]
        regressors = torch.cat([numeric, *indicators], -1)
        self._add_regression(regressors)
        self._add_analogs(regressors)

    def add_observed(self, observed: Tensor, categories: list[int]) -> None:
        for column, count in zip(observed.unbind(-1), categories, strict=True):
            if count:
                self.categories.append(column[:, -1:])
            else:
                # The last of these is what a covariate that leads the target by a horizon says of the row's step.
                leading = (self.now - self.horizon).clamp(min=0)
                self.numbers += [column[:, -1:], _mean_of_last(column, self.season), _at(column, leading)]

    def add_static(self, static: Tensor, categories: list[int]) -> None:
        for index, count in enumerate(categories):
            (self.categories if count else self.numbers).append(static[:, [index]])

    def rows(self) -> Rows:
        level, scale = self._stack([self.level, self.scale]).unbind(1)
        return Rows(level, scale, self._stack(self.guesses), self._stack(self.numbers), self._stack(self.categories))

    def _add_regression(self, regressors: Tensor) -> None:
        """Earlier values, corrected by a ridge regression within the window of seasonal changes on the covariates'."""
        inputs = regressors[:, self.season : self.length] - regressors[:, : self.length - self.season]
        changes = self.past[:, self.season :] - self.past[:, : -self.season]
        gram = inputs.mT @ inputs
        penalty = torch.diag_embed(0.05 * gram.diagonal(dim1=1, dim2=2) + 1)
        effect = (regressors @ torch.linalg.solve(gram + penalty, inputs.mT @ changes[..., None]))[..., 0]
        for season in self.seasons:
            lags = self._same_phase(season, CYCLES)
            corrected = _at(self.past, lags) - _at(effect, lags) + _at(effect, self.now)[..., None]
            self.guesses += [corrected[..., 0], corrected.mean(-1)]

    def _add_analogs(self, regressors: Tensor) -> None:
        """A mean of earlier values at the same phase, which favours recent ones whose covariates are like the row's."""
        lags = self._same_phase(self.season, ANALOG_CYCLES)
        distances = (_at(regressors, lags) - _at(regressors, self.now)[:, :, None]).square().sum(-1)
        weights = (-distances - 0.1 * torch.arange(lags.shape[-1])).softmax(-1)
        self.guesses.append((weights * _at(self.past, lags)).sum(-1))

    def _same_phase(self, season: int, cycles: int) -> Tensor:
        """[series, steps, cycles]: the times in the past that are whole seasons before each row, the latest first."""
        back = season * torch.arange(1, min(cycles, self.length // season) + 1)
        return (self.length + self.steps % season)[..., None] - back

    def _stack(self, columns: list[Tensor]) -> Tensor:
        if not columns:
            return torch.empty(self.steps.numel(), 0)
        return torch.stack([column.float().expand(self.steps.shape) for column in columns], -1).flatten(0, 1)


def _at(series: Tensor, times: Tensor) -> Tensor:
    """Each of `series` [series, time, ...] at its own `times` [series, ...]."""
    return series[torch.arange(len(series)).view(-1, *[1] * (times.ndim - 1)), times]


def _mean_of_last(series: Tensor, steps: int) -> Tensor:
    return series[:, -steps:].mean(1, keepdim=True)
