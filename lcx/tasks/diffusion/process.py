"""Adding noise and taking it away again: DDPM (Ho et al., 2020) and DDIM (Song et al., 2021)."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor

from lcx.core.transfer import upload

STEPS = 1000
SIGNAL = (1 - torch.linspace(1e-4, 0.02, STEPS, dtype=torch.float64)).cumprod(0)
"""At each step, the share of the variance that is the image's."""

Sampler = Literal["ddpm", "ddim"]


def scales(time: Tensor, like: Tensor) -> tuple[Tensor, Tensor]:
    """The factors of the image and of the noise."""
    signal = upload(SIGNAL, time.device)[time].view(-1, *[1] * (like.ndim - 1))
    return signal.sqrt().to(like.dtype), (1 - signal).sqrt().to(like.dtype)


def noised(images: Tensor, time: Tensor, noise: Tensor) -> Tensor:
    of_image, of_noise = scales(time, images)
    return of_image * images + of_noise * noise


def sample(
    noise_in: Callable[[Tensor, int], Tensor], fresh_noise: Callable[[], Tensor], sampler: Sampler, steps: int
) -> Tensor:
    """Images in [-1, 1], by way of `steps` evenly spaced times. `ddim` asks for fresh noise only at the start."""
    times = torch.linspace(STEPS - 1, 0, steps).round().long().tolist()
    x = fresh_noise()
    for time, (now, then) in zip(times, pairwise([*SIGNAL[times].tolist(), 1.0]), strict=True):
        image = ((x - math.sqrt(1 - now) * noise_in(x, time)) / math.sqrt(now)).clamp(-1, 1)
        noise = (x - math.sqrt(now) * image) / math.sqrt(1 - now)  # anew, so that it agrees with the clipped image
        variance = (1 - then) / (1 - now) * (1 - now / then) if sampler == "ddpm" else 0
        x = math.sqrt(then) * image + math.sqrt(1 - then - variance) * noise
        if variance:
            x = x + math.sqrt(variance) * fresh_noise()
    return x
