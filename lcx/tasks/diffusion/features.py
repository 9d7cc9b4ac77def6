"""The scale that models see pixels on, and the features by which images are compared and classified."""

import math
from collections.abc import Callable

import numpy as np
import torch
from sklearn.utils.extmath import randomized_svd
from torch import Tensor
from torch.nn import functional as F

from lcx.tasks.diffusion.images.collection import Images

COMPONENTS = 16
LARGEST_SIDE = 32
IMAGES_FITTED = 4096
IMAGES_AT_ONCE = 256
FILTERS = 32
CELLS = 3

Extractor = Callable[[Tensor], Tensor]
"""Turns images in [-1, 1] into features of [images, features], in float64 and on the host."""


def to_unit(pixels: Tensor) -> Tensor:
    return pixels / 127.5 - 1


def to_bytes(images: Tensor) -> Tensor:
    return ((images + 1) * 127.5).round().clamp(0, 255).to(torch.uint8)


def features_of(pixels: np.ndarray, extractor: Extractor) -> Tensor:
    return torch.cat([extractor(to_unit(part)) for part in torch.from_numpy(pixels).split(IMAGES_AT_ONCE)])


def first_of_each_class(images: Images, most: int) -> Images:
    """`images` must be sorted by class."""
    numbers = np.arange(len(images)) - (images.counts.cumsum() - images.counts)[images.labels]
    return images[numbers < most]


def flat_pixels(images: Tensor) -> Tensor:
    return _thumbnails(images).flatten(1)


def filter_responses(images: Tensor) -> Tensor:
    """One convolutional layer of fixed random filters, rectified and pooled over 3 by 3 cells.

    Such features classify nearly as well as learned ones of one layer (Saxe et al., 2011), and far better than pixels.
    """
    thumbnails = _thumbnails(images)
    side, stride = (5, 2) if max(thumbnails.shape[2:]) > LARGEST_SIDE // 2 else (3, 1)
    random = torch.Generator().manual_seed(0)
    filters = torch.randn(FILTERS, images.shape[1], side, side, generator=random, dtype=torch.float64)
    filters[1::2] -= filters[1::2].mean((2, 3), keepdim=True)  # these see only edges, and the others colour too
    responses = F.conv2d(F.pad(thumbnails, [side // 2] * 4, "replicate"), filters, stride=stride)
    return torch.cat([F.adaptive_avg_pool2d(each.relu(), CELLS).flatten(1) for each in (responses, -responses)], 1)


def _thumbnails(images: Tensor) -> Tensor:
    height, width = (min(side, LARGEST_SIDE) for side in images.shape[2:])
    return F.adaptive_avg_pool2d(images.double(), (height, width))


class PrincipalComponents:
    """The features' principal components, with classes weighted alike, scaled so that their variances add up to 1."""

    def __init__(self, training: Images, extractor: Extractor) -> None:
        """`training` is sorted by class, and shuffled within each."""
        self.extractor = extractor
        taken = first_of_each_class(training, math.ceil(IMAGES_FITTED / len(training.classes)))
        flat = features_of(taken.pixels, extractor)
        weights = torch.from_numpy(1 / (taken.counts[taken.labels] * len(taken.classes)))
        self.mean = weights @ flat
        weighted = (weights.sqrt()[:, None] * (flat - self.mean)).numpy()
        _, deviations, axes = randomized_svd(weighted, min(COMPONENTS, *flat.shape), n_oversamples=48, random_state=0)
        self.axes = torch.from_numpy(axes.T / (np.linalg.norm(deviations) or 1))

    def __call__(self, images: Tensor) -> Tensor:
        return (self.extractor(images) - self.mean) @ self.axes
