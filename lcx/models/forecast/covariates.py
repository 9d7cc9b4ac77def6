"""Covariates and calendar codes as vectors of numbers."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from lcx.core.transfer import upload
from lcx.models.forecast.base import History, WindowScale, WindowShape


class Encoding:
    """Leaves a numeric covariate as it is, and makes a categorical one one-hot. An unseen category is all zeros.

    Args:
        categories: For each covariate, its number of categories, or 0 if it is numeric.
    """

    def __init__(self, categories: Sequence[int]) -> None:
        pairs = [(index, code) for index, count in enumerate(categories) for code in range(count) or [-2]]
        self.pairs = torch.tensor(pairs, dtype=torch.long).view(-1, 2).T
        self.sources, self.codes = self.pairs
        self.is_numeric = self.codes == -2
        self.width = len(pairs)

    def __call__(self, covariates: Tensor, like: Tensor) -> Tensor:
        """[..., covariates] to [..., width], in the dtype of `like`."""
        sources, codes = upload(self.pairs, covariates.device)
        spread = covariates[..., sources]
        return torch.where(codes == -2, spread, spread == codes).to(like.dtype)


class Covariates:
    """The encodings of all that a spec has beside the targets."""

    def __init__(self, spec: WindowShape) -> None:
        self.known = Encoding(spec.categories("known"))
        self.observed = Encoding(spec.categories("observed"))
        self.static = Encoding(spec.categories("static"))
        self.calendar = Encoding(spec.calendar)
        self.season = spec.season
        self.origin_width = self.calendar.width + self.static.width + 2 * self.observed.width
        self.step_width = self.known.width + self.calendar.width

    def at_origin(self, history: History) -> Tensor:
        """[batch, origin_width]: the first forecast step's calendar, the static covariates, and the observed ones.

        Those are given as their last value and their last season's mean, less their mean over the lookback.
        """
        values = history.values
        parts = [values.new_empty(len(values), 0)]
        if self.calendar.width:
            parts.append(self.calendar(history.calendar[:, values.shape[1]], values))
        if self.static.width:
            parts.append(self.static(history.static, values))
        if self.observed.width:
            observed = self.observed(history.observed, values)
            observed = observed - observed.mean(1, keepdim=True)
            parts += [observed[:, -1], observed[:, -self.season :].mean(1)]
        return torch.cat(parts, -1)

    def by_step(self, history: History, steps: slice) -> Tensor:
        """[batch, steps, step_width]: the known covariates and the calendar, at these steps of lookback and horizon."""
        encodings = ((self.known, history.known), (self.calendar, history.calendar))
        return torch.cat([encode(each[:, steps], history.values) for encode, each in encodings], -1)


class CovariateLayers(nn.Module):
    """Brings covariates to a model that reads tokens: into each token, and into each step of its forecast.

    Both begin at 0, so that the model begins as it would without them.
    """

    def __init__(self, spec: WindowShape, dim: int) -> None:
        super().__init__()
        self.encode = Covariates(spec)
        self.lookback = spec.lookback
        encode = self.encode
        self.embed = nn.Linear(encode.step_width + encode.observed.width + encode.static.width, dim, bias=False)
        known = encode.known.width
        self.effects = nn.Parameter(torch.zeros(known, len(spec.columns))) if known else None
        self.ahead = nn.Sequential(nn.Linear(1 + encode.step_width + known, 32), nn.GELU(), nn.Linear(32, 1))
        for weights in (self.embed.weight, *self.ahead[-1].parameters()):
            nn.init.zeros_(weights)

    @staticmethod
    def are_needed(spec: WindowShape) -> bool:
        return any([spec.calendar, *map(spec.categories, ("known", "observed", "static"))])

    def past(self, history: History) -> Tensor:
        """[batch, lookback, dim]"""
        encode = self.encode
        values = history.values
        parts = [
            encode.by_step(history, slice(self.lookback)),
            encode.observed(history.observed, values),
            encode.static(history.static, values)[:, None].expand(-1, self.lookback, -1),
        ]
        return self.embed(torch.cat(parts, -1))

    def adjusted(self, forecast: Tensor, history: History, scale: WindowScale) -> Tensor:
        """A `forecast` [batch, channels, horizon] on the window's scale, with what is known of each step."""
        known = self.encode.known(history.known, history.values)
        # The level of the window already holds the effect of what the covariates have lately been.
        change = known[:, self.lookback :] - known[:, : self.lookback].mean(1, keepdim=True)
        if self.effects is not None:
            forecast = forecast + (change @ self.effects).mT / scale.spread.clamp(min=0.1)
        by_step = torch.cat([self.encode.by_step(history, slice(self.lookback, None)), change], -1)
        inputs = torch.cat([forecast[..., None], by_step[:, None].expand(-1, forecast.shape[1], -1, -1)], -1)
        return forecast + self.ahead(inputs)[..., 0]
