"""The scorer of an emulator's rollouts."""

import logging
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import ClassVar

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
from lcx.tasks.pde.long_run import LongRunStatistics, true_statistics
from lcx.tasks.pde.physics import Averages, Physics
from lcx.tasks.pde.rollouts import WORST_ERROR, ComparedRollouts, LongRollouts

log = logging.getLogger(__name__)

VRMSE_EPSILON = 1e-7  # The Well adds it to the variance, in the data's units
MOST_TRUE_DRIFT = 1e-4  # of a channel's typical change over a rollout, if its mean is to count as conserved
MODEL = 0
PERSISTENCE = 1


class RolloutScorer(Scorer[list[RolloutBatch], list[ComparedRollouts | LongRollouts]]):
    """`step_seconds` times the model's step for one trajectory of a bundle."""

    directions: ClassVar[Directions] = {
        "motion": 1,
        "long_motion": 1,
        "rollouts": None,
        "correlation_time": "higher",
        "stable*": "higher",
        "speed_up": "higher",
    }

    def __init__(
        self,
        name: SplitName,
        items: EvaluationItems,
        physics: Physics,
        leads: Sequence[int],
        step_seconds: Callable[[RolloutBatch], float],
    ) -> None:
        self.name = name
        self.items = items
        self.physics = physics
        self.leads = leads
        self.step_seconds = step_seconds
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
        own = self._accuracy(MODEL) | emulated.errors(true) | self._drifts() | self._draft_errors()
        blown_up = torch.cat([bundle.blown_up for bundle in self.compared])
        own |= {"blown_up": float(blown_up.double().mean()), "rollouts": len(blown_up)}
        own |= self._stability() if self.long_rollouts else {}
        parts: dict[str, dict[str, float]] = {self.name: own}
        if self.name == "test":
            parts |= {"baseline": self._accuracy(PERSISTENCE), "cost": self._speed()}
        return {f"{prefix}/{key}": value for prefix, part in parts.items() for key, value in part.items()}

    def item_scores(self) -> dict[str, ItemScores]:
        values = self._by_rollout(MODEL) | {"blown_up": torch.cat([bundle.blown_up for bundle in self.compared])}
        bundles = [bundle for bundle in self.items.bundles if not bundle.is_long]
        trajectories, starts = np.array([place for bundle in bundles for place in bundle.places]).T
        if len(np.unique(trajectories)) >= MIN_GROUPS:
            return {name: ItemScores(each.numpy(), groups=trajectories) for name, each in values.items()}
        # Too few trajectories to compare, so their stretches are compared instead.
        frames = self.physics.spec.horizon * bundles[0].stride
        places = starts + trajectories * (starts.max() + frames)
        span = float(np.median(places.searchsorted(places + frames) - np.arange(len(places))))
        caveat = "on these trajectories only"
        return {name: ItemScores(each.numpy(), span=span, caveat=caveat) for name, each in values.items()}

    def tables(self) -> dict[str, pd.DataFrame]:
        mse = self._errors().mean(1).numpy()
        vrmse = self._vrmse().mean((1, 3)).numpy()
        columns = {
            "lead": range(1, mse.shape[1] + 1),
            "mse": mse[MODEL],
            "baseline_mse": mse[PERSISTENCE],
            "vrmse": vrmse[MODEL],
            "baseline_vrmse": vrmse[PERSISTENCE],
        }
        return {"by_lead": pd.DataFrame(columns)}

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

    def _channel_errors(self) -> Tensor:
        """[2, rollouts, leads, channels]."""
        return torch.cat([bundle.errors for bundle in self.compared], dim=1)

    def _errors(self) -> Tensor:
        return self._channel_errors().mean(3).clamp(max=WORST_ERROR)

    def _vrmse(self) -> Tensor:
        """The root of each frame's and channel's squared error over the truth's variance (Ohana et al., 2024)."""
        units = torch.tensor(self.physics.spec.std, dtype=torch.float64).square()
        variances = torch.cat([bundle.variances for bundle in self.compared])
        return (self._channel_errors().clamp(max=WORST_ERROR) * units / (variances * units + VRMSE_EPSILON)).sqrt()

    def _by_rollout(self, row: int) -> dict[str, Tensor]:
        """The scores of accuracy of the model or of persistence, each [rollouts]."""
        vrmse = self._vrmse()[row]
        kinds = {
            "mse": (self._errors()[row], self._channel_errors()[row].clamp(max=WORST_ERROR)),
            "vrmse": (vrmse.mean(2), vrmse),
        }
        scores = {"correlation_time": torch.cat([bundle.steps_correlated[row] for bundle in self.compared])}
        for kind, (whole, by_channel) in kinds.items():
            scores[kind] = whole.mean(1)
            scores |= {f"{kind}_{lead}": whole[:, lead - 1] for lead in self.leads}
            scores |= {f"{kind}/{name}": each for name, each in self._named(by_channel.mean(1)).items()}
        return scores

    def _accuracy(self, row: int) -> dict[str, float]:
        return {name: float(values.double().mean()) for name, values in self._by_rollout(row).items()}

    def _named(self, values: Tensor) -> dict[str, Tensor]:
        """The last axis of `values`, by the channels' names."""
        return dict(zip(self.physics.spec.channels, values.unbind(-1), strict=True))

    def _drifts(self) -> dict[str, float]:
        """The drift of each channel whose mean over space the truth conserves."""
        change = self._channel_errors()[PERSISTENCE, :, -1].mean(0).sqrt()
        true_drift = torch.cat([bundle.true_drift for bundle in self.compared]).amax(0)
        is_conserved = self._named(true_drift <= MOST_TRUE_DRIFT * change)
        drifts = {"drift": [bundle.drift for bundle in self.compared]}
        if self.long_rollouts:
            drifts["long_drift"] = [bundle.drift for bundle in self.long_rollouts]
        return {
            f"{kind}/{name}": float(each.mean())
            for kind, parts in drifts.items()
            for name, each in self._named(torch.cat(parts)).items()
            if is_conserved[name]
        }

    def _draft_errors(self) -> dict[str, float]:
        if not (parts := [bundle.draft_errors for bundle in self.compared if bundle.draft_errors is not None]):
            return {}
        errors = torch.cat(parts, dim=2).double().nan_to_num(WORST_ERROR).clamp(max=WORST_ERROR).mean(2)
        return {
            f"{kind}/{level}": float(error)
            for level, pair in enumerate(errors, start=1)
            for kind, error in zip(("draft_mse", "pooled_mse"), pair, strict=True)
        }

    def _speed(self) -> dict[str, float]:
        bundle = self.items.bundles[0]
        seconds = self.step_seconds(bundle)
        if self.items.solver_seconds is None:
            return {"step_seconds": seconds}
        solver = self.items.solver_seconds(len(bundle.places))
        return {"step_seconds": seconds, "solver_step_seconds": solver, "speed_up": solver / seconds}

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
        return true_statistics(self.items, self.physics)
