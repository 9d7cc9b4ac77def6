"""The horizon task."""

import logging
from datetime import date
from typing import Annotated, get_args

import numpy as np
import pandas as pd
import torch
from pydantic import BeforeValidator
from torch import Tensor

from lcx.core.data import SplitName
from lcx.core.errors import UserError, some
from lcx.core.mixer import Context
from lcx.core.options import Count, ForFit
from lcx.core.scorer import Scorer
from lcx.core.seeds import derive_seed
from lcx.core.task import Task
from lcx.metrics.horizon import WITHOUT_A_HORIZON, Case, horizon
from lcx.models.logistic import Logistic
from lcx.tasks.horizon import bootstrap, trend
from lcx.tasks.horizon.attempts import HorizonSpec, Observations, Weighting, with_weights
from lcx.tasks.horizon.scoring import Estimates, StudyScorer, ValidationScorer

log = logging.getLogger(__name__)

Day = Annotated[date, BeforeValidator(lambda day: date.fromisoformat(str(day)))]

CASES = get_args(Case)
MEANINGS = {
    "all_fail": "never succeed, so they have no horizon",
    "all_pass": "never fail, so they have no horizon",
    "one_length": "tried tasks of one length only, so they have no horizon",
    "rising": "do no worse on longer tasks, so they have no horizon",
    "separable": "pass every task up to some length and fail the rest, so their slope is the penalty's doing",
    "extrapolated": "have a horizon outside the lengths that they tried",
}


class TimeHorizon(Task[Logistic, Observations]):
    """Kwa, West et al., "Measuring AI Ability to Complete Long Software Tasks", NeurIPS 2025.

    Unlike METR's code, it gives no horizon where the attempts show none, and by default keeps one that is
    extrapolated out of the trend. Its intervals leave out no bootstrap draw. Scores are 0 or 1.
    """

    monitor = "val/log_loss"
    directions = StudyScorer.directions
    costs = ("train_seconds", "eval_seconds")
    prediction_suffixes = (".csv",)

    cases: Tensor
    drawn: Tensor
    given: Tensor

    def __init__(
        self,
        *,
        model: Logistic,
        spec: HorizonSpec,
        seed: int,
        weighting: ForFit[Weighting],
        draws: ForFit[Count],
        since: Day | None,
        until: Day | None,
        extrapolate: bool,
    ) -> None:
        super().__init__(model)
        self.spec = spec
        self.seed = seed
        self.weighting = weighting
        self.extrapolate = extrapolate
        self.since = since or date.min
        self.until = until or date.max
        models = len(spec.models)
        if self.since > self.until:
            raise UserError(f"task.since={since} is after task.until={until}.")
        # A report ranks by the first, and a shorter doubling time is no better than a longer one.
        self.headline = ("log_loss", "fitted") if spec.has_attempts else ()
        if any(spec.dates):
            self.headline += ("doubling_days", "doubling_days_low", "doubling_days_high", "frontier")
            self.headline += ("doublings_per_year", "doublings_per_year_low", "doublings_per_year_high")
        self.baseline_name = "each model's overall success rate" if spec.has_attempts else "a trend through all models"
        if spec.has_attempts and any(spec.dates):
            self.baseline_name += ", and for the doubling time a trend through all models"
        self.register_buffer("cases", torch.zeros(models, dtype=torch.int64))
        self.register_buffer("drawn", torch.zeros(draws * spec.has_attempts, models, 2, dtype=torch.float64))
        self.register_buffer("given", torch.zeros(models, dtype=torch.float64))

    @torch.no_grad()
    def fit(self, train: Observations) -> int:
        if train.given is not None:
            self.given.copy_(torch.tensor(train.given.to_numpy()))
        if any(self.spec.dates) and (undated := train.dates.index[train.dates.isna()].tolist()):
            log.warning("These have no release date, and so no part in the trend: %s.", some(undated, 10))
        if train.cells is None:
            return len(self.spec.models)
        cells = with_weights(train.cells, self.weighting)
        random = np.random.default_rng(derive_seed(self.seed, "bootstrap"))
        lines, cases = bootstrap.fit_all(cells, self.model.penalty)
        self.model.lines.copy_(torch.from_numpy(lines))
        self.cases.copy_(torch.tensor([CASES.index(case) for case in cases]))
        self.drawn.copy_(torch.from_numpy(bootstrap.resample(cells, self.model.penalty, len(self.drawn), random)))
        for case, meaning in MEANINGS.items():
            if named := [name for name, own in zip(self.spec.models, cases, strict=True) if own == case]:
                log.warning("%s: these %s: %s.", case, meaning, some(named, 10))
        return int(cells.runs.sum())

    def forward(self, batch: Observations, ctx: Context) -> None:
        """The fit has done all the work."""

    def scorer(self, name: SplitName, split: Observations) -> Scorer:
        if name == "val":
            return ValidationScorer(split, self.weighting, self.model.penalty)
        return StudyScorer(split, self.weighting, self.model.penalty, self._estimates())

    def predict(self, inputs: Observations, batch_size: int) -> pd.DataFrame:
        return self._estimates().table

    def _estimates(self) -> Estimates:
        dates = [date.fromisoformat(day) if day else None for day in self.spec.dates]
        table = pd.DataFrame({"model": self.spec.models, "release_date": self.spec.dates})
        drawn = None
        if self.spec.has_attempts:
            table = self._with_fits(table)
            drawn = bootstrap.log_horizons(self.drawn.cpu().numpy(), 0.5)
            counts = (table.case != "extrapolated").to_numpy() | self.extrapolate
        else:
            table["horizon_50"] = self.given.cpu().numpy()
            counts = np.ones(len(table), bool)
        days = np.array([day.toordinal() if day else np.nan for day in dates])
        horizons = table.horizon_50.to_numpy()
        table["on_frontier"] = trend.frontier(days, horizons)
        counts = counts & np.isfinite(horizons) & (days >= self.since.toordinal()) & (days <= self.until.toordinal())
        table["in_trend"] = table.on_frontier & counts
        return Estimates(table, np.where(counts, days, np.nan), drawn)

    def _with_fits(self, table: pd.DataFrame) -> pd.DataFrame:
        table = table.assign(case=[CASES[at] for at in self.cases.tolist()])
        has_horizon = ~table.case.isin(WITHOUT_A_HORIZON)
        lines = self.model.lines.detach().cpu().numpy()
        for percent, is_shown in ((50, has_horizon), (80, has_horizon & (table.case != "separable"))):
            drawn = bootstrap.log_horizons(self.drawn.cpu().numpy(), percent / 100)
            with np.errstate(over="ignore"):
                low, high = np.exp2(bootstrap.interval(drawn))
            for end, values in {"": horizon(lines, percent / 100), "_low": low, "_high": high}.items():
                table[f"horizon_{percent}{end}"] = np.where(is_shown, values, np.nan)
        table["usable_draws"] = np.isfinite(drawn).mean(0)
        table[["a", "b"]] = lines
        return table.assign(true_horizon=self.given.cpu().numpy()) if self.given.any() else table
