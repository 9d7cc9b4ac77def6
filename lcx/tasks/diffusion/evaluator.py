"""Scoring images, class by class, against held-out real ones."""

import math
from collections.abc import Iterable
from statistics import fmean
from typing import NamedTuple, Self

import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression
from torch import Tensor

from lcx.tasks.diffusion.distances import coverage, frechet, missing_spread
from lcx.tasks.diffusion.features import to_unit
from lcx.tasks.diffusion.images.collection import Images
from lcx.tasks.diffusion.items import EvaluationItems

MEASURES = ["frechet", "precision", "recall", "accuracy", "nearest"]
PARTS = 8
PIXELS_AT_ONCE = 2**23
ROUND_OFF = 1e-4
"""The round-off of a distance that is found by multiplying. One level in one pixel is 80 times as much."""


class ImageFeatures(NamedTuple):
    """All that scoring keeps of some images."""

    labels: Tensor
    features: Tensor
    nearest: Tensor

    @classmethod
    def joined(cls, parts: Iterable["ImageFeatures"]) -> Self:
        return cls(*map(torch.cat, zip(*parts, strict=True)))


class ImageEvaluator:
    """Extracts the features of images, and scores them against those of a split's real images."""

    def __init__(self, items: EvaluationItems, *, spread_penalty: bool) -> None:
        self.training = items.training
        self.features = items.features
        self.spread_penalty = spread_penalty
        self.at_once = max(1, PIXELS_AT_ONCE // self.training.pixels[0].numel())
        self.labels = torch.from_numpy(items.reference.labels)
        self.real = self._features_of(items.reference)
        self.other_real = self._features_of(items.other_real)  # with the same labels, in the same order
        self.classifier = None
        if len(self.labels.unique()) > 1:
            self.classifier = LogisticRegression(C=100, class_weight="balanced", max_iter=1000)
            self.classifier.fit(self.real.numpy(), self.labels.numpy())

    def extract(self, images: Tensor, labels: Tensor) -> ImageFeatures:
        nearest = torch.empty(len(images), dtype=torch.float64)
        for label in labels.unique().tolist():
            nearest[labels == label] = self.nearest(images[labels == label], label)[0]
        return ImageFeatures(labels, self.features(images), nearest)

    def extract_real(self, images: Images) -> ImageFeatures:
        pixels, labels = (torch.from_numpy(each).split(self.at_once) for each in (images.pixels, images.labels))
        return ImageFeatures.joined(map(self.extract, map(to_unit, pixels), labels))

    def nearest(self, images: Tensor, label: int) -> tuple[Tensor, Tensor]:
        """The distance to the class's nearest training image, and its place. Black to white all over is 1."""
        views = torch.stack([images, images.flip(-1)] if self.training.flip else [images]).double().flatten(2)
        parts = self.training.of_class(label).split(self.at_once)
        distances = torch.cat([torch.cdist(views, to_unit(part).double().flatten(1)).amin(0) for part in parts], 1)
        least, places = distances.min(1)
        least = least.where(least > ROUND_OFF, 0)
        return least / (2 * math.sqrt(views.shape[2])), places

    def by_class(self, extracted: ImageFeatures, most_together: int, without: int | None = None) -> pd.DataFrame:
        """A row for each label. A class with no held-out images has only `nearest`.

        These measures depend on the number of images, so they are means over groups of one size: that of the class's
        held-out images, or `most_together` if that is less. The last group wraps around.

        `without` leaves out one of the `PARTS` of every set of images, drawn or real, for a jackknife.
        """
        guesses = None if self.classifier is None else torch.tensor(self.classifier.predict(extracted.features.numpy()))
        rows = {}
        for label in extracted.labels.unique().tolist():
            own = extracted.labels == label
            real = self.real[self.labels == label]
            rows[label] = {"nearest": float(_less(extracted.nearest[own], without).mean())}
            if size := min(len(real), most_together):
                points = extracted.features[own]
                groups = [_less(group, without) for group in _in_groups(points, size)]
                points = _less(points, without)
                real = _less(real, without)
                penalty = self._penalty(points, label, size, without)
                rows[label] |= {
                    "frechet": fmean([frechet(group, real) for group in groups]) + penalty,
                    "precision": coverage(points, real),
                    "recall": fmean([coverage(real, group) for group in groups]),
                    "accuracy": math.nan
                    if guesses is None
                    else float(_less(guesses[own] == label, without).double().mean()),
                }
        return pd.DataFrame.from_dict(rows, orient="index").reindex(range(len(self.training.counts)), columns=MEASURES)

    def _penalty(self, points: Tensor, label: int, size: int, without: int | None) -> float:
        """The sampling error that these points are spared by varying less than real images do.

        Between two small samples the Fréchet distance is mostly that error, which grows with their spread, so a blur
        would beat real images. The floor measures it, and is added in the share of the spread that is missing. Points
        with no spread thus score above the floor, and the penalty fades with the floor as the samples grow.
        """
        if not self.spread_penalty:
            return 0.0
        real = _less(self.real[self.labels == label], without)
        other = self.other_real[self.labels == label]
        floor = fmean([frechet(_less(group, without), real) for group in _in_groups(other, size)])
        return floor * missing_spread(points, _less(other, without))

    def _features_of(self, images: Images) -> Tensor:
        parts = torch.from_numpy(images.pixels).split(self.at_once)
        return torch.cat([self.features(to_unit(part)) for part in parts])


def _less(points: Tensor, part: int | None) -> Tensor:
    """The points less one of their `PARTS`. Two stay whole, since a covariance needs them."""
    return points if part is None or len(points) <= 2 else points[torch.arange(len(points)) % PARTS != part]


def _in_groups(points: Tensor, size: int) -> tuple[Tensor, ...]:
    return points[torch.arange(math.ceil(len(points) / size) * size) % len(points)].split(size)
