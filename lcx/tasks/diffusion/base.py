"""What the sources of this task share."""

import logging
import math
from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field

from lcx.core.data import Data, Progress, Split, SplitName
from lcx.core.errors import UserError, some
from lcx.core.in_memory import save_arrays
from lcx.core.options import Auto, Count, ForFit, NameOrFolder, Natural, Share
from lcx.core.seeds import digest
from lcx.models.pretrained.hub import Source
from lcx.tasks.diffusion import inception
from lcx.tasks.diffusion.classifier import Classifiers
from lcx.tasks.diffusion.features import PrincipalComponents, filter_responses, flat_pixels
from lcx.tasks.diffusion.images import copies
from lcx.tasks.diffusion.images.collection import Images
from lcx.tasks.diffusion.items import EvaluationItems, Requests, TrainingItems
from lcx.tasks.diffusion.prediction import read_requests
from lcx.tasks.diffusion.pretrained_features import PretrainedFeatures
from lcx.tasks.diffusion.spec import ImageSpec
from lcx.tasks.diffusion.splits import FEWEST_HELD, FEWEST_SCORED, hold_out, long_tail, marks, shared_marks

log = logging.getLogger(__name__)

AtLeastTwo = Annotated[int, Field(ge=FEWEST_HELD)]
EPOCH_IMAGES = 32_000
USUAL_VALUES = 3 * 32 * 32


