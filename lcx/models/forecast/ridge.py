"""One linear map from lookback to horizon, solved in closed form."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lcx.core.mixer import Context
from lcx.core.options import Auto, Count, NonNegative
from lcx.models.forecast.base import Examples, Forecaster, History, WindowShape
from lcx.models.forecast.covariates import Covariates

PENALTIES = torch.logspace(0, 7, 15, dtype=torch.float64)
TOLERANCE = 0.01  # a larger penalty must lower the validation error by this share, or it may be luck
VALIDATION_WINDOWS = 20_000
EFFECT_ROUNDS = 3
EFFECT_WINDOWS = 10_000

Batches = Iterable[tuple[History, Tensor]]


class Ridge(Forecaster):
    """Minimises the summed squared error plus `penalty` times the squared weights. The bias is free.

    Channels share the map. With `center`, each window's mean is taken from its input and its target. The fit
    reads at most `max_windows` windows of one channel, so that its time does not grow with a huge table. With
    `penalty="auto"`, validation chooses it.

    Each known covariate has an effect on each channel at the same step. The map forecasts what those effects leave,
    as in a regression with autocorrelated errors, and the two are solved in turn. The calendar and the other
    covariates are further inputs of the map.
    """

    uses_covariates = True

    def __init__(self, *, spec: WindowShape, penalty: NonNegative | Auto, center: bool, max_windows: Count) -> None:
        super().__init__()
        self.center = center
        self.max_windows = max_windows
        self.lookback = spec.lookback
        self.covariates = Covariates(spec)
        self.linear = nn.Linear(spec.lookback + self.covariates.origin_width, spec.horizon)
        known = self.covariates.known.width
        self.effects = nn.Parameter(torch.zeros(known, len(spec.columns))) if known else None
        self.chooses_penalty = penalty == "auto"
        self.penalty: Tensor
        start = torch.tensor(1.0 if penalty == "auto" else penalty, dtype=torch.float64)
        self.register_buffer("penalty", start, persistent=self.chooses_penalty)

    def forward(self, history: History, ctx: Context) -> Tensor:
        inputs, offset = self._inputs(history)
        return self.linear(inputs).mT + offset

    @torch.no_grad()
    def fit(self, train: Examples, val: Examples | None) -> None:
        held_out = val if self.chooses_penalty else None
        if self.effects is not None:
            self.effects.zero_()
            ids = train.evenly(min(EFFECT_WINDOWS, self.max_windows))
            for _ in range(EFFECT_ROUNDS):
                self._fit_map(train.batches(ids), held_out)
                self._fit_effects(train.batches(ids))
        self._fit_map(train.batches(train.evenly(self.max_windows)), held_out)

    def _inputs(self, history: History) -> tuple[Tensor, Tensor]:
        """The map's inputs [batch, channels, width], and what is added to its forecast."""
        past = history.values
        ahead = history.values.new_zeros(1)
        if self.effects is not None:
            effect = self.covariates.known(history.known, past) @ self.effects.to(past.dtype)
            past = past - effect[:, : self.lookback]
            ahead = effect[:, self.lookback :]
        level = past.mean(1, keepdim=True) * self.center
        others = self.covariates.at_origin(history)[:, None].expand(-1, past.shape[2], -1)
        return torch.cat([(past - level).mT, others], -1), level + ahead

    def _rows(self, batches: Batches) -> Iterable[tuple[Tensor, Tensor]]:
        """Inputs with a last column of ones, and targets, with a row for each channel of each window."""
        for history, future in batches:
            inputs, offset = self._inputs(history.to("cpu", torch.float64))
            yield F.pad(inputs.flatten(0, 1), (0, 1), value=1), (future - offset).mT.flatten(0, 1)

    def _fit_map(self, batches: Batches, val: Examples | None) -> None:
        """Solve the normal equations. A NaN in the future is left out of the error."""
        horizon, width = self.linear.weight.shape
        gram = torch.zeros(width + 1, width + 1, dtype=torch.float64)
        moments = gram.new_zeros(width + 1, horizon)
        incomplete_inputs = []
        incomplete_holes = []
        for inputs, targets in self._rows(batches):
            gram.addmm_(inputs.T, inputs)
            moments.addmm_(inputs.T, targets.nan_to_num())
            if (incomplete := targets.isnan().any(1)).any():
                incomplete_inputs.append(inputs[incomplete])
                incomplete_holes.append(targets[incomplete].isnan())
        if val is not None:
            self.penalty.copy_(self._best_penalty(gram, moments, val))

        if incomplete_inputs:
            # Each step of the horizon has its own holes, and so its own normal equations.
            inputs = torch.cat(incomplete_inputs)
            holes = torch.cat(incomplete_holes)
            unscored = (inputs[holes[:, step]] for step in range(horizon))
            steps = [_solve(gram - x.T @ x, moments[:, [step]], self.penalty) for step, x in enumerate(unscored)]
            solution = torch.hstack(steps)
        else:
            solution = _solve(gram, moments, self.penalty)
        self.linear.weight.copy_(solution[:-1].T)
        self.linear.bias.copy_(solution[-1])

    def _best_penalty(self, gram: Tensor, moments: Tensor, val: Examples) -> Tensor:
        solutions = torch.stack([_solve(gram, moments, penalty) for penalty in PENALTIES])
        errors = torch.zeros_like(PENALTIES)
        for inputs, targets in self._rows(val.batches(val.evenly(VALIDATION_WINDOWS))):
            errors += torch.stack([(inputs @ solution - targets).square().nansum() for solution in solutions])
        return PENALTIES[errors <= errors.min() * (1 + TOLERANCE)][0]

    def _fit_effects(self, batches: Batches) -> None:
        """Given the map, the forecast is linear in the effects, through what it does not foresee of a covariate."""
        assert self.effects is not None
        count, channels = self.effects.shape
        gram = torch.zeros(channels, count, count, dtype=torch.float64)
        moments = gram.new_zeros(channels, count)
        for history, future in batches:
            known = self.covariates.known(history.known, history.values).to(self.effects.dtype)
            past = known[:, : self.lookback]
            level = past.mean(1, keepdim=True) * self.center
            surprise = (
                known[:, self.lookback :] - level - self.linear.weight[:, : self.lookback] @ (past - level)
            ).double()
            errors = future - self(history.to("cpu", self.effects.dtype), Context())
            gram += torch.stack([(kept := surprise[is_real]).T @ kept for is_real in (~errors.isnan()).unbind(-1)])
            moments += torch.einsum("bhk,bhc->ck", surprise, errors.nan_to_num().double())
        # Each value is in a horizon of windows, so this is a penalty of 1 on the distinct values.
        penalty = self.linear.out_features
        change = torch.linalg.solve(gram + penalty * torch.eye(count), moments - penalty * self.effects.T)
        self.effects.add_(change.T.to(self.effects.dtype))


def _solve(gram: Tensor, moments: Tensor, penalty: Tensor) -> Tensor:
    """The last row of the solution is the bias, which has no penalty."""
    penalised = gram + F.pad(penalty.expand(len(gram) - 1), (0, 1)).diag()
    if penalty >= PENALTIES[0] and gram[-1, -1] > 0.5:
        return torch.linalg.solve(penalised, moments)
    # With no penalty, centred or constant windows make the equations singular. So does a step that has no values.
    return torch.linalg.pinv(penalised, hermitian=True) @ moments
