"""The diffusion task."""

import math
from collections.abc import Iterator, Mapping, Sequence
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
from lcx.models.pretrained.hub import Source
from lcx.tasks.diffusion import classifier, objectives, prediction, process
from lcx.tasks.diffusion.base import ImageSource
from lcx.tasks.diffusion.features import to_bytes
from lcx.tasks.diffusion.items import Batch, Draw, EvaluationItems, Requests
from lcx.tasks.diffusion.players import Players
from lcx.tasks.diffusion.scoring import ImageScorer
from lcx.tasks.diffusion.spec import ImageSpec
from lcx.training.ema import AveragedTask
from lcx.training.sampling import Loader

MOST_VALUES_FOR_NOISE = 192
"""The noise of a larger image does not fit through the default model, whereas the image itself does."""
OVERSHOOT = 1.1
"""The bound of a guessed image. At 1, black and white would need outputs without end."""


class Diffusion(AveragedTask[Denoiser, Split[Batch], EvaluationItems, Requests]):
    """Learn to denoise images of each class, and draw new ones with the moving average of the weights.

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
        *("nearest_tail", "floor_nearest_tail", "accuracy_mean", "balanced_accuracy", "worst_class_accuracy"),
    )
    baseline_name = "copies of the training images, which for the classifier means oversampling"
    prediction_suffixes = (".npz", ".png")
    predicts_into_folders = True

    def __init__(
        self,
        *,
        model: Denoiser,
        spec: ImageSpec,
        seed: int,
        objective: ForFit[Literal["plain", "balanced", "cbdm", "mutual"]],
        sampling: ForFit[Literal["natural", "balanced"]],
        target: ForFit[Literal["image", "noise", "auto"]],
        networks: ForFit[Literal["shared", "separate"]],
        beta: ForFit[NonNegative],
        beta_images: ForFit[Count | None],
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
        self.sampling: Draw = "by_chance" if objective == "balanced" else sampling
        is_small = math.prod(spec.shape) <= MOST_VALUES_FOR_NOISE
        self.target = ("noise" if is_small else "image") if target == "auto" else target
        self.beta = beta
        self.beta_images = beta_images
        self.peers = peers
        self.tau = tau
        self.label_dropout = label_dropout
        self.sampler = sampler
        self.sampling_steps = sampling_steps
        self.guidance = guidance
        self.spread_penalty = spread_penalty
        self.register_buffer("counts", torch.tensor(spec.counts))  # so that on other data the tail is still its own
        self.feature_model: str | None = None
        self.wanted = prediction.counts_wanted(spec, classes, count, top_up)

    @property
    def uses_the_same_weights(self) -> bool:
        return not isinstance(self.model, Players)

    def loss(self, batch: Batch, ctx: Context) -> Tensor:
        """The labels stay on the host, since they decide the shapes of what follows."""
        images, labels = batch.draw(self.sampling)
        images = self.placed(images)
        time = torch.randint(process.STEPS, labels.shape, device=self.device)
        noise = torch.randn_like(images)
        is_labelled = torch.rand(len(labels)) >= self.label_dropout
        x = process.noised(images, time, noise)
        guessed = self._guess(x, time, labels.where(is_labelled, self.unlabelled), ctx)
        if self.target == "image":
            weights = process.image_weights(time, images)
            total = (weights * objectives.squared_error(guessed, images)).sum()
        else:
            weights = images.new_ones(len(images))
            total = objectives.squared_error(guessed, noise).sum()
        if is_labelled.any():
            rows = upload(is_labelled.nonzero()[:, 0], self.device)
            guess = objectives.Guess(self._guess, x[rows], time[rows], guessed[rows], ctx.fresh())
            total = total + (weights[rows] * self._penalties(guess, labels[is_labelled])).sum()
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
            lambda x, time: self._image_in(x, time, labels, ctx),
            lambda: self.placed(torch.stack([torch.randn(self.spec.shape, generator=each) for each in streams])),
            self.sampler,
            self.sampling_steps,
        )
        if not images.isfinite().all():
            raise RunError("The model has diverged: it generates pixels that are not finite. Try a lower optimizer.lr.")
        return images

    def prepare(self, data: Data, names: Sequence[SplitName]) -> None:
        """The data takes `task.features`, but it is the task that records and names that model."""
        self.feature_model = data.features if isinstance(data, ImageSource) else None

    @property
    def source_hashes(self) -> dict[str, str]:
        return Source("task.features", self.feature_model).hashes("features") if self.feature_model else {}

    def scorer(self, name: SplitName, split: EvaluationItems) -> Scorer:
        return ImageScorer(name, split, self.spec.classes, self.counts, spread_penalty=self.spread_penalty)

    def notes(self, metrics: Mapping[str, float]) -> list[str]:
        if "test/balanced_accuracy" in metrics:
            return classifier.in_words(metrics, self.feature_model, self.spec.shape[1:])
        if "test/frechet_mean" in metrics:
            return ["No classifier was tried: topping up needs two scored classes, and training sets of unequal sizes."]
        return []

    def predict(self, inputs: Requests, batch_size: int) -> dict[str, np.ndarray]:
        """The `images`, [n, height, width] or with 3 channels last, and their `labels`."""
        requests = inputs or Requests.of(self.wanted, "predict")
        return prediction.as_arrays(self._draw(requests, batch_size), requests, self.spec)

    def write_predictions(self, inputs: Requests, output: Path, batch_size: int) -> str:
        requests = inputs or Requests.of(self.wanted, "predict")
        prediction.write_images(self._draw(requests, batch_size), requests, self.spec, self.seed, output)
        return f"{len(requests):,} generated image{'s' * (len(requests) > 1)}"

    def example_input(self, data: Data) -> list[str]:
        return self.spec.classes[:1]

    def example_output(self, example_input: list[str]) -> dict[str, np.ndarray]:
        blank = torch.zeros(self.spec.shape, dtype=torch.uint8)
        return prediction.as_arrays(iter([blank]), Requests([0], [0], "predict"), self.spec)

    def _draw(self, requests: Requests, batch_size: int) -> Iterator[Tensor]:
        for batch in Loader.in_order(requests, batch_size):
            yield from to_bytes(self(batch, Context())).cpu()

    def _guess(self, x: Tensor, time: Tensor, labels: Tensor, ctx: Context) -> Tensor:
        labels = labels if isinstance(self.model, Players) else upload(labels, x.device)
        return self._bounded(self.model(x, time, labels, ctx))

    def _bounded(self, output: Tensor) -> Tensor:
        return OVERSHOOT * output.tanh() if self.target == "image" else output

    def _penalties(self, guess: objectives.Guess, labels: Tensor) -> Tensor | float:
        """What the objective adds to the squared error of each image."""
        if self.objective == "cbdm" and self.tau:
            others = torch.tensor(self.spec.counts).double().multinomial(len(labels), replacement=True)
            return self.tau * objectives.cbdm_penalty(guess, others)
        if self.objective == "mutual" and self.beta and len(self.spec.classes) > 1:
            peers = objectives.draw_peers(labels, len(self.spec.classes), self.peers)
            penalties = self.beta * objectives.mutual_penalty(guess, peers)
            if self.beta_images is None:
                return penalties
            return penalties * self.placed(self.beta_images / torch.tensor(self.spec.counts)[labels])
        return 0

    def _image_in(self, x: Tensor, time: int, labels: Tensor, ctx: Context) -> Tensor:
        guessed = self._guided(x, torch.full_like(labels, time), labels, ctx)
        return guessed if self.target == "image" else process.denoised(x, time, guessed)

    def _guided(self, x: Tensor, time: Tensor, labels: Tensor, ctx: Context) -> Tensor:
        if not self.guidance:
            return self._bounded(self.average(x, time, labels, ctx).to(x.dtype))
        both = torch.cat([labels, torch.full_like(labels, self.unlabelled)])
        output = self.average(torch.cat([x, x]), time.repeat(2), both, ctx).to(x.dtype)
        labelled, unlabelled = self._bounded(output).chunk(2)
        return labelled + self.guidance * (labelled - unlabelled)
