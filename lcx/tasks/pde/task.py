"""The emulation task."""

import itertools
import logging
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from lcx.core.data import Data, Split, SplitName
from lcx.core.errors import UserError
from lcx.core.mixer import Context
from lcx.core.options import Auto, Count, ForFit, ForPredict, Natural, NonNegative, OpenFraction, Probability
from lcx.core.scorer import Scorer
from lcx.core.transfer import upload
from lcx.models.emulator.base import ConditionedEmulator, Emulator, Persistence
from lcx.tasks.pde import hierarchy
from lcx.tasks.pde.initial import InitialStates, example_states
from lcx.tasks.pde.items import Clips, EvaluationItems, RolloutBatch
from lcx.tasks.pde.masks import free_mean, zeroed
from lcx.tasks.pde.physics import Physics
from lcx.tasks.pde.prediction import Rollouts, collect_rollouts, write_rollouts
from lcx.tasks.pde.rollouts import ComparedRollouts, LongRollouts, compare, run_long
from lcx.tasks.pde.scoring import RolloutScorer
from lcx.tasks.pde.spec import FieldSpec
from lcx.training.ema import AveragedTask

log = logging.getLogger(__name__)

USUAL_PUSHFORWARD = 3
NOISE_SPREAD = 1.5  # the deviation of the logarithm of a sample's share of noise
TIMED_STEPS = 5


