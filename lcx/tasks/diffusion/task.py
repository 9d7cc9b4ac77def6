"""The diffusion task."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from lcx.core.data import Data, Split, SplitName
from lcx.core.errors import RunError, UserError
from lcx.core.mixer import Context
from lcx.core.options import Count, ForFit, ForPredict, NonNegative, Probability
from lcx.core.scorer import Scorer
from lcx.core.seeds import derive_seed
from lcx.core.transfer import upload
from lcx.models.denoiser.base import Denoiser
from lcx.tasks.diffusion import objectives, prediction, process
from lcx.tasks.diffusion.features import to_bytes
from lcx.tasks.diffusion.items import Batch, EvaluationItems, Requests, Sampling
from lcx.tasks.diffusion.players import Players
from lcx.tasks.diffusion.scoring import ImageScorer
from lcx.tasks.diffusion.spec import ImageSpec
from lcx.training.ema import AveragedTask
from lcx.training.sampling import Loader

SAMPLING: dict[str, Sampling] = {"plain": "given", "balanced": "balanced", "cbdm": "given", "mutual": "even"}


class Diffusion(AveragedTask[Denoiser, Split[Batch], EvaluationItems, Requests]):
    """Learn the noise in images of each class, and draw new ones with the moving average of the weights.

    Guidance is that of Ho and Salimans, "Classifier-Free Diffusion Guidance", 2022. With separate networks, the images
    whose label is dropped train one more, which plays no part in the others' game.
    """

    counts: Tensor
    monitor = "val/frechet_mean"
    fastest_format = "bfloat16"
    directions = ImageScorer.directions
    costs = ("train_seconds", "peak_memory_bytes", "eval_seconds", "parameters", "bytes_sent")
    headline = (
        *("frechet_mean", "frechet_worst", "frechet_tail", "floor_frechet_tail", "precision_tail", "recall_tail"),
        *("nearest_tail", "floor_nearest_tail", "accuracy_mean"),
    )
    prediction_suffixes = (".npz", ".png")
    predicts_into_folders = True

    def __init__(
        self,
        *,
        model: Denoiser,
        spec: ImageSpec,
        seed: int,
        objective: ForFit[Literal["plain", "balanced", "cbdm", "mutual"]],
        networks: ForFit[Literal["shared", "separate"]],
        beta: ForFit[NonNegative],
        peers: ForFit[Count],
        tau: ForFit[NonNegative],
        label_dropout: ForFit[Probability],
        ema: ForFit[Probability],
        sampler: ForPredict[process.Sampler],
        sampling_steps: ForPredict[Annotated[int, Field(gt=0, le=process.STEPS)]],
        guidance: ForPredict[NonNegative],
        spread_penalty: bool,
        classes: ForPredict[prediction.ClassNames],
        count: ForPredict[Count],
        top_up: ForPredict[Count | None],
    ) -> None:
        if guidance and not label_dropout:
            raise UserError("Guidance needs a model that has trained without labels too. Set task.guidance=0.")
        self.unlabelled = len(spec.classes)
        super().__init__(
            Players(model, self.unlabelled + bool(label_dropout)) if networks == "separate" else model, ema
        )
        self.spec = spec
        self.seed = seed
        self.objective = objective
        self.beta = beta
        self.peers = peers
        self.tau = tau
        self.label_dropout = label_dropout
        self.sampler = sampler
        self.sampling_steps = sampling_steps
        self.guidance = guidance
        self.spread_penalty = spread_penalty
        self.register_buffer("counts", torch.tensor(spec.counts))  # so that on other data the tail is still its own
        self.wanted = prediction.counts_wanted(spec, classes, count, top_up)

    @property
    def uses_the_same_weights(self) -> bool:
        return not isinstance(self.model, Players)

    def loss(self, batch: Batch, ctx: Context) -> Tensor:
        """The labels stay on the host, since they decide the shapes of what follows."""
        images, labels = batch.draw(SAMPLING[self.objective])
        images = self.placed(images)
        time = torch.randint(process.STEPS, labels.shape, device=self.device)
        noise = torch.randn_like(images)
        is_labelled = torch.rand(len(labels)) >= self.label_dropout
        x = process.noised(images, time, noise)
        guessed = self._guess(x, time, labels.where(is_labelled, self.unlabelled), ctx)
        total = objectives.squared_error(guessed, noise).sum()
        if is_labelled.any():
            rows = upload(is_labelled.nonzero()[:, 0], self.device)
            guess = objectives.NoisePrediction(self._guess, x[rows], time[rows], guessed[rows], ctx.fresh())
            total = total + self._penalty(guess, labels[is_labelled])
        return total / len(images)

    def configure_gradient_clipping(
        self, optimizer: Any, gradient_clip_val: Any = None, *rest: Any, **more: Any
    ) -> None:
        """Clips each player by itself, or one's large gradient would shorten the others' steps."""
        if gradient_clip_val:
            for network in self.model.networks if isinstance(self.model, Players) else [self.model]:
                nn.utils.clip_grad_norm_(network.parameters(), gradient_clip_val)

    def forward(self, requests: Requests, ctx: Context) -> Tensor:
        """The images, in [-1, 1]. Each has its own stream of noise, so that it is the same in any batch."""
        keys = zip(requests.labels, requests.numbers, strict=True)
        streams = [torch.Generator().manual_seed(derive_seed(self.seed, requests.purpose, *key)) for key in keys]
        labels = torch.tensor(requests.labels, device=self.device)
        images = process.sample(
            lambda x, time: self._guided(x, torch.full_like(labels, time), labels, ctx),
            lambda: self.placed(torch.stack([torch.randn(self.spec.shape, generator=each) for each in streams])),
            self.sampler,
            self.sampling_steps,
        )
        if not images.isfinite().all():
            raise RunError("The model has diverged: it draws pixels that are not finite. Try a lower optimizer.lr.")
        return images

    def scorer(self, name: SplitName, split: EvaluationItems) -> Scorer:
        return ImageScorer(name, split, self.spec.classes, self.counts, spread_penalty=self.spread_penalty)

    def predict(self, inputs: Requests, batch_size: int) -> dict[str, np.ndarray]:
        """The `images`, [n, height, width] or with 3 channels last, and their `labels`."""
        requests = inputs or Requests.of(self.wanted, "predict")
        return prediction.as_arrays(self._draw(requests, batch_size), requests, self.spec)

    def write_predictions(self, inputs: Requests, output: Path, batch_size: int) -> None:
        requests = inputs or Requests.of(self.wanted, "predict")
        prediction.write_images(self._draw(requests, batch_size), requests, self.spec, self.seed, output)

    def example_input(self, data: Data) -> list[str]:
        return self.spec.classes[:1]

    def example_output(self, example_input: list[str]) -> dict[str, np.ndarray]:
        blank = torch.zeros(self.spec.shape, dtype=torch.uint8)
        return prediction.as_arrays(iter([blank]), Requests([0], [0], "predict"), self.spec)

    def _draw(self, requests: Requests, batch_size: int) -> Iterator[Tensor]:
        for batch in Loader.in_order(requests, batch_size):
            yield from to_bytes(self(batch, Context())).cpu()

    def _guess(self, x: Tensor, time: Tensor, labels: Tensor, ctx: Context) -> Tensor:
        return self.model(x, time, labels if isinstance(self.model, Players) else upload(labels, x.device), ctx)

    def _penalty(self, guess: objectives.NoisePrediction, labels: Tensor) -> Tensor | float:
        if self.objective == "cbdm" and self.tau:
            others = torch.tensor(self.spec.counts).double().multinomial(len(labels), replacement=True)
            return self.tau * objectives.cbdm_penalty(guess, others).sum()
        if self.objective == "mutual" and self.beta and len(self.spec.classes) > 1:
            peers = objectives.draw_peers(labels, len(self.spec.classes), self.peers)
            return self.beta * objectives.mutual_penalty(guess, peers).sum()
        return 0

    def _guided(self, x: Tensor, time: Tensor, labels: Tensor, ctx: Context) -> Tensor:
        if not self.guidance:
            return self.average(x, time, labels, ctx)
        both = torch.cat([labels, torch.full_like(labels, self.unlabelled)])
        labelled, unlabelled = self.average(torch.cat([x, x]), time.repeat(2), both, ctx).to(x.dtype).chunk(2)
        return labelled + self.guidance * (labelled - unlabelled)
