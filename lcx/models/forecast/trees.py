"""Gradient-boosted trees on lags, covariates and the calendar."""

from collections.abc import Iterator
from dataclasses import fields
from typing import Annotated, Any

import lightgbm
import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from lcx.core.errors import UserError
from lcx.core.mixer import Context
from lcx.core.options import Count, Share
from lcx.models.forecast.base import Examples, Forecaster, History, WindowShape
from lcx.models.forecast.tree_features import Rows, make_rows, values_per_series

VALUES_AT_ONCE = 2**22
"""About how many numbers of windows, and of features, are in memory at a time."""
VALUES_READ = 2**28
"""About how many numbers a fit reads from a split, so that its time does not grow with a wide table."""
STEPS_PER_SERIES = 4
"""Where rows must be sampled, this few from each of many windows teach more than whole horizons from a few."""
PATIENCE = 30
UNVALIDATED_ROUNDS = 100
SETTINGS = {
    "objective": "l1",
    "feature_fraction": 0.7,
    "bagging_fraction": 0.5,
    "bagging_freq": 1,
    "min_data_in_leaf": 100,
    "max_bin": 63,
    "deterministic": True,
    "force_col_wise": True,
    "seed": 0,
    "verbosity": -1,
}


class BoostedTrees(Forecaster):
    """LightGBM (Ke et al., NeurIPS 2017), with one booster for all channels and steps of the horizon.

    A linear blend of simple forecasts comes first, since trees cannot extrapolate, and the trees correct it. Both
    minimise the absolute error, so the forecast is a median. Before `fit`, it is the window's recent mean.

    Args:
        spec: The data's shape.
        max_rows: The most rows to train on, where a row is one step of one channel of a window. More are sampled.
        max_rounds: The most trees. Validation chooses how many to keep.
        learning_rate: The factor on each tree.
        leaves: The most leaves of a tree.
    """

    uses_covariates = True

    def __init__(
        self,
        *,
        spec: WindowShape,
        max_rows: Count = 100_000,
        max_rounds: Count = 400,
        learning_rate: Share = 0.07,
        leaves: Annotated[int, Field(ge=2, le=4096)] = 63,
    ) -> None:
        super().__init__()
        self.spec = spec
        self.max_rows = max_rows
        self.max_rounds = max_rounds
        self.settings = SETTINGS | {"learning_rate": learning_rate, "num_leaves": leaves}
        self.context_length: int = min(max(512, 3 * max(spec.seasons)), spec.longest_lookback)
        self.set_extra_state({"booster": "", "blend": [], "rounds": min(UNVALIDATED_ROUNDS, max_rounds)})

    def get_extra_state(self) -> dict[str, Any]:
        return {"booster": self._text, "blend": self._blend.tolist(), "rounds": self.rounds}

    def set_extra_state(self, state: dict[str, Any]) -> None:
        self._text: str = state["booster"]
        self._booster = lightgbm.Booster(model_str=self._text) if self._text else None
        self._blend = np.array(state["blend"])
        self.rounds: int = state["rounds"]

    def fit(self, train: Examples, val: Examples | None = None) -> None:
        """Learn anew from `train`. `val` chooses `rounds`. Without it, the number of the last fit is used again."""
        if (sample := self._sample(train, self.max_rows)) is None:
            raise UserError("Boosted trees need a training window with a value to forecast. Lower task.horizon.")
        held_out = None if val is None else self._sample(val, max(self.max_rows // 4, 1))
        blend = _median_regression(*sample)
        dataset = _dataset(*sample, blend)
        settings = self.settings | {"num_threads": torch.get_num_threads()}
        if held_out is None:
            booster = lightgbm.train(settings, dataset, self.rounds)
        else:
            stop = lightgbm.early_stopping(PATIENCE, verbose=False)
            booster = lightgbm.train(settings, dataset, self.max_rounds, [_dataset(*held_out, blend)], callbacks=[stop])
        rounds = booster.best_iteration or self.rounds
        self.set_extra_state({"booster": booster.model_to_string(), "blend": blend, "rounds": rounds})

    def forward(self, history: History, ctx: Context) -> Tensor:
        batch, _, channels = history.values.shape
        steps = torch.arange(self.spec.horizon).expand(batch * channels, -1)
        windows, columns = torch.cartesian_prod(torch.arange(batch), torch.arange(channels)).unbind(1)
        forecasts = [self._predict(rows) for rows in self._rows(history, windows, columns, steps)]
        return torch.cat(forecasts).view(batch, channels, -1).mT.to(history.values)

    def _predict(self, rows: Rows) -> Tensor:
        if self._booster is None:
            return rows.level
        features, start = _features(rows, self._blend)
        correction = self._booster.predict(features, num_threads=torch.get_num_threads())
        return rows.level + rows.scale * torch.from_numpy(start + correction)

    def _rows(self, history: History, windows: Tensor, channels: Tensor, steps: Tensor) -> Iterator[Rows]:
        """What `make_rows` gives, a few series at a time."""
        history = history.last(self.context_length).to("cpu")
        size = max(VALUES_AT_ONCE // values_per_series(self.spec, self.context_length, steps.shape[1]), 1)
        for part in zip(windows.split(size), channels.split(size), steps.split(size), strict=True):
            yield make_rows(self.spec, history, *part)

    def _sample(self, examples: Examples, max_rows: int) -> tuple[Rows, np.ndarray] | None:
        """At most `max_rows` random rows that are not holes, and their targets. None if there is no such row."""
        if not len(examples):
            return None
        spec = self.spec
        covariates = len(spec.categories("known")) + len(spec.categories("observed")) + len(spec.calendar)
        window_size = (spec.longest_lookback + spec.horizon) * (len(spec.columns) + covariates)
        max_series = max(max_rows // min(STEPS_PER_SERIES, spec.horizon), 1)
        window_count = min(len(examples), max_series, max(VALUES_READ // window_size, 1))
        channel_count = min(len(spec.columns), max_series // window_count)
        step_count = min(spec.horizon, max_rows // (window_count * channel_count))

        random = np.random.default_rng(0)
        chosen = torch.from_numpy(np.sort(random.choice(len(examples), window_count, replace=False)))
        parts: list[Rows] = []
        futures = []
        for ids in chosen.split(max(VALUES_AT_ONCE // window_size, 1)):
            history, future = examples[ids]
            holes = future.isnan().cpu()
            windows = torch.arange(len(ids)).repeat_interleave(channel_count)
            channels = _choose(holes.all(1), channel_count, random).flatten()
            steps = _choose(holes[windows, :, channels], step_count, random)
            parts += self._rows(history, windows, channels, steps)
            futures.append(future.cpu()[windows, :, channels].gather(1, steps).flatten())

        values = torch.cat(futures)
        if not (kept := values.isfinite()).any():
            return None
        rows = Rows(*(torch.cat([getattr(part, each.name) for part in parts])[kept] for each in fields(Rows)))
        return rows, ((values[kept] - rows.level) / rows.scale).double().numpy()


def _choose(holes: Tensor, count: int, random: np.random.Generator) -> Tensor:
    """`count` different random columns of each row, which are holes only if it has too few others."""
    return (torch.from_numpy(random.random(holes.shape)) + holes).topk(count, largest=False).indices


def _median_regression(rows: Rows, targets: np.ndarray) -> np.ndarray:
    """The weights of the guesses with about the least absolute error, by iteratively reweighted ridge regression."""
    guesses = rows.guesses.double().numpy()
    scale = rows.scale.double().numpy()
    weights = scale
    for _ in range(8):
        gram = guesses.T @ (guesses * weights[:, None])
        penalty = 3e-3 * gram.diagonal().mean() + 1e-9
        blend = np.linalg.solve(gram + penalty * np.eye(len(gram)), guesses.T @ (weights * targets))
        errors = np.abs(guesses @ blend - targets)
        weights = scale / errors.clip(min=0.1 * errors.mean() + 1e-6)
    return blend


def _features(rows: Rows, blend: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The trees' inputs, with the categorical ones first, and the blended forecast that they correct."""
    guesses = rows.guesses.numpy()
    start = guesses @ blend
    columns = [rows.categories.numpy(), rows.numbers.numpy(), guesses - start[:, None], start[:, None]]
    return np.hstack(columns, dtype=np.float32), start


def _dataset(rows: Rows, targets: np.ndarray, blend: np.ndarray) -> lightgbm.Dataset:
    features, start = _features(rows, blend)
    categorical = list(range(rows.categories.shape[1]))
    # The weight undoes each window's scale, so that a quiet window's errors do not count for more.
    return lightgbm.Dataset(features, targets - start, weight=rows.scale.numpy(), categorical_feature=categorical)
