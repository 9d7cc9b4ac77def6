"""Many forecasters, fitted and then combined by their validation scores."""

import base64
import io
import logging
import time
from typing import Any

import pandas as pd
import torch
from torch import Tensor, nn

from lcx.core.data import Progress
from lcx.core.mixer import Context
from lcx.core.options import Count, NameOrFolder
from lcx.core.protocols import FitsItself, LoadsFiles
from lcx.core.result_cache import ResultCache
from lcx.core.seeds import derive_seed
from lcx.kernels.compile_time import work_clock
from lcx.models.forecast.base import LEVELS, MEDIAN, Examples, History, QuantileForecaster, WindowShape
from lcx.models.forecast.calls import fit_forecaster
from lcx.models.forecast.candidates import Candidate, Family, candidates
from lcx.models.forecast.quantiles import DECILES, at_levels, pinball

log = logging.getLogger(__name__)

VALIDATION_VALUES = 100_000
MIN_WINDOWS = 16
COSTLY_FORECASTS = 2_000  # of one channel, which a model that fits each window anew may be asked for in one split
COSTLY_SECONDS = 0.05  # for one of those, and for the two or three of the test that go with it
ROUNDS = 12
RESAMPLES = 16
BLOCKS = 12


class Auto(QuantileForecaster):
    """A weighted mean of the calibrated quantiles of `candidates`, each with its own lookback.

    The weights come from greedy ensemble selection on the validation SQL (Caruana et al., ICML 2004). They are
    averaged over bootstrap samples of stretches of the validation windows, so that a short table's luck counts less.
    A candidate that would begin after the deadline is left out.

    Args:
        spec: The data's shape.
        families: The kinds of candidate to try beside the naive ones.
        steps: The most training steps of each network.
        chronos: The name of Chronos-2 on the Hugging Face Hub, or its folder.
    """

    uses_covariates = True
    refits = True

    def __init__(self, *, spec: WindowShape, families: list[Family], steps: Count, chronos: NameOrFolder) -> None:
        super().__init__()
        self.horizon = spec.horizon
        self.channels = len(spec.columns)
        members = list(candidates(spec, families, steps, chronos))
        self.members: Any = nn.ModuleList(members)
        self.context_length = max(member.lookback for member in members)
        self.weights: Tensor
        self.register_buffer("weights", torch.zeros(len(self.members)))
        self.scores: Tensor
        self.register_buffer("scores", torch.full((len(self.members) + 1, 2), torch.nan))  # SQL and MASE
        self.seconds = [torch.nan] * len(self.members)

    def quantiles(self, history: History, ctx: Context) -> Tensor:
        weighted = zip(self.weights.tolist(), self.members, strict=True)
        nothing = history.values.new_zeros(len(history.values), self.horizon, self.channels, len(LEVELS))
        return sum((weight * member(history) for weight, member in weighted if weight), nothing)

    def prepare(self) -> None:
        for member in self.members:
            member.model.prepare()

    def fit(
        self, train: Examples, val: Examples | None, deadline: float, cache: ResultCache, progress: Progress
    ) -> None:
        """With no `val`, the members that have a weight are fitted again, and keep their weights and calibration."""
        if val is None:
            self._refit(train, deadline)
            return
        ids = val.evenly(max(VALIDATION_VALUES // self.horizon, MIN_WINDOWS * self.channels))
        seed = int(torch.randint(2**62, ()))
        forecasts = {}
        for index, member in enumerate(self.members):
            progress(f"fitting {member.name}", index, len(self.members))
            affordable = min(COSTLY_FORECASTS, (deadline - time.monotonic()) / COSTLY_SECONDS)
            is_too_slow = member.fits_each_window and len(val) * self.channels > affordable
            if member.is_naive or not (is_too_slow or time.monotonic() > deadline):
                torch.manual_seed(derive_seed(seed, member.name))
                began = work_clock() + cache.seconds_saved
                _fit_once(member, train, val, _first_deadline(self.members[index:], deadline), cache)
                forecasts[index] = member.calibrate(val, ids)
                self.seconds[index] = work_clock() + cache.seconds_saved - began
        self._combine(forecasts, val, ids)

    def leaderboard(self) -> pd.DataFrame:
        """The ensemble, and then each candidate from the best on. One that was left out has no scores."""
        longest_in_use = max((member.lookback for member in self._in_use), default=0)
        board = pd.DataFrame(
            {
                "candidate": [*(member.name for member in self.members), "ensemble"],
                "lookback": [*(member.lookback for member in self.members), longest_in_use],
                "val_sql": self.scores[:, 0].tolist(),
                "val_mase": self.scores[:, 1].tolist(),
                "weight": [*self.weights.tolist(), 1],
                "seconds": [*self.seconds, pd.Series(self.seconds).sum()],
            }
        )
        return pd.concat([board[-1:], board[:-1].sort_values("val_sql", kind="stable")], ignore_index=True)

    @property
    def source_hashes(self) -> dict[str, str]:
        hashes = [member.model.source_hashes for member in self.members if isinstance(member.model, LoadsFiles)]
        return {"chronos": hashes[0]["name"]} if any(hashes) else {}

    def get_extra_state(self) -> Tensor:
        return torch.tensor(self.seconds)

    def set_extra_state(self, state: Tensor) -> None:
        self.seconds = state.tolist()

    @property
    def _in_use(self) -> list[Candidate]:
        return [member for member, weight in zip(self.members, self.weights, strict=True) if weight]

    def _refit(self, train: Examples, deadline: float) -> None:
        used = self._in_use
        for index, member in enumerate(used):
            if not isinstance(member.model, FitsItself):
                continue
            if time.monotonic() > deadline:
                log.warning("trainer.max_time left no time to fit %s again, so it keeps its earlier fit.", member.name)
                continue
            examples = train.with_lookback(member.lookback)
            fit_forecaster(member.model, examples, None, deadline=_first_deadline(used[index:], deadline))

    def _combine(self, forecasts: dict[int, Tensor], val: Examples, ids: Tensor) -> None:
        """`forecasts` has, by member, the quantiles of the validation windows `ids`."""
        truth = torch.cat([future for _, future in val.with_lookback(1).batches(ids)])
        divisor = val.naive_error(ids)[:, None].expand_as(truth)
        divisor = divisor.nan_to_num(1) if divisor.isnan().all() else divisor
        is_real = ~(truth / divisor).isnan()
        # On MASE's scale, with a row for each value.
        truth = (truth / divisor)[is_real]
        scaled = torch.stack([each[is_real] for each in forecasts.values()]) / divisor[is_real][:, None]
        usable = scaled.isfinite().all(-1).all(-1)
        places = torch.tensor(list(forecasts))[usable]
        scaled = scaled[usable]

        weights = select(at_levels(scaled, DECILES), truth)
        self.weights.zero_()[places] = weights.to(self.weights)
        scaled = torch.cat([scaled, torch.einsum("m,mnl->nl", weights, scaled)[None]])
        sql = pinball(at_levels(scaled, DECILES), truth, DECILES)
        mase = (scaled[..., MEDIAN] - truth).abs()
        self.scores[[*places.tolist(), -1]] = torch.stack([sql.mean(1), mase.mean(1)], 1).to(self.scores)


def select(deciles: Tensor, truth: Tensor) -> Tensor:
    """Weights for the members of `deciles` [members, values, 9], whose values are in the order of their windows."""
    generator = torch.Generator().manual_seed(0)
    blocks = torch.arange(len(truth)).tensor_split(min(BLOCKS, max(1, len(truth))))
    counts = torch.zeros(len(deciles))
    for _ in range(RESAMPLES):
        rows = torch.cat([blocks[index] for index in torch.randint(len(blocks), [len(blocks)], generator=generator)])
        rows = rows[torch.randperm(len(rows), generator=generator)[:10_000]]
        members = deciles[:, rows]
        values = truth[rows]
        total = torch.zeros_like(members[0])
        for size in range(1, ROUNDS + 1):
            chosen = pinball((total + members) / size, values, DECILES).mean(1).argmin()
            total += members[chosen]
            counts[chosen] += 1
    counts *= counts >= 0.03 * counts.sum()  # a member that adds next to nothing is not worth its time
    return counts / counts.sum()


def _first_deadline(members: list[Candidate], deadline: float) -> float:
    """The end of the first member's share of the time until `deadline`."""
    now = time.monotonic()
    return now + (deadline - now) * members[0].cost / sum(member.cost for member in members)


def _fit_once(member: Candidate, train: Examples, val: Examples, deadline: float, cache: ResultCache) -> None:
    """Fit a member, unless a resumed run finds its weights in the cache."""
    model = member.model
    if not isinstance(model, FitsItself):
        return

    def fitted_state() -> str:
        fit_forecaster(
            model, train.with_lookback(member.lookback), val.with_lookback(member.lookback), deadline=deadline
        )
        torch.save(model.state_dict(), buffer := io.BytesIO())
        return base64.b64encode(buffer.getvalue()).decode()

    state = base64.b64decode(cache.get_or_compute(["candidate", member.name], fitted_state))
    model.load_state_dict(torch.load(io.BytesIO(state), weights_only=True))
