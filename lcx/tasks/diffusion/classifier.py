"""What generated images are worth to a classifier, beside the cheaper remedies for rare classes."""

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from scipy import stats
from sklearn.linear_model import RidgeClassifier
from torch import Tensor
from torch.nn import functional as F

from lcx.tasks.diffusion.features import Extractor, features_of, first_of_each_class
from lcx.tasks.diffusion.images.collection import Images

TREATMENTS = {
    "topped_up": "topping up",
    "oversampled": "oversampling",
    "augmented": "augmentation",
    "unchanged": "no remedy",
}
"""What is done to the training set, by its name in metrics and in words."""
RIVALS = ("oversampled", "augmented", "unchanged")
PENALTIES = (1.0, 0.1, 0.01, 0.001)
"""The ridge's, for features of variance 1 and weights that add up to 1. On a tie, the first is taken."""
MOST_OF_A_CLASS = 500
MOST_DEGREES = 10
MOST_ZOOM = 0.1
MOST_SHIFT = 0.1


class Examples(NamedTuple):
    """Features of [images, features], and labels of [images]."""

    features: np.ndarray
    labels: np.ndarray

    def weights(self, totals: np.ndarray) -> np.ndarray:
        """A weight for each image, such that those of each class add up to its entry in `totals`."""
        return totals[self.labels] / np.bincount(self.labels)[self.labels]


class Classifiers:
    """Ridge classifiers on fixed features, fitted to the training images under each of the `TREATMENTS`.

    Repeating an image is the same as weighting it, so no treatment depends on which images were repeated.

    Args:
        extractor: Gives the features.
        training: The training images, sorted by class and shuffled within each.
        validation: The real images on which each classifier's penalty is chosen.
        copies: The augmented images of each class.
        flip: Whether augmentation may mirror an image.
    """

    def __init__(self, extractor: Extractor, training: Images, validation: Images, copies: int, flip: bool) -> None:
        self.extractor = extractor
        self.counts = training.counts
        self.training = first_of_each_class(training, MOST_OF_A_CLASS)
        self.validation = validation
        self.copies = copies
        self.flip = flip

    @property
    def lacking(self) -> np.ndarray:
        """What each class lacks of the largest one's size."""
        return self.counts.max() - self.counts

    def examples(self, images: Images) -> Examples:
        return Examples(features_of(images.pixels, self.extractor).numpy(), images.labels)

    def topped_up(self, drawn: Examples, tested: Examples) -> np.ndarray:
        """The labels that are given to `tested` if `drawn` makes up what each class lacks."""
        return self._predict([(self._real, self.counts), (drawn, self.lacking)], tested)

    def baselines(self, tested: Examples) -> dict[str, np.ndarray]:
        """The labels that are given to `tested` under the other treatments."""
        alike = np.ones(len(self.counts))
        sets = {
            "oversampled": [(self._real, alike)],
            "augmented": [(self._real, alike), (self._augmented, alike)],
            "unchanged": [(self._real, self.counts)],
        }
        return {name: self._predict(parts, tested) for name, parts in sets.items()}

    def _predict(self, parts: list[tuple[Examples, np.ndarray]], tested: Examples) -> np.ndarray:
        """Each of `parts` is some examples, with the total weight that they have in each class."""
        features = np.concatenate([examples.features for examples, _ in parts]) / self._scale
        labels = np.concatenate([examples.labels for examples, _ in parts])
        weights = np.concatenate([examples.weights(totals) for examples, totals in parts])
        fitted = [RidgeClassifier(penalty).fit(features, labels, weights / weights.sum()) for penalty in PENALTIES]
        val = self._validation
        scores = [class_accuracies(each.predict(val.features / self._scale), val.labels).mean() for each in fitted]
        return fitted[np.argmax(scores)].predict(tested.features / self._scale)

    @cached_property
    def _real(self) -> Examples:
        return self.examples(self.training)

    @cached_property
    def _validation(self) -> Examples:
        return self.examples(self.validation)

    @cached_property
    def _scale(self) -> float:
        return math.sqrt(self._real.features.var(0).mean()) or 1.0

    @cached_property
    def _augmented(self) -> Examples:
        random = torch.Generator().manual_seed(0)
        features = []
        for label in range(len(self.counts)):
            own = self.training.pixels[self.training.labels == label]
            copies = own[np.arange(self.copies) % len(own)]
            features.append(features_of(copies, lambda images: self.extractor(augmented(images, self.flip, random))))
        return Examples(torch.cat(features).numpy(), np.arange(len(self.counts)).repeat(self.copies))


