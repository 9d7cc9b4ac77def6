"""The emulation task."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from lcx.core.data import Data, Split, SplitName
from lcx.core.errors import UserError
from lcx.core.mixer import Context
from lcx.core.options import Count, ForFit, ForPredict, Natural, OpenFraction, Probability
from lcx.core.scorer import Scorer
from lcx.core.transfer import upload
from lcx.models.emulator.base import Emulator
from lcx.tasks.pde import hierarchy
from lcx.tasks.pde.initial import InitialStates
from lcx.tasks.pde.items import Clips, EvaluationItems, RolloutBatch
from lcx.tasks.pde.physics import Physics
from lcx.tasks.pde.prediction import Rollouts, collect_rollouts, write_rollouts
from lcx.tasks.pde.rollouts import ComparedRollouts, LongRollouts, compare, run_long
from lcx.tasks.pde.scoring import RolloutScorer
from lcx.tasks.pde.spec import FieldSpec
from lcx.training.ema import AveragedTask


class Emulation(AveragedTask[Emulator, Split[Clips], EvaluationItems, InitialStates]):
    """Learn one step from true frames, and be judged on many from one's own, with the moving average of the weights."""

    monitor = "val/mse"
    fastest_format = "tf32"
    directions = RolloutScorer.directions
    costs = ("train_seconds", "peak_memory_bytes", "eval_seconds", "parameters", "bytes_sent")
    prediction_suffixes = (".npy", ".h5", ".hdf5")

    def __init__(
        self,
        *,
        model: Emulator,
        spec: FieldSpec,
        leads: list[Count],
        long_steps: Count,
        start_up: ForFit[OpenFraction],
        pushforward: ForFit[Natural],
        ema: ForFit[Probability],
        steps: ForPredict[Count],
    ) -> None:
        super().__init__(model, ema)
        self.spec = spec
        self.physics = Physics(spec)
        self.long_steps = long_steps
        self.start_up = start_up
        self.pushforward = pushforward
        self.steps = steps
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

    @property
    def uses_the_same_weights(self) -> bool:
        return True

    def loss(self, batch: Clips, ctx: Context) -> Tensor:
        drafts = len(self.model.ratios)
        unrolled = int(torch.randint(self.pushforward + 1, ()))
        clip = self.placed(batch.frames(self.model.history - 1, drafts + 1 + unrolled))
        mode = upload(hierarchy.draw_modes(len(clip), drafts, self.start_up), self.device)
        return hierarchy.loss(self.model, clip, mode, ctx)

    def forward(self, batch: list[RolloutBatch], ctx: Context) -> list[ComparedRollouts | LongRollouts]:
        # The long rollouts wait for the chosen weights.
        return [self._score(starts, ctx) for starts in batch if not (starts.is_long and self.is_fitting)]

    def scorer(self, name: SplitName, split: EvaluationItems) -> Scorer:
        return RolloutScorer(name, split, self.physics, self.leads)

    @torch.inference_mode()
    def predict(self, inputs: InitialStates, batch_size: int) -> np.ndarray:
        """The rollouts, [trajectories, steps, channels, *grid], in the data's units."""
        return collect_rollouts(self._rollouts(inputs, batch_size), len(inputs), self.steps, self.spec)

    def write_predictions(self, inputs: InitialStates, output: Path, batch_size: int) -> None:
        write_rollouts(self._rollouts(inputs, batch_size), len(inputs), self.steps, self.spec, output)

    def example_input(self, data: Data) -> np.ndarray:
        """One trajectory, in which each channel is everywhere at its mean."""
        spec = self.spec
        frames = (self.model.history - 1) * spec.frame_stride + 1
        means = np.array(spec.mean).round(3).reshape(-1, *[1] * len(spec.grid))
        return np.broadcast_to(means, (1, frames, len(spec.channels), *spec.grid))

    def example_output(self, example_input: np.ndarray) -> np.ndarray:
        return np.broadcast_to(np.float32(0), (1, self.steps, *example_input.shape[2:]))

    def _rollouts(self, inputs: InitialStates, batch_size: int) -> Rollouts:
        for first in range(0, len(inputs), batch_size):
            group = range(first, min(first + batch_size, len(inputs)))
            yield group, self._roll_out(inputs.past(group, self.model.history), Context())

    def _score(self, starts: RolloutBatch, ctx: Context) -> ComparedRollouts | LongRollouts:
        past = upload(starts.past(self.model.history), self.device)
        guesses = self._roll_out(past, ctx)
        if starts.is_long:
            return run_long(past[:, -1], guesses, self.long_steps, self.physics)
        return compare(past[:, -1], guesses, starts.future(self.spec.horizon), self.spec.horizon, self.physics)

    def _roll_out(self, past: Tensor, ctx: Context) -> Iterator[Tensor]:
        averaged = self.averaged_model
        return hierarchy.roll_out(averaged, self.placed(past), lambda: Context(measures=ctx.measures))
