"""What the objectives add to the denoising error. A penalty has one value for each image."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from lcx.core.mixer import Context
from lcx.tasks.diffusion.process import STEPS

CBDM_COMMITMENT = 0.25


@dataclass(frozen=True)
class Guess:
    """A network's guess for some noisy images, with the means to ask what it would say of other classes."""

    network: Callable[[Tensor, Tensor, Tensor, Context], Tensor]
    x: Tensor
    time: Tensor
    value: Tensor
    ctx: Context

    def for_labels(self, labels: Tensor) -> Tensor:
        """The guesses, [images, n, ...], for labels of [images, n], in one pass."""
        x, time = (each.repeat_interleave(labels.shape[1], 0) for each in (self.x, self.time))
        return self.network(x, time, labels.flatten(), self.ctx).unflatten(0, labels.shape)


def squared_error(first: Tensor, second: Tensor) -> Tensor:
    return (first - second).square().flatten(1).mean(1)


def mutual_penalty(guess: Guess, peers: Tensor) -> Tensor:
    """Das et al., "Principled Long-Tailed Generative Modeling via Diffusion Models", NeurIPS 2025.

    It pulls a class's guess towards its peers', the more so the noisier the image. The peers are constants, which
    makes descent on the sum of all classes' losses the paper's individual gradient descent. We depart from its code:

    - All classes step at once, as in the paper's theory. The code takes an Adam step for each class in turn.
    - The peers may be a sample of the other classes, which leaves the expected gradient as it is.
    - Beta may grow as a class gets smaller, and batches may keep the classes' own shares.
    - The code divides by the number of peers twice, so with ten classes its beta of 0.1 is 0.011 here.

    As in that code, the peers answer with dropout on. It adds a constant to the penalty, and noise to its gradient.
    """
    with torch.no_grad():
        theirs = guess.for_labels(peers)
    return guess.time / STEPS * squared_error(guess.value[:, None], theirs)


def draw_peers(labels: Tensor, classes: int, most: int) -> Tensor:
    """Labels of [images, peers]: for each image, different classes that are not its own."""
    offsets = torch.rand(len(labels), classes - 1).topk(min(most, classes - 1)).indices + 1
    return (labels[:, None] + offsets) % classes


def cbdm_penalty(guess: Guess, others: Tensor) -> Tensor:
    """Qin et al., "Class-Balancing Diffusion Models", CVPR 2023. Labels are dropped by image, and there by batch."""
    own = guess.value
    theirs = guess.for_labels(others[:, None])[:, 0]
    pulls = squared_error(own, theirs.detach()) + CBDM_COMMITMENT * squared_error(own.detach(), theirs)
    return guess.time / STEPS * pulls
