"""What the sources of this task share."""

import logging
from abc import abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field

from lcx.core.data import Data, Progress, Split, SplitName
from lcx.core.errors import UserError, some
from lcx.core.options import Count, Natural, Share
from lcx.core.seeds import digest
from lcx.data.images.collection import Images
from lcx.tasks.diffusion import inception
from lcx.tasks.diffusion.features import PrincipalComponents
from lcx.tasks.diffusion.items import EvaluationItems, Requests, TrainingItems
from lcx.tasks.diffusion.spec import ImageSpec
from lcx.tasks.diffusion.splits import FEWEST_HELD, FEWEST_SCORED, FEWEST_TRUSTED, hold_out, long_tail, marks

log = logging.getLogger(__name__)

AtLeastTwo = Annotated[int, Field(ge=FEWEST_HELD)]


@dataclass(frozen=True, kw_only=True)
class ImageSource(Data):
    """A subclass says what the images are."""

    spec_type: ClassVar[type] = ImageSpec

    progress: Progress
    epoch_images: Natural
    samples: AtLeastTwo
    val_samples: AtLeastTwo
    fid: bool

    held_out: AtLeastTwo | Annotated[float, Field(gt=0, le=0.25)]
    imbalance: Share | None
    head: Count | None
    split_seed: Natural
    flip: bool

    @property
    @abstractmethod
    def images(self) -> Images: ...

    @property
    def reserved(self) -> np.ndarray | None:
        """True for the images that their publisher keeps for testing."""
        return None

    @property
    def origin(self) -> str | None:
        return None

    def head_to_tail(self, sizes: list[int]) -> list[int]:
        """The order of the classes along a tail that is to be cut."""
        return list(range(len(sizes)))

    def adopt(self, spec: ImageSpec) -> None:
        """Weights that go on from a saved run have also seen what it saw."""
        vars(self)["spec"] = replace(self.spec, seen=" ".join(dict.fromkeys(f"{spec.seen} {self.spec.seen}".split())))

    def prepare(self) -> None:
        self.spec  # noqa: B018

    @cached_property
    def spec(self) -> ImageSpec:
        if self.fid:
            self._inception  # noqa: B018  (what it lacks is better known before the fit than after)
        train, val = self._split("train"), self._split("val")
        return ImageSpec(
            shape=list(train.pixels.shape[1:]),
            classes=train.classes,
            counts=train.counts.tolist(),
            seen=" ".join([*marks(train.pixels), *marks(val.pixels)]),
            origin=self.origin,
        )

    @cached_property
    def fingerprint(self) -> str:
        images = self.images
        content = sorted(zip(images.labels.tolist(), marks(images.pixels).tolist(), strict=True))
        return digest((images.classes, images.pixels.shape, content))

    @property
    def summary(self) -> str:
        (channels, height, width), counts = self.spec.shape, self.spec.counts
        return (
            f"{sum(counts):,} {'grey' if channels == 1 else 'colour'} training images of {height} by {width}, in "
            f"{len(counts):,} classes of {max(counts):,} to {min(counts):,}; "
            f"{sum(map(len, self._places['val'])):,} held out for validation, and as many for the test"
        )

    def items(self, name: SplitName) -> Split:
        if name == "train":
            return self._training
        samples = self.samples if name == "test" else self.val_samples
        return EvaluationItems(
            requests=Requests.of([samples] * len(self.spec.classes), name),
            training=self._training,
            features=self._features,
            reference=self._split(name),
            other_real=self._split("val") if name == "test" else None,
            inception=self._inception if self.fid and name == "test" else None,
        )

    def require_like(self, spec: ImageSpec, *, same_data: bool) -> None:
        if self.spec.classes != spec.classes:
            odd = sorted(set(self.spec.classes) ^ set(spec.classes))
            fault = f"{odd[0]} is in only one of them" if odd else "their order differs"
            raise UserError(f"The data must have the saved model's classes, and {fault}.")
        if self.spec.shape != spec.shape:
            channels, height, width = spec.shape
            raise UserError(
                f"The saved model draws images of {spec.shape}, and these are {self.spec.shape}. "
                f"For your own, set data.channels={channels} data.size=[{height},{width}]."
            )
        if leaked := len(set(marks(self._split("test").pixels)) & set(spec.seen.split())):
            raise UserError(
                f"The saved run has seen {leaked:,} of these test images. Keep its data, data.held_out and "
                "data.split_seed, or give images that it has not seen."
            )

    def new_input(self, spec: ImageSpec, source: Path | None) -> Split:
        if source is not None:
            raise UserError("A diffusion model takes no --input. Say what it draws with task.classes and task.count.")
        return Requests.of([], "predict")

    def _split(self, name: SplitName) -> Images:
        return self._training.images if name == "train" else self.images[np.concatenate(self._places[name])]

    @cached_property
    def _training(self) -> TrainingItems:
        return TrainingItems(self.images[np.concatenate(self._places["train"])], self.epoch_images, self.flip)

    @cached_property
    def _features(self) -> PrincipalComponents:
        return PrincipalComponents(self._training.images)

    @cached_property
    def _inception(self) -> inception.Inception:
        """Its reference is the training set before the tail was cut, as in published figures."""
        return inception.Inception(inception.load_network(), self.images.pixels[np.concatenate(self._uncut["train"])])

    @cached_property
    def _places(self) -> dict[SplitName, list[np.ndarray]]:
        """Of each split's images, by class."""
        whole = self._uncut["train"]
        if self.imbalance is None and self.head is None:
            return self._uncut
        order = self.head_to_tail(list(map(len, whole)))
        kept = dict(
            zip(order, long_tail(self.head or len(whole[order[0]]), self.imbalance or 1, len(whole)), strict=True)
        )
        return self._uncut | {"train": [places[: kept[label]] for label, places in enumerate(whole)]}

    @cached_property
    def _uncut(self) -> dict[SplitName, list[np.ndarray]]:
        places, classes = hold_out(self.images, self.held_out, self.split_seed, self.reserved), self.images.classes
        if copied := [name for name, each in zip(classes, places["train"], strict=True) if not len(each)]:
            raise UserError(f"Every image of the class {copied[0]} is also in another class. Keep each in one.")
        unscored = [name for name, each in zip(classes, places["test"], strict=True) if not len(each)]
        if len(unscored) == len(classes):
            raise UserError(f"No class has the {FEWEST_SCORED} different images that scoring needs. Add more.")
        if unscored:
            log.warning(
                "With fewer than %d different images, these train whole and are not scored: %s.",
                FEWEST_SCORED,
                some(unscored),
            )
        few = [name for name, each in zip(classes, places["test"], strict=True) if 0 < len(each) < FEWEST_TRUSTED]
        if few and isinstance(self.held_out, float):
            log.warning(
                "Fewer than %d test images are held out of %s. With so few, a model that draws one blurred image can "
                "score below the floor, so look at the samples too.", FEWEST_TRUSTED, some(few),
            )  # fmt: skip
        return places
