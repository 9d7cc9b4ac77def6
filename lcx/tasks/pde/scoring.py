"""The scorer of an emulator's rollouts."""

import itertools
import logging
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd
import torch
from matplotlib.animation import Animation
from matplotlib.figure import Figure
from torch import Tensor

from lcx.core.data import SplitName
from lcx.core.item_scores import MIN_GROUPS, ItemScores
from lcx.core.metrics import Directions
from lcx.core.scorer import Scorer
from lcx.tasks.pde import figures
from lcx.tasks.pde.items import EvaluationItems, RolloutBatch
from lcx.tasks.pde.physics import Averages, Physics
from lcx.tasks.pde.rollouts import ComparedRollouts, LongRollouts

log = logging.getLogger(__name__)

MOST_DRIFT = 2  # the factor by which stationary data may differ between its trajectories' first and last thirds
BAND = 5  # standard deviations of the true energy, within which a rollout is stable


class LongRunStatistics(NamedTuple):
    averages: Averages
    band: tuple[float, float]
    is_stationary: bool


class RolloutScorer(Scorer[list[RolloutBatch], list[ComparedRollouts | LongRollouts]]):
    directions: ClassVar[Directions] = {
        "motion": 1,
        "long_motion": 1,
        "rollouts": None,
        "correlation_time": "higher",
        "stable*": "higher",
    }

    def __init__(self, name: SplitName, items: EvaluationItems, physics: Physics, leads: Sequence[int]) -> None:
        self.name = name
        self.items = items
        self.physics = physics
        self.leads = leads
        self.compared: list[ComparedRollouts] = []
        self.long_rollouts: list[LongRollouts] = []

    def add(self, batch: list[RolloutBatch], output: list[ComparedRollouts | LongRollouts]) -> None:
        for bundle in output:
            if isinstance(bundle, LongRollouts):
                self.long_rollouts.append(bundle)
                continue
            if self.compared:
                bundle.shown.clear()  # only the first is drawn
            self.compared.append(bundle)

    def finish(self) -> dict[str, float]:
        true, emulated = self._compared_averages()
        own = self._by_lead(0) | emulated.errors(true)
        blown_up = torch.cat([bundle.blown_up for bundle in self.compared])
        own |= {"blown_up": float(blown_up.double().mean()), "rollouts": len(blown_up)}
        own |= self._stability() if self.long_rollouts else {}
        baseline = self._by_lead(1) if self.name == "test" else {}
        return {
            f"{split}/{key}": value
            for split, part in ((self.name, own), ("baseline", baseline))
            for key, value in part.items()
        }

    def item_scores(self) -> dict[str, ItemScores]:
        errors = self._errors()[0]
        values = {
            "mse": errors.mean(1),
            **{f"mse_{lead}": errors[:, lead - 1] for lead in self.leads},
            "correlation_time": torch.cat([bundle.steps_correlated[0] for bundle in self.compared]),
            "blown_up": torch.cat([bundle.blown_up for bundle in self.compared]),
        }
        bundles = [bundle for bundle in self.items.bundles if not bundle.is_long]
        trajectories, starts = np.array([place for bundle in bundles for place in bundle.places]).T
        if len(np.unique(trajectories)) >= MIN_GROUPS:
            return {name: ItemScores(each.numpy(), groups=trajectories) for name, each in values.items()}
        # Too few trajectories to compare, so their stretches are compared instead.
        frames = errors.shape[1] * bundles[0].stride
        places = starts + trajectories * (starts.max() + frames)
        span = float(np.median(places.searchsorted(places + frames) - np.arange(len(places))))
        caveat = "on these trajectories only"
        return {name: ItemScores(each.numpy(), span=span, caveat=caveat) for name, each in values.items()}

    def tables(self) -> dict[str, pd.DataFrame]:
        model, persistence = self._errors().mean(1).numpy()
        return {"by_lead": pd.DataFrame({"lead": range(1, len(model) + 1), "mse": model, "baseline_mse": persistence})}

    def figures(self) -> dict[str, Figure]:
        averages = dict(zip(("truth", "emulator"), self._compared_averages(), strict=True))
        drawn = {
            "snapshots": figures.snapshots(self._snapshots(), self.physics.spec),
            "error_by_lead": figures.error_by_lead(self._errors().numpy()),
        }
        if self.long_rollouts:
            checked_at = self.long_rollouts[0].checked_at
            averages |= {
                "training data": self._true_statistics.averages,
                f"over {checked_at[-1]:,} steps": self._long_averages(),
            }
            drawn["stability"] = figures.stability(checked_at, self._energy().numpy(), self._true_statistics.band)
        return drawn | {"spectra": figures.spectra(averages, self.physics)}

    def animations(self) -> dict[str, Animation]:
        return {"rollout": figures.animation(self._snapshots(), self.physics.spec)}

    def _errors(self) -> Tensor:
        return torch.cat([bundle.errors for bundle in self.compared], dim=1)

    def _by_lead(self, row: int) -> dict[str, float]:
        errors = self._errors()[row].mean(0)
        held = torch.cat([bundle.steps_correlated[row] for bundle in self.compared]).double().mean()
        at_leads = {f"mse_{lead}": float(errors[lead - 1]) for lead in self.leads}
        return {"mse": float(errors.mean()), **at_leads, "correlation_time": float(held)}

    def _stability(self) -> dict[str, float]:
        energy = self._energy()[:, 1:]
        low, high = self._true_statistics.band
        checks_passed = ((low <= energy) & (energy <= high)).cumprod(1).sum(1)  # the first exit is final
        steps = torch.tensor(self.long_rollouts[0].checked_at)[checks_passed].double()
        scores = {
            "stable": float((checks_passed == energy.shape[1]).double().mean()),
            "stable_steps": float(steps.mean()),
        }
        if not self._true_statistics.is_stationary and self.physics.spec.revision > 1:
            log.warning("The training data grows or decays with time, so the long rollouts are not compared with it.")
            return scores
        errors = self._long_averages().errors(self._true_statistics.averages)
        return scores | {f"long_{key}": value for key, value in errors.items()}

    def _energy(self) -> Tensor:
        return torch.cat([bundle.energy for bundle in self.long_rollouts])

    def _compared_averages(self) -> tuple[Averages, Averages]:
        """The truth's averages, and the model's."""
        true = self._merged(bundle.true_averages for bundle in self.compared)
        return true, self._merged(bundle.averages for bundle in self.compared)

    def _long_averages(self) -> Averages:
        return self._merged(bundle.averages for bundle in self.long_rollouts)

    def _merged(self, parts: Iterable[Averages]) -> Averages:
        whole = Averages(self.physics)
        for part in parts:
            whole.merge(part)
        return whole

    def _snapshots(self) -> dict[int, Tensor]:
        spec = self.physics.spec
        return {lead: frames * spec.std[0] + spec.mean[0] for lead, frames in self.compared[0].shown.items()}

    @cached_property
    def _true_statistics(self) -> LongRunStatistics:
        averages = Averages(self.physics)
        pairs = self.items.training_pairs()
        times: list[float] = []
        energies = []
        motions = []
        while some := list(itertools.islice(pairs, 16)):
            times += [time for time, _ in some]
            before, after = torch.stack([pair for _, pair in some]).unbind(1)
            energies.append(averages.add(after, before))
            motions.append((after - before).square().flatten(1).mean(1))
        spread, mean = torch.std_mean(torch.cat(energies), correction=0)
        drifts = any(_drifts(torch.tensor(times), torch.cat(values)) for values in (energies, motions))
        return LongRunStatistics(averages, (float(mean - BAND * spread), float(mean + BAND * spread)), not drifts)


def _drifts(times: Tensor, values: Tensor) -> bool:
    """Whether a positive quantity is far larger, or far smaller, late in the trajectories than early."""
    early = values[times < 1 / 3].median()
    late = values[times >= 2 / 3].median()
    return bool(early > MOST_DRIFT * late or late > MOST_DRIFT * early)