class Emulation(AveragedTask[Emulator, Split[Clips], EvaluationItems, InitialStates]):
    """Learn one step from true frames, and be judged on many from one's own, with the moving average of the weights."""

    monitor = "val/mse"
    fastest_format = "tf32"
    directions = RolloutScorer.directions
    costs = ("train_seconds", "peak_memory_bytes", "eval_seconds", "parameters", "bytes_sent")
    baseline_name = "persistence, which repeats the last frame"
    prediction_suffixes = (".npy", ".h5", ".hdf5", ".nc")

    def __init__(
        self,
        *,
        model: Emulator,
        spec: FieldSpec,
        leads: list[Count],
        long_steps: Count,
        conserve: ForPredict[list[str]],
        start_up: ForFit[OpenFraction],
        pushforward: ForFit[Natural | Auto],
        noise: ForFit[NonNegative],
        ema: ForFit[Probability],
        steps: ForPredict[Count],
    ) -> None:
        super().__init__(model, ema)
        self.spec = spec
        self.physics = Physics(spec)
        self.long_steps = long_steps
        self.start_up = start_up
        clip = model.history + len(model.ratios) + 1
        room = max(0, spec.training_frames - clip)
        self.pushforward = min(USUAL_PUSHFORWARD, room) if pushforward == "auto" else pushforward
        self.noise = noise
        self.conserve = conserve
        self.steps = steps
        self.leads = sorted({lead for lead in leads if lead < spec.horizon} | {spec.horizon})
        self.headline = ("mse", *(f"mse_{lead}" for lead in self.leads), "vrmse", "correlation_time")
        spec.require_history(model.history)
        self._require_grid(spec.grid)
        if unknown := [name for name in conserve if name not in spec.channels]:
            raise UserError(f"task.conserve names {unknown[0]}, which is no channel. Choose among {spec.channels}.")
        ignored = [*spec.static, *spec.forcing, *spec.parameters]
        if ignored and not isinstance(model, ConditionedEmulator | Persistence):
            log.warning("This model is no ConditionedEmulator, so it is not given %s.", ", ".join(ignored))
        if start_up * len(model.ratios) >= 1:
            raise UserError(
                f"task.start_up={start_up} for each of {len(model.ratios)} drafts leaves nothing. Lower it."
            )
        if (needed := clip + self.pushforward) > spec.training_frames:
            raise UserError(
                f"A training clip needs {needed} frames, and the shortest trajectory has {spec.training_frames}. "
                "Lower model.history, model.levels, task.pushforward or data.frame_stride."
            )

    @property
    def uses_the_same_weights(self) -> bool:
        return True

    def loss(self, batch: Clips, ctx: Context) -> Tensor:
        drafts = len(self.model.ratios)
        unrolled = int(torch.randint(self.pushforward + 1, ()))
        history = self.model.history
        after = drafts + 1 + unrolled
        clip = self.placed(batch.frames(history - 1, after))
        given = batch.conditions(history - 1, after, self.device)
        first = next(given)
        if self.noise:
            clip = _with_noise(clip, history, self.noise, first.mask)
        mode = upload(hierarchy.draw_modes(len(clip), drafts, self.start_up), self.device)
        return hierarchy.loss(self.model, clip, mode, ctx, itertools.chain([first], given))

    def forward(self, batch: list[RolloutBatch], ctx: Context) -> list[ComparedRollouts | LongRollouts]:
        # The long rollouts wait for the chosen weights.
        return [self._score(starts, ctx) for starts in batch if not (starts.is_long and self.is_fitting)]

    def scorer(self, name: SplitName, split: EvaluationItems) -> Scorer:
        return RolloutScorer(name, split, self.physics, self.leads, self._step_seconds)

    def notes(self, metrics: Mapping[str, float]) -> list[str]:
        if "cost/speed_up" not in metrics or isinstance(self.model, Persistence):
            return []
        ratio = metrics["cost/speed_up"]
        verdict = f"{ratio:.1f} times as fast as" if ratio >= 1 else f"{1 / ratio:.1f} times as slow as"
        return [f"A step takes {1e3 * metrics['cost/step_seconds']:.2g} ms a trajectory, {verdict} the solver."]

    @torch.inference_mode()
    def predict(self, inputs: InitialStates, batch_size: int) -> np.ndarray:
        """The rollouts, [trajectories, steps, channels, *grid], in the data's units."""
        return collect_rollouts(self._rollouts(inputs, batch_size), inputs, self.steps)

    def write_predictions(self, inputs: InitialStates, output: Path, batch_size: int) -> None:
        write_rollouts(self._rollouts(inputs, batch_size), inputs, self.steps, output)

    def example_input(self, data: Data) -> np.ndarray | dict[str, np.ndarray]:
        return example_states(self.spec, self.model.history, self.steps)

    def example_output(self, example_input: object) -> np.ndarray:
        return np.broadcast_to(np.float32(0), (1, self.steps, len(self.spec.channels), *self.spec.grid))

    def _rollouts(self, inputs: InitialStates, batch_size: int) -> Rollouts:
        self._require_grid(inputs.spec.grid)
        for first in range(0, len(inputs), batch_size):
            group = range(first, min(first + batch_size, len(inputs)))
            given = inputs.conditions(group, self.steps, self.device)
            yield group, self._roll_out(inputs.past(group, self.model.history), given, Context())

    def _score(self, starts: RolloutBatch, ctx: Context) -> ComparedRollouts | LongRollouts:
        horizon = self.spec.horizon
        past = upload(starts.past(self.model.history), self.device)
        given = starts.conditions(self.device)
        first = next(given)
        guesses = self._roll_out(past, itertools.chain([first], given), ctx)
        if starts.is_long:
            return run_long(past[:, -1], guesses, self.long_steps, self.physics, first.mask)
        compared = compare(past[:, -1], guesses, starts.future(horizon), horizon, self.physics, first.mask)
        if not self.model.ratios:
            return compared
        truths = [self.placed(frame) for frame in starts.future(min(horizon, len(self.model.ratios) + 1))]
        errors = hierarchy.draft_errors(self.averaged_model, self.placed(past), truths, starts.conditions(self.device))
        return replace(compared, draft_errors=errors.cpu())

    def _roll_out(self, past: Tensor, given: hierarchy.Given, ctx: Context) -> Iterator[Tensor]:
        conserved = None
        if self.conserve:
            conserved = upload(torch.tensor([name in self.conserve for name in self.spec.channels]), self.device)
        return hierarchy.roll_out(
            self.averaged_model, self.placed(past), given, lambda: Context(measures=ctx.measures), conserved
        )

    @torch.no_grad()
    def _step_seconds(self, starts: RolloutBatch) -> float:
        """The median time of a step, for one trajectory of the bundle."""
        given = itertools.repeat(next(starts.conditions(self.device)))
        frames = self._roll_out(starts.past(self.model.history), given, Context())
        times = []
        for frame in itertools.islice(frames, TIMED_STEPS + 1):
            frame.sum().item()  # which waits for a GPU
            times.append(time.perf_counter())
        return float(np.median(np.diff(times))) / len(starts.places)

    def _require_grid(self, grid: list[int]) -> None:
        if grid != self.spec.trained_grid and not self.model.takes_finer_grids:
            raise UserError(
                f"This model learned a grid of {self.spec.trained_grid}, and cannot step one of {grid}. "
                "model=spectral and model=fno can."
            )


def _with_noise(clip: Tensor, history: int, share: float, mask: Tensor | None) -> Tensor:
    """The clip with white noise on its inputs (Sanchez-Gonzalez et al., 2020), as a share of its first step's change.

    Without it, nothing teaches a model to damp the waves that the data lacks, and they may grow in a rollout. Each
    sample draws its own share, with `share` as the median. The few large ones teach it to recover from a bad state.
    """
    past, future = clip.tensor_split([history], dim=1)
    change = free_mean((future[:, 0] - past[:, -1]).square(), mask).sqrt()
    shares = (share * torch.exp(NOISE_SPREAD * torch.randn_like(change[:, :1]))).clamp(max=1)
    deviation = (shares * change).view(*change.shape, *[1] * (clip.ndim - 3))
    noisy = [frame + zeroed(deviation * torch.randn_like(frame), mask) for frame in past.unbind(1)]
    return torch.cat([torch.stack(noisy, dim=1), future], dim=1)
