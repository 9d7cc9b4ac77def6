"""The scale that models see pixels on, and the small space in which images are compared."""

import math

import numpy as np
import torch
from sklearn.utils.extmath import randomized_svd
from torch import Tensor
from torch.nn import functional as F

from lcx.tasks.diffusion.images.collection import Images

COMPONENTS = 16
LARGEST_SIDE = 32
IMAGES_FITTED = 4096


def to_unit(pixels: Tensor) -> Tensor:
    return pixels / 127.5 - 1


def to_bytes(images: Tensor) -> Tensor:
    return ((images + 1) * 127.5).round().clamp(0, 255).to(torch.uint8)


class PrincipalComponents:
    """The pixels' principal components, with every class weighted alike, scaled so that their variances add up to 1."""

    def __init__(self, training: Images) -> None:
        """`training` is sorted by class, and shuffled within each."""
        counts = training.counts
        taken = np.minimum(counts, math.ceil(IMAGES_FITTED / len(counts)))
        places = np.concatenate([np.arange(count) for count in taken]) + np.repeat(counts.cumsum() - counts, taken)
        parts = torch.from_numpy(training.pixels[places]).split(256)
        flat = torch.cat([self._flat(to_unit(part)) for part in parts])
        weights = torch.from_numpy(np.repeat(1 / (taken * len(counts)), taken))
        self.mean = weights @ flat
        weighted = (weights.sqrt()[:, None] * (flat - self.mean)).numpy()
        _, deviations, axes = randomized_svd(weighted, min(COMPONENTS, *flat.shape), n_oversamples=48, random_state=0)
        self.axes = torch.from_numpy(axes.T / (np.linalg.norm(deviations) or 1))

    def __call__(self, images: Tensor) -> Tensor:
        return (self._flat(images) - self.mean) @ self.axes

    @staticmethod
    def _flat(images: Tensor) -> Tensor:
        height, width = (min(side, LARGEST_SIDE) for side in images.shape[2:])
        return F.adaptive_avg_pool2d(images.double(), (height, width)).flatten(1)