def augmented(images: Tensor, flip: bool, random: torch.Generator) -> Tensor:
    """Each image turned, zoomed and shifted a little at random, and if `flip`, mirrored half of the time."""
    turn, zoom, across, down, side = 2 * torch.rand(5, len(images), generator=random) - 1
    cos = (1 + MOST_ZOOM * zoom) * (math.radians(MOST_DEGREES) * turn).cos()
    sin = (1 + MOST_ZOOM * zoom) * (math.radians(MOST_DEGREES) * turn).sin()
    mirror = side.sign() if flip else 1
    aspect = images.shape[2] / images.shape[3]
    rows = [
        [mirror * cos, -sin * aspect, 2 * MOST_SHIFT * across],
        [mirror * sin / aspect, cos, 2 * MOST_SHIFT * down],
    ]
    transforms = torch.stack([torch.stack(row, 1) for row in rows], 1).to(images.dtype)
    grid = F.affine_grid(transforms, list(images.shape), align_corners=False)
    return F.grid_sample(images, grid, padding_mode="border", align_corners=False)


def class_accuracies(predicted: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The accuracy on each class that occurs in `labels`."""
    return np.array([(predicted[labels == label] == label).mean() for label in np.unique(labels)])


def balanced_weights(labels: np.ndarray) -> np.ndarray:
    """Each image's weight in the balanced accuracy. They add up to 1."""
    return 1 / (np.bincount(labels)[labels] * len(np.unique(labels)))


def gain_with_margin(first: np.ndarray, second: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """By how much the first predictions' balanced accuracy is the higher, and half of a 95% interval for that.

    As in McNemar's test, the variance is taken about zero. Each image on which only one is right counts as a degree of
    freedom, so that a few such images show no more than they do in a sign test. If there is none, the interval
    follows the rule of three: another test of this size might well have three of them.
    """
    weights = balanced_weights(labels)
    differences = weights * ((first == labels).astype(float) - (second == labels))
    if not differences.any():
        return 0.0, float(3 * weights.max())
    quantile = stats.t.ppf(0.975, np.count_nonzero(differences))
    return float(differences.sum()), float(quantile * np.linalg.norm(differences))


def in_words(metrics: Mapping[str, float], feature_model: str | None, size: Sequence[int]) -> list[str]:
    """Lines that say whether topping up has helped the classifier."""

    def accuracies(treatment: str) -> str:
        balanced, worst = (metrics[metric_name(treatment, each)] for each in ("balanced", "worst_class"))
        return f"{balanced:.1%} ({worst:.0%}) with {TREATMENTS[treatment]}"

    verdicts = []
    comparisons = []
    for rival in RIVALS:
        gain = metrics[f"test/gain_over_{rival}"]
        margin = metrics[f"test/margin_over_{rival}"]
        verdicts.append("within noise of" if abs(gain) <= margin else "better than" if gain > 0 else "worse than")
        comparisons.append(f"{verdicts[-1]} {TREATMENTS[rival]} ({100 * gain:+.1f} ± {100 * margin:.1f} points)")
    if set(verdicts) == {"better than"}:
        answer = "helps a classifier more than the cheaper choices do"
    elif "worse than" in verdicts:
        answer = "helps a classifier less than a cheaper choice does"
    else:
        answer = "shows no clear gain over the best cheaper choice"
    features = f"the features of {feature_model}" if feature_model else "random filters"
    hint = "" if feature_model else " For photos, task.features=facebook/dinov2-small gives a stronger one."
    return [
        f"Topping up the rare classes with generated images {answer}.",
        f"For this seed, it is {', '.join(comparisons[:-1])} and {comparisons[-1]}.",
        f"Balanced accuracy on real test images (and the worst class's): {', '.join(map(accuracies, TREATMENTS))}.",
        f"The classifier is linear, on {features}, and sees images of {size[0]} by {size[1]}.{hint}",
    ]


def metric_name(treatment: str, accuracy: str, split: str = "test") -> str:
    """Oversampling is the task's baseline, so its metrics are named as the model's are."""
    prefix = {"topped_up": f"{split}/", "oversampled": "baseline/"}.get(treatment, f"baseline/{treatment}_")
    return f"{prefix}{accuracy}_accuracy"
