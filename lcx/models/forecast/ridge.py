"""One linear map from lookback to horizon, solved in closed form."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lcx.core.mixer import Context
from lcx.core.options import Count, NonNegative
from lcx.models.forecast.base import Forecaster, History, WindowShape


class Ridge(Forecaster):
    """Minimises the summed squared error plus `penalty` times the squared weights. The bias is free.

    Channels share the map. With `center`, each window's mean is taken from its input and its target. The fit
    reads at most `max_windows` windows of one channel, so that its time does not grow with a huge table.
    """

    def __init__(self, *, spec: WindowShape, penalty: NonNegative, center: bool, max_windows: Count) -> None:
        super().__init__()
        self.penalty, self.center, self.max_windows = penalty, center, max_windows
        self.linear = nn.Linear(spec.lookback, spec.horizon)

    def forward(self, history: History, ctx: Context) -> Tensor:
        level = self._level(history.values)
        return self.linear((history.values - level).mT).mT + level

    def fit(self, batches: Iterable[tuple[Tensor, Tensor]]) -> None:
        self.solve(batches)

    @torch.no_grad()
    def solve(self, batches: Iterable[tuple[Tensor, Tensor]]) -> None:
        """Solve the normal equations of (past, future) batches. A NaN in the future is left out of the error."""
        horizon, lookback = self.linear.weight.shape
        gram = torch.diag(F.pad(torch.full((lookback,), self.penalty, dtype=torch.float64), (0, 1)))
        moments = gram.new_zeros(lookback + 1, horizon)
        incomplete_inputs, incomplete_holes = [], []
        for past, future in batches:
            level = self._level(past.double())
            inputs = F.pad((past - level).mT.flatten(0, 1), (0, 1), value=1)
            targets = (future - level).mT.flatten(0, 1)
            gram.addmm_(inputs.T, inputs)
            moments.addmm_(inputs.T, targets.nan_to_num())
            if (incomplete := targets.isnan().any(1)).any():
                incomplete_inputs.append(inputs[incomplete])
                incomplete_holes.append(targets[incomplete].isnan())

        if incomplete_inputs:
            # Each step of the horizon has its own holes, and so its own normal equations.
            inputs, holes = torch.cat(incomplete_inputs), torch.cat(incomplete_holes)
            unscored = (inputs[holes[:, step]] for step in range(horizon))
            solution = torch.hstack([_solve(gram - x.T @ x, moments[:, [step]]) for step, x in enumerate(unscored)])
        else:
            solution = _solve(gram, moments)
        self.linear.weight.copy_(solution[:-1].T)
        self.linear.bias.copy_(solution[-1])

    def _level(self, past: Tensor) -> Tensor:
        return past.mean(1, keepdim=True) * self.center


def _solve(gram: Tensor, moments: Tensor) -> Tensor:
    # With no penalty, centred or constant windows make the equations singular.
    return torch.linalg.pinv(gram, hermitian=True) @ moments
