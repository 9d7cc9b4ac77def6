"""A small network that forecasts quantiles from the history and all covariates."""

import copy
import math
import time
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lcx.core.mixer import Context
from lcx.core.options import Count, Positive, Probability
from lcx.models.forecast.base import LEVELS, Examples, History, QuantileForecaster, WindowShape
from lcx.models.forecast.covariates import Covariates
from lcx.models.forecast.quantiles import around, pinball

STEP_FEATURES = 8  # that the encoder gives the decoder for each step ahead
DECODER_WIDTH = 64
CYCLES = 8  # the seasons over which the decoder is given a mean
MAX_SUMMARIES = 4  # to which the covariates of a step are projected for the encoder
VALIDATION_VALUES = 100_000
REFIT_SHARE = 0.3
LARGEST_OUTPUT = 12.0  # before sinh


class Frame(NamedTuple):
    """A forecast is `anchor + scale * sinh(output)`. Rows are the channels of each window."""

    anchor: Tensor
    """[rows, horizon]"""
    scale: Tensor
    level: Tensor
    spread: Tensor
    """These three are [rows, 1]. The last two are the recent mean of the history, and its typical distance from it."""


class QuantileMLP(QuantileForecaster):
    """An MLP over the whole window, and a small one for each step ahead, after TiDE (Das et al., 2023, 2304.08424).

    Unlike TiDE, it works on an asinh scale, which spikes do not upset, and is trained by the pinball loss. It fits
    itself: Adam at a constant rate, with an average of the weights that validation decides when to stop. A refit goes
    on from those weights.

    Args:
        spec: The data's shape.
        anchor: It forecasts the departure from the recent `level`, or from the last `season`.
        width: Of the encoder's two hidden layers.
        dropout: Before each of those.
        steps: The most steps of training.
        batch_windows: Windows of one channel in a step.
        lr: The learning rate.
    """

    uses_covariates = True

    def __init__(
        self,
        *,
        spec: WindowShape,
        anchor: Literal["level", "season"],
        width: Count,
        dropout: Probability,
        steps: Count,
        batch_windows: Count,
        lr: Positive,
    ) -> None:
        super().__init__()
        self.lookback = spec.lookback
        self.horizon = spec.horizon
        self.channels = len(spec.columns)
        self.context_length = spec.lookback
        self.lags = [season for season in spec.seasons if season <= spec.lookback] or [1]
        self.differences = anchor == "season" and self.lags[0] < spec.lookback
        self.steps = steps
        self.batch_windows = batch_windows
        self.lr = lr
        self.recent = min(spec.lookback, max(2 * self.lags[0], spec.horizon, 16))

        self.covariates = covariates = Covariates(spec)
        known = covariates.known.width
        observed = covariates.observed.width
        self.known_summary = nn.Linear(known, MAX_SUMMARIES) if known > MAX_SUMMARIES else nn.Identity()
        self.observed_summary = nn.Linear(observed, MAX_SUMMARIES) if observed > MAX_SUMMARIES else nn.Identity()
        series = spec.lookback + self.differences * self.recent
        inputs = series + 3 + covariates.origin_width + self.channels * (self.channels > 1)
        inputs += min(known, MAX_SUMMARIES) * (self.recent + spec.horizon) + min(observed, MAX_SUMMARIES) * self.recent
        self.linear = nn.Linear(inputs, spec.horizon)
        self.encoder = nn.Sequential(
            nn.Linear(inputs, width), nn.GELU(), nn.Dropout(dropout),
            nn.Linear(width, width), nn.GELU(), nn.Dropout(dropout),
            nn.Linear(width, spec.horizon * STEP_FEATURES),
        )  # fmt: skip
        by_step = STEP_FEATURES + 4 + 2 * len(self.lags) + covariates.step_width + known * (1 + len(self.lags))
        self.decoder = nn.Sequential(
            nn.Linear(by_step, DECODER_WIDTH), nn.GELU(), nn.Linear(DECODER_WIDTH, len(LEVELS))
        )
        for layer in (self.linear, self.decoder[-1]):  # so that it begins as its anchor
            for weights in layer.parameters():
                nn.init.zeros_(weights)
        self.best_step: Tensor
        self.register_buffer("best_step", torch.tensor(0))

    def quantiles(self, history: History, ctx: Context) -> Tensor:
        output, frame = self._output(history, *self._every_row(history))
        scaled = frame.anchor[..., None] + frame.scale[..., None] * output.clamp(-LARGEST_OUTPUT, LARGEST_OUTPUT).sinh()
        return scaled.unflatten(0, (len(history.values), -1)).transpose(1, 2)

    def fit(self, train: Examples, val: Examples | None, deadline: float = math.inf) -> None:
        learner = copy.deepcopy(self).train()
        optimizer = torch.optim.AdamW(learner.parameters(), self.lr, weight_decay=0.05, fused=True)
        generator = torch.Generator().manual_seed(int(torch.randint(2**62, ())))
        self.eval()
        last = self.steps if val else math.ceil(REFIT_SHARE * int(self.best_step))
        best = self._validation_loss(val) if val else 0
        best_state = copy.deepcopy(self.state_dict())
        next_check = 10
        for step in range(1, last + 1):
            loss = learner._training_loss(train, generator)
            optimizer.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(learner.parameters(), 1.0, foreach=True)
            optimizer.step()
            with torch.no_grad():
                for average, weights in zip(self.parameters(), learner.parameters(), strict=True):
                    average.lerp_(weights, 8 / (step + 7 + (0 if val else last)))

            is_late = time.monotonic() > deadline
            if val and (step >= next_check or step == last or is_late):
                next_check = step + max(10, step // 5)
                if (score := self._validation_loss(val)) < best:
                    self.best_step.fill_(step)
                    best = score
                    best_state = copy.deepcopy(self.state_dict())
                elif step > 2 * self.best_step + 100:
                    break
            if is_late:
                break
        if val:
            self.load_state_dict(best_state)

    def _training_loss(self, train: Examples, generator: torch.Generator) -> Tensor:
        """The pinball loss on the asinh scale, with each row weighed about as SQL would weigh it."""
        per_window = min(self.channels, 8)
        ids = train.draw(max(1, self.batch_windows // per_window), generator)
        history, future = train[ids]
        windows = torch.arange(len(ids)).repeat_interleave(per_window)
        channels = torch.rand(len(ids), self.channels, generator=generator).argsort()[:, :per_window].flatten()
        output, frame = self._output(history.to("cpu", self.linear.weight.dtype), windows, channels)
        target = ((future[windows, :, channels] - frame.anchor) / frame.scale).asinh()
        weights = frame.scale / train.naive_error(ids)[windows, channels, None]
        typical = weights.nanmedian().nan_to_num(1)
        weights = (weights / typical).nan_to_num(1).clamp(0.1, 5) * ~target.isnan()
        return (pinball(output, target.nan_to_num()) * weights).sum() / weights.sum().clamp(min=1)

    @torch.no_grad()
    def _validation_loss(self, val: Examples) -> float:
        total = 0.0
        for ids in val.evenly(VALIDATION_VALUES // self.horizon).split(max(1, 512 // self.channels)):
            history, future = val[ids]
            losses = pinball(self.quantiles(history.to("cpu", self.linear.weight.dtype), Context()), future)
            total += float((losses / val.naive_error(ids).nan_to_num(1)[:, None]).nansum())
        return total

    def _every_row(self, history: History) -> tuple[Tensor, Tensor]:
        batch, _, channels = history.values.shape
        rows = torch.arange(batch * channels, device=history.values.device)
        return rows // channels, rows % channels

    def _output(self, history: History, windows: Tensor, channels: Tensor) -> tuple[Tensor, Frame]:
        """For these pairs of window and channel, the ordered quantiles [rows, horizon, levels] on the asinh scale."""
        past = history.values[windows, :, channels]
        zero = history.zero[windows, channels, None]
        frame, own_inputs = self._framed(past, zero)
        of_window, by_step = self._covariate_inputs(history)
        inputs = [own_inputs, of_window[windows]]
        if self.channels > 1:
            inputs.append(F.one_hot(channels, self.channels).to(past.dtype))
        whole = torch.cat(inputs, 1)
        # Adam moves every weight alike, so a wide linear map would otherwise take large steps.
        linear = self.linear(whole) * (16 / whole.shape[1]) ** 0.5
        encoded = self.encoder(whole).unflatten(1, (self.horizon, STEP_FEATURES))
        step_inputs = [encoded, linear[..., None], self._step_inputs(past, zero, frame), by_step[windows]]
        decoded = self.decoder(torch.cat(step_inputs, -1))
        return around(linear + decoded[..., 0], decoded[..., 1:]), frame

    def _framed(self, past: Tensor, zero: Tensor) -> tuple[Frame, Tensor]:
        """The frame of each row of `past` [rows, lookback], and the encoder's inputs from it."""
        level = past[:, -self.recent :].mean(1, keepdim=True)
        spread = _typical_size(past - level)
        series = (past - level) / spread
        if self.differences:
            season = self.lags[0]
            changes = past[:, season:] - past[:, :-season]
            frame = Frame(self._repeated(past, season), _typical_size(changes, least=1e-3), level, spread)
            series = torch.cat([F.pad(changes / frame.scale, (season, 0)), series[:, -self.recent :]], 1)
        else:
            frame = Frame(level.expand(-1, self.horizon), spread, level, spread)
        # Where 0 lies matters to counts, and to effects that multiply.
        sizes = [((level - zero) / spread).asinh(), (frame.scale / spread).log(), spread.log()]
        return frame, torch.cat([series.asinh(), torch.cat(sizes, 1) / 2], 1)

    def _step_inputs(self, past: Tensor, zero: Tensor, frame: Frame) -> Tensor:
        """[rows, horizon, width]: for each season, the last value and a mean at that phase, and where the anchor is."""
        cycles = [past[:, self.lookback % lag :].unflatten(1, (-1, lag)) for lag in self.lags]
        guesses = [self._repeated(each[:, -count:].mean(1), each.shape[2]) for count in (1, CYCLES) for each in cycles]
        ahead = torch.arange(self.horizon, device=past.device) / self.horizon
        columns = [
            *(((guess - frame.anchor) / frame.scale).asinh() for guess in guesses),
            ((frame.anchor - zero) / frame.scale).asinh() / 2,
            ((frame.anchor - frame.level) / frame.spread).asinh(),
            ahead.expand_as(frame.anchor),
        ]
        return torch.stack(columns, -1)

    def _repeated(self, past: Tensor, steps: int) -> Tensor:
        """The last `steps` of each row, over and over for a horizon."""
        return past[:, torch.arange(self.horizon, device=past.device) % steps - steps]

    def _covariate_inputs(self, history: History) -> tuple[Tensor, Tensor]:
        """The covariate inputs of the encoder [batch, width], and those of the decoder [batch, horizon, width]."""
        covariates = self.covariates
        values = history.values
        lookback = self.lookback
        of_window = [covariates.at_origin(history)]
        by_step = [covariates.by_step(history, slice(lookback, None))]
        if covariates.known.width:
            known = covariates.known(history.known, values)
            known = known - known[:, lookback - self.recent : lookback].mean(1, keepdim=True)
            of_window.append(self.known_summary(known[:, lookback - self.recent :]).flatten(1))
            ahead = known[:, lookback:]
            steps = torch.arange(self.horizon, device=values.device)
            by_step += [ahead, *(ahead - known[:, lookback + steps % lag - lag] for lag in self.lags)]
        if covariates.observed.width:
            observed = covariates.observed(history.observed[:, -self.recent :], values)
            of_window.append(self.observed_summary(observed - observed.mean(1, keepdim=True)).flatten(1))
        return torch.cat(of_window, -1), torch.cat(by_step, -1)


def _typical_size(values: Tensor, least: float = 0.02) -> Tensor:
    """[rows, 1]: the mean absolute value. `least` keeps a flat history from making its future look enormous."""
    return values.abs().mean(1, keepdim=True) + least
