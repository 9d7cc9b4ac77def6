"""Adding noise and taking it away again.

The samplers are DDPM (Ho et al., 2020), DDIM (Song et al., 2021) and DPM-Solver++(2M) (Lu et al., 2022).
"""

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
LOG_SNR = SIGNAL.logit()
HEAVIEST = 5

Sampler = Literal["ddpm", "ddim", "dpm"]


def scales(time: Tensor, like: Tensor) -> tuple[Tensor, Tensor]:
    """The factors of the image and of the noise."""
    signal = upload(SIGNAL, time.device)[time].view(-1, *[1] * (like.ndim - 1))
    return signal.sqrt().to(like.dtype), (1 - signal).sqrt().to(like.dtype)


def noised(images: Tensor, time: Tensor, noise: Tensor) -> Tensor:
    of_image, of_noise = scales(time, images)
    return of_image * images + of_noise * noise


def denoised(x: Tensor, time: int, noise: Tensor) -> Tensor:
    """The images that this noise would have turned into `x`."""
    signal = float(SIGNAL[time])
    return (x - math.sqrt(1 - signal) * noise) / math.sqrt(signal)


def image_weights(time: Tensor, like: Tensor) -> Tensor:
    """The weight of the squared error of a guessed image, [batch].

    It is the signal-to-noise ratio plus 1 (Salimans and Ho, 2022), with the cap of Hang et al. (2023).
    """
    return scales(time, like)[1].flatten().pow(-2).clamp(max=HEAVIEST)


def sampling_times(sampler: Sampler, steps: int) -> list[int]:
    """From the last step to the first: evenly spaced, or for `dpm` evenly in the log of the signal-to-noise ratio.

    Near 0 several of the latter may round to one step, which is then taken once.
    """
    if sampler != "dpm":
        return torch.linspace(STEPS - 1, 0, steps).round().long().tolist()
    wanted = torch.linspace(float(LOG_SNR[-1]), float(LOG_SNR[0]), steps)
    return (wanted[:, None] - LOG_SNR).abs().argmin(1).unique_consecutive().tolist()


def sample(
    image_in: Callable[[Tensor, int], Tensor], fresh_noise: Callable[[], Tensor], sampler: Sampler, steps: int
) -> Tensor:
    """Images in [-1, 1].

    Args:
        image_in: The guess of the clean images, from noisy ones and their step.
        fresh_noise: Standard normal noise of the images' shape. Only `ddpm` asks for it after the start.
        sampler: `dpm` is `ddim` with each guess extrapolated from the one before, to the middle of the step.
        steps: The most calls of `image_in`.
    """
    times = sampling_times(sampler, steps)
    strides = LOG_SNR[times].diff().tolist()
    x = fresh_noise()
    previous = None
    for at, (now, then) in enumerate(pairwise([*SIGNAL[times].tolist(), 1.0])):
        image = guessed = image_in(x, times[at]).clamp(-1, 1)
        if sampler == "dpm" and previous is not None and at < len(strides):
            image = guessed + (guessed - previous) * (strides[at] / (2 * strides[at - 1]))
        previous = guessed
        noise = (x - math.sqrt(now) * image) / math.sqrt(1 - now)
        variance = (1 - then) / (1 - now) * (1 - now / then) if sampler == "ddpm" else 0
        x = math.sqrt(then) * image + math.sqrt(1 - then - variance) * noise
        if variance:
            x = x + math.sqrt(variance) * fresh_noise()
    return x
