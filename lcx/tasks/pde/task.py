"""The emulation task."""

from collections.abc import Iterator
from pathlib import Path
from typing import cast

import torch
from torch import Tensor

from lcx.core.data import Split, SplitName
from lcx.core.errors import UserError
from lcx.core.mixer import Context
from lcx.core.options import Count, Natural, OpenFraction, Probability
from lcx.core.task import Scorer, Selection
from lcx.models.emulator.base import Emulator
from lcx.tasks.pde import hierarchy
from lcx.tasks.pde.initial import InitialStates
from lcx.tasks.pde.items import Clips, EvaluationItems, Starts
from lcx.tasks.pde.physics import Physics
from lcx.tasks.pde.prediction import write_rollouts
from lcx.tasks.pde.rollouts import Endured, Tracked, endure, track
from lcx.tasks.pde.scoring import RolloutScorer
from lcx.tasks.pde.spec import FieldSpec
from lcx.training.ema import AveragedTask


class Emulation(AveragedTask):
    """Learn one step from true frames, and be judged on many from one's own, with the moving average of the weights."""

    model: Emulator
    selection = Selection("val/mse", "minimize")
    prediction_suffixes = (".npy", ".h5", ".hdf5")

    def __init__(
        self,
        *,
        model: Emulator,
        spec: FieldSpec,
        leads: list[Count],
        long_steps: Count,
        start_up: OpenFraction,
        pushforward: Natural,
        ema: Probability,
        steps: Count,
    ) -> None:
        super().__init__(model, ema)
        self.spec, self.physics = spec, Physics(spec)
        self.long_steps, self.start_up, self.pushforward, self.steps = long_steps, start_up, pushforward, steps
        self.leads = sorted({lead for lead in leads if lead < spec.horizon} | {spec.horizon})
        self.headline = ("mse", *(f"mse_{lead}" for lead in self.leads), "correlation_time")
        if start_up * len(model.ratios) >= 1:
            raise UserError(
                f"task.start_up={start_up} for each of {len(model.ratios)} drafts leaves nothing. Lower it."
            )
        if (needed := model.history + len(model.ratios) + 1 + pushforward) > spec.training_frames:
            raise UserError(
                f"A training clip needs {needed} frames, and the shortest trajectory has {spec.training_frames}. "
                "Lower model.levels, task.pushforward or data.frame_stride."
            )

    def loss(self, batch: Clips) -> Tensor:
        drafts, ctx = len(self.model.ratios), Context()
        unrolled = int(torch.randint(self.pushforward + 1, ()))
        clip = self.placed(batch.frames(self.model.history - 1, drafts + 1 + unrolled))
        mode = hierarchy.draw_modes(len(clip), drafts, self.start_up).to(self.device)
        return hierarchy.loss(self.model, clip, mode, ctx) + sum(ctx.losses.values())

    def forward(self, batch: list[Starts]) -> list[Tracked | Endured]:
        # The long rollouts wait for the chosen weights.
        return [self._score(starts) for starts in batch if not (starts.is_long and self.is_fitting)]

    def scorer(self, name: SplitName, split: Split) -> Scorer:
        return RolloutScorer(name, cast(EvaluationItems, split), self.physics, self.leads)

    @torch.inference_mode()
    def write_predictions(self, inputs: Split, output: Path, batch_size: int) -> None:
        states = cast(InitialStates, inputs)
        groups = (range(first, min(first + batch_size, len(states))) for first in range(0, len(states), batch_size))
        bundles = ((group, self._roll_out(states.past(group, self.model.history))) for group in groups)
        write_rollouts(bundles, len(states), self.steps, self.spec, output)

    def _score(self, starts: Starts) -> Tracked | Endured:
        guesses = self._roll_out(past := starts.past(self.model.history))
        if starts.is_long:
            return endure(past[:, -1], guesses, self.long_steps, self.physics)
        return track(past[:, -1], guesses, starts.future(self.spec.horizon), self.spec.horizon, self.physics)

    def _roll_out(self, past: Tensor) -> Iterator[Tensor]:
        averaged = cast(Emulator, self.average.module)
        return hierarchy.roll_out(averaged, self.placed(past), lambda: Context(measures=self.measures))
