"""Attempts by models whose horizons are known."""

from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np
import pandas as pd
from scipy.special import expit

from lcx.core.options import Count, Natural, NonNegative, Positive
from lcx.tasks.horizon.attempts import HorizonSource, Observations, TestShare

FIRST_RELEASE = date(2023, 1, 1)
FIRST_HORIZON = 2.0
SHORTEST = 2**-4
LONGEST = 2**11
"""The range of the tasks' lengths in minutes, which is the horizon's unit too."""
SLOPE = -0.8


@dataclass(frozen=True, kw_only=True)
class SimulatedAttempts(HorizonSource):
    """A family's tasks are of like length. It is easier or harder than that says for all models, by `family_spread`
    logits, which flattens the curve but does not move its half-way point."""

    models: Count
    days_apart: Count
    doubling_days: Positive
    families: Count
    tasks: Count
    runs: Count
    family_spread: NonNegative
    attempts_seed: Natural
    test_share: TestShare

    def read(self) -> Observations:
        random = np.random.default_rng(self.attempts_seed)
        names = [f"model {at + 1:02}" for at in range(self.models)]
        days = pd.Series(np.arange(self.models) * self.days_apart, names)
        truth = FIRST_HORIZON * 2 ** (days / self.doubling_days)
        centres = random.uniform(np.log2(SHORTEST), np.log2(LONGEST), (self.families, 1))
        lengths = centres + random.normal(size=(self.families, self.tasks))
        ease = random.normal(0, self.family_spread, self.families)
        model, family, task, _ = np.indices((self.models, self.families, self.tasks, self.runs)).reshape(4, -1)
        chance = expit(SLOPE * (lengths[family, task] - np.log2(truth.to_numpy())[model]) + ease[family])
        attempts = {
            "model": np.array(names)[model],
            "family": family,
            "task": family * self.tasks + task,
            "minutes": 2 ** lengths[family, task],
            "success": random.random(len(chance)) < chance,
        }
        return Observations.of_attempts(
            pd.DataFrame(attempts), days.map(lambda day: FIRST_RELEASE + timedelta(day)), truth
        )
