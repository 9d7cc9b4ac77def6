"""Chronos-2, a pretrained forecaster that needs no training on the user's table."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from lcx.core.errors import UserError
from lcx.core.extras import library
from lcx.core.mixer import Context
from lcx.core.options import Count, NameOrFolder
from lcx.models.forecast.base import LEVELS, History, QuantileForecaster, WindowShape
from lcx.models.pretrained.hub import Source
from lcx.models.pretrained.weights import load_config, load_weights

NAME = "amazon/chronos-2"
REVISION = "915ec4364a8c2ad819c5cbfaf17fb092943969b0"
JOINT_CHANNELS = 32
"""A wider table is forecast this many channels at a time, since attention across channels is quadratic."""
STEPS_PER_PASS = 2**15
"""About how many steps, summed over targets and covariates, go through the network at once."""


@dataclass
class _Weights:
    """The package's pipeline, read on first use. It is not a module, so torch neither saves nor trains it."""

    source: Source

    @cached_property
    def pipeline(self) -> Any:
        chronos = library("chronos", "chronos")
        if "Chronos2Model" not in (load_config(self.source).architectures or ()):
            raise UserError(f"{self.source.key}={self.source.name} is not a Chronos-2 model, as {NAME} is.")
        network = load_weights(self.source, chronos.Chronos2Model, dtype=torch.float32)
        return chronos.Chronos2Pipeline(network.requires_grad_(False).eval())

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


class Chronos(QuantileForecaster):
    """Chronos-2 (Ansari et al., 2025, arXiv:2510.15821), through the `chronos-forecasting` package.

    The channels of a window are forecast jointly, with its known and observed covariates. Windows never see each
    other. The weights are frozen, are no part of the `state_dict`, and are shared between deep copies.

    Args:
        spec: The data's shape.
        name: A model on the Hugging Face Hub, or a folder.
        revision: Its commit on the Hub. By default, `REVISION` for `NAME`.
        context: The most steps of history to read. Time grows a little faster than it.
    """

    uses_covariates = True

    def __init__(
        self, *, spec: WindowShape, name: NameOrFolder = NAME, revision: str | None = None, context: Count = 2048
    ) -> None:
        super().__init__()
        self.source = Source("model.name", name, revision or (REVISION if name == NAME else None))
        self.horizon = spec.horizon
        self.context_length: int = min(context, spec.longest_lookback)
        self.known_categories = spec.categories("known")
        self.observed_categories = spec.categories("observed")
        self._weights = _Weights(self.source)

    def named_by(self, key: str) -> Self:
        """This model, with messages that give `key` as the option that names it."""
        self.source = replace(self.source, key=key)
        self._weights = _Weights(self.source)
        return self

    @property
    def source_hashes(self) -> dict[str, str]:
        return self.source.hashes("name")

    def prepare(self) -> None:
        self.load()

    def load(self) -> Any:
        """The package's pipeline. The first call, or forecast, reads the weights, and downloads them if it must."""
        return self._weights.pipeline

    def quantiles(self, history: History, ctx: Context) -> Tensor:
        pipeline = self.load()
        pipeline.model.to(history.values.device)
        windows = history.last(min(self.context_length, pipeline.model_context_length)).to("cpu")
        batch, steps, channels = windows.values.shape
        groups = np.array_split(np.arange(channels), -(-channels // JOINT_CHANNELS))
        inputs = [self._prepare(windows, window, group) for window in range(batch) for group in groups]
        with warnings.catch_warnings():
            # Beyond its longest horizon, the package feeds forecasts back in, and would say so at every batch.
            warnings.filterwarnings("ignore", "We recommend keeping prediction length")
            forecasts, _ = pipeline.predict_quantiles(
                inputs, self.horizon, list(LEVELS), batch_size=max(STEPS_PER_PASS // (steps + self.horizon), 1)
            )
        return torch.cat(forecasts).unflatten(0, (batch, channels)).transpose(1, 2).to(history.values)

    def _prepare(self, history: History, window: int, channels: np.ndarray) -> Any:
        """The package's input for some channels of one window."""
        steps = history.values.shape[1]
        present = history.present[window].numpy()[:, channels]
        start = int(present.any(1).argmax())
        values = history.values[window].numpy()[:, channels]
        # A channel with nothing present keeps its filled values, which tell its last level.
        target = np.where(present | ~present.any(0), values, np.nan)

        past: dict[str, np.ndarray] = {}
        future: dict[str, np.ndarray] = {}
        roles = {"known": self.known_categories, "observed": self.observed_categories}
        for role, categories in roles.items():
            for index, count in enumerate(categories):
                column = getattr(history, role)[window, :, index].numpy()
                # A constant past shows no effect, and has no scale: any change in its future would look enormous.
                if np.ptp(column[start:steps]) == 0:
                    continue
                if count:
                    column = column.astype(int).astype(str)
                past[f"{role} {index}"] = column[start:steps]
                if role == "known":
                    future[f"{role} {index}"] = column[steps:]

        # One at a time, since the package would number the categories of all windows together.
        item = {"target": target[start:].T, "past_covariates": past, "future_covariates": future}
        return library("chronos.chronos2.preprocess", "chronos").from_list_of_dicts([item], self.horizon)[0]