@dataclass(frozen=True, kw_only=True)
class ImageSource(Data[ImageSpec, Split]):
    """A source of labelled images. A subclass says what the images are."""

    spec_type: ClassVar[type] = ImageSpec
    size_unit: ClassVar[str] = "images"

    progress: Progress
    device: str
    epoch_images: ForFit[Natural | Auto]
    samples: AtLeastTwo
    val_samples: AtLeastTwo
    features: NameOrFolder | None
    feature_size: Count
    fid: bool

    held_out: AtLeastTwo | Annotated[float, Field(gt=0, le=0.25)]
    imbalance: ForFit[Share | None]
    head: ForFit[Count | None]
    split_seed: Natural
    flip: ForFit[bool]
    near_copies: bool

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
        vars(self)["_adopted"] = spec

    def prepare(self) -> None:
        self.spec  # noqa: B018

    @cached_property
    def spec(self) -> ImageSpec:
        # What these networks lack is better known before the fit than after.
        self._pretrained  # noqa: B018
        if self.fid:
            self._inception  # noqa: B018
        train = self._split("train")
        seen = [train, self._split("val"), self._other_real("val")]
        marked = [mark for part in seen for mark in marks(part.pixels).tolist()]
        views = [part.pixels for part in seen] + ([train.pixels[..., ::-1]] if self.flip else [])
        sketches = [copies.sketch(view) for view in views]
        if earlier := self._adopted:
            marked += earlier.seen.split()
            sketches.append(copies.from_text(earlier.seen_sketches))
        return ImageSpec(
            shape=list(train.pixels.shape[1:]),
            classes=train.classes,
            counts=train.counts.tolist(),
            seen=" ".join(dict.fromkeys(marked)),
            seen_sketches=copies.to_text(np.concatenate(sketches)),
            origin=self.origin,
        )

    @cached_property
    def fingerprint(self) -> str:
        images = self.images
        content = sorted(zip(images.labels.tolist(), marks(images.pixels).tolist(), strict=True))
        return digest((images.classes, images.pixels.shape, content))

    @property
    def summary(self) -> str:
        channels, height, width = self.spec.shape
        counts = self.spec.counts
        return (
            f"{sum(counts):,} {'grey' if channels == 1 else 'colour'} training images of {height} by {width}, in "
            f"{len(counts):,} classes of {max(counts):,} to {min(counts):,}; "
            f"{self.split_size('val'):,} held out for validation, and as many for the test"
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
            other_real=self._other_real(name),
            classifiers=self._classifiers,
            inception=self._inception if self.fid and name == "test" else None,
        )

    def split_size(self, name: SplitName) -> int:
        return sum(map(len, self._places[name]))

    def require_like(self, spec: ImageSpec, *, same_data: bool) -> None:
        if self.spec.classes != spec.classes:
            odd = sorted(set(self.spec.classes) ^ set(spec.classes))
            fault = f"{odd[0]} is in only one of them" if odd else "their order differs"
            raise UserError(f"The data must have the saved model's classes, and {fault}.")
        if self.spec.shape != spec.shape:
            channels, height, width = spec.shape
            raise UserError(
                f"The saved model generates images of {spec.shape}, and these are {self.spec.shape}. "
                f"For your own, set data.channels={channels} data.size=[{height},{width}]."
            )
        test = np.concatenate(self._places["test"])
        was_seen = np.isin(marks(self.images.pixels), spec.seen.split())
        is_leaked = np.isin(self._marks[test], self._marks[was_seen])
        if not same_data:  # within the same data, copies share their marks
            sketches = copies.sketch(self.images.pixels[test])
            is_leaked[copies.near_copies(sketches, copies.from_text(spec.seen_sketches))[0]] = True
        if is_leaked.any():
            raise UserError(
                f"The saved run has seen {is_leaked.sum():,} of these test images, or near copies of them. Keep its "
                "data, data.held_out and data.split_seed, or give images that it has not seen."
            )

    def new_input(self, spec: ImageSpec, source: Path | None) -> Split:
        """With no `source` there are no requests, and the task draws what its options say."""
        return Requests.of([], "predict") if source is None else read_requests(source, spec)

    def save_input(self, given: Any, stem: Path) -> Path:
        if isinstance(given, tuple) and len(given) == 2 and np.ndim(given[0]) > 1:
            return save_arrays({"images": given[0], "labels": given[1]}, stem)
        return save_arrays([given] if isinstance(given, str) else given, stem)

    def _split(self, name: SplitName) -> Images:
        return self._training.images if name == "train" else self.images[np.concatenate(self._places[name])]

    def _other_real(self, name: SplitName) -> Images:
        """As many real images as this split has, and none of its own. For validation, none of the test's either."""
        if name == "test":
            return self._split("val")
        pairs = zip(self._uncut["train"], self._uncut["val"], strict=True)
        return self.images[np.concatenate([np.resize(train, len(val)) for train, val in pairs])]

    @cached_property
    def _adopted(self) -> ImageSpec | None:
        return None

    @cached_property
    def _marks(self) -> np.ndarray:
        """The hash of each image. Copies have the same."""
        own = marks(self.images.pixels)
        if not self.near_copies:
            return own
        return shared_marks(own, copies.copy_groups(self.images.pixels, mirrored=self.flip))

    @cached_property
    def _training(self) -> TrainingItems:
        images = self.images[np.concatenate(self._places["train"])]
        if self.epoch_images != "auto":
            return TrainingItems(images, self.epoch_images, self.flip)
        # A step's time grows about as the side of a large image does.
        share = min(1, math.sqrt(USUAL_VALUES / images.pixels[0].size))
        return TrainingItems(images, round(share * EPOCH_IMAGES), self.flip)

    @cached_property
    def _pretrained(self) -> PretrainedFeatures | None:
        if self.features is None:
            return None
        return PretrainedFeatures(Source("task.features", self.features), self.feature_size, self.device)

    @cached_property
    def _features(self) -> PrincipalComponents:
        return PrincipalComponents(self._training.images, self._pretrained or flat_pixels)

    @cached_property
    def _classifiers(self) -> Classifiers | None:
        training = self._training.images
        validation = self._split("val")
        if np.count_nonzero(validation.counts) < 2 or np.ptp(training.counts) == 0:
            return None
        return Classifiers(self._pretrained or filter_responses, training, validation, self.samples, self.flip)

    @cached_property
    def _inception(self) -> inception.Inception:
        """The network behind FID. Its reference is the training set before the tail was cut."""
        return inception.Inception(inception.load_network(), self.images.pixels[np.concatenate(self._uncut["train"])])

    @cached_property
    def _places(self) -> dict[SplitName, list[np.ndarray]]:
        """The indices of each split's images, by class."""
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
        places = hold_out(self.images, self._marks, self.held_out, self.split_seed, self.reserved)
        classes = self.images.classes
        if copied := [name for name, each in zip(classes, places["train"], strict=True) if not len(each)]:
            raise UserError(f"Every image of the class {copied[0]} is also in another class. Keep each in one.")
        unscored = [name for name, each in zip(classes, places["test"], strict=True) if not len(each)]
        if len(unscored) == len(classes):
            raise UserError(
                f"No class has the {FEWEST_SCORED} different images that scoring needs. Add more. Images that differ "
                "only in size, brightness or contrast count as one, unless data.near_copies=false."
            )
        if unscored:
            log.warning(
                "With fewer than %d different images, these train whole and are not scored: %s.",
                FEWEST_SCORED,
                some(unscored),
            )
        return places
