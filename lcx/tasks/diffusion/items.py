"""The items of each split: real images to train on, and images to be drawn."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, Self

import torch
from torch import Tensor

from lcx.tasks.diffusion.classifier import Classifiers
from lcx.tasks.diffusion.features import PrincipalComponents, to_unit
from lcx.tasks.diffusion.images.collection import Images
from lcx.tasks.diffusion.inception import Inception

Draw = Literal["natural", "balanced", "by_chance"]


class TrainingItems:
    """Training images, sorted by class. An epoch repeats them to reach `at_least`, so that validation is rare."""

    def __init__(self, images: Images, at_least: int, flip: bool) -> None:
        self.images = images
        self.flip = flip
        self.passes = max(1, math.ceil(at_least / len(images)))
        self.pixels = torch.from_numpy(images.pixels)
        self.labels = torch.from_numpy(images.labels)
        self.counts = torch.from_numpy(images.counts)
        self.starts = self.counts.cumsum(0) - self.counts

    def __len__(self) -> int:
        return self.passes * len(self.images)

    def __getitem__(self, ids: Tensor) -> "Batch":
        return Batch(self, ids % len(self.images))

    def of_class(self, label: int) -> Tensor:
        return self.pixels.narrow(0, int(self.starts[label]), int(self.counts[label]))


class Batch:
    """A training batch. It is drawn within the training step, whose seed then decides the images."""

    def __init__(self, items: TrainingItems, places: Tensor) -> None:
        self.items = items
        self.places = places

    def draw(self, sampling: Draw) -> tuple[Tensor, Tensor]:
        """Images in [-1, 1] and their labels.

        `natural` takes the runner's choice. The others take as many, with every class as likely as any other. With
        `balanced` the classes' shares differ by one image at most, and `by_chance` draws each image's class by itself.
        """
        items = self.items
        places = self.places
        size = len(self.places)
        classes = len(self.items.counts)
        if sampling != "natural":
            turns = torch.randint(classes, (size,)) if sampling == "by_chance" else torch.arange(size) % classes
            labels = torch.randperm(classes)[turns]
            places = items.starts[labels] + torch.randint(2**62, (size,)) % items.counts[labels]
        images = to_unit(items.pixels[places])
        if items.flip:
            images = torch.where(torch.rand(size, 1, 1, 1) < 0.5, images.flip(-1), images)
        return images, items.labels[places]


@dataclass
class Requests:
    """Images to draw. Each one's noise follows from the purpose, its label and its number within the class."""

    labels: list[int]
    numbers: list[int]
    purpose: str

    @classmethod
    def of(cls, counts: Sequence[int], purpose: str) -> Self:
        labels = [label for label, count in enumerate(counts) for _ in range(count)]
        return cls(labels, [number for count in counts for number in range(count)], purpose)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, ids: Tensor) -> Self:
        places = ids.tolist()
        return replace(self, labels=[self.labels[at] for at in places], numbers=[self.numbers[at] for at in places])


@dataclass(frozen=True, kw_only=True)
class EvaluationItems:
    requests: Requests
    training: TrainingItems
    features: PrincipalComponents
    reference: Images
    """The real images that the drawn ones are compared with."""
    other_real: Images
    """As many other real images, which show what a perfect model would score."""
    classifiers: Classifiers | None
    """None if there is nothing to classify or to top up."""
    inception: Inception | None

    def __len__(self) -> int:
        return len(self.requests)

    def __getitem__(self, ids: Tensor) -> Requests:
        return self.requests[ids]
