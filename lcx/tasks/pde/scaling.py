"""The means and deviations by which fields, and what is given beside them, are standardised."""

import math
from collections.abc import Iterable, Sequence
from typing import TypedDict

import torch
from torch import Tensor

WIDE_RATIO = 10  # of a parameter's largest value to its smallest, from which its logarithm may be taken


class Scale(TypedDict):
    """Of one given channel. A `std` of 0 hides a channel that never varied in training, so that nothing was learned."""

    mean: float
    std: float
    low: float
    high: float
    is_logarithmic: bool
    """Whether `mean` and `std` are those of the logarithm."""


def scales_of(samples: Iterable[Tensor]) -> list[Scale]:
    """Each channel's scale over samples of [channels, ...], which are read one at a time. NaN does not count."""
    rows = []
    for sample in samples:
        values = sample.reshape(len(sample), -1).double()
        means = values.nanmean(1).nan_to_num()
        squares = (values - means[:, None]).square().nansum(1)
        lows = values.nan_to_num(math.inf).amin(1)
        highs = values.nan_to_num(-math.inf).amax(1)
        rows.append(torch.stack([values.isfinite().sum(1), means, squares, lows, highs]))
    counts, means, squares, lows, highs = torch.stack(rows, dim=1)
    total = counts.sum(0).clamp(min=1)
    mean = (counts * means).sum(0) / total
    std = ((squares + counts * (means - mean).square()).sum(0) / total).sqrt()
    std = std.where(std > 1e-12 * mean.abs(), 0)
    columns = torch.stack([mean, std, lows.amin(0), highs.amax(0)], dim=1).tolist()
    return [Scale(mean=mean, std=std, low=low, high=high, is_logarithmic=False) for mean, std, low, high in columns]


def parameter_scales(values: Tensor) -> list[Scale]:
    """For [trajectories, parameters]. One that spans decades is taken by its logarithm, if that centres it better."""
    scales = scales_of([values.T])
    for scale, column in zip(scales, values.double().T, strict=True):
        low = scale["low"]
        high = scale["high"]
        if not 0 < WIDE_RATIO * low <= high:
            continue
        median = float(column.quantile(0.5))
        if abs(math.log(median / low) / math.log(high / low) - 0.5) < abs((median - low) / (high - low) - 0.5):
            std, mean = torch.std_mean(column.log(), correction=0)
            scale.update({"mean": float(mean), "std": float(std), "is_logarithmic": True})
    return scales


def standardised(values: Tensor, scales: Sequence[Scale]) -> Tensor:
    """A batch of [batch, channels, ...], in float32. What is missing becomes 0."""
    result = torch.zeros_like(values, dtype=torch.float32)
    for channel, scale in enumerate(scales):
        column = values[:, channel].double()
        if scale["is_logarithmic"]:
            column = column.clamp(min=scale["low"] / WIDE_RATIO).log()  # so that a later 0 has a value
        if scale["std"]:
            result[:, channel] = ((column - scale["mean"]) / scale["std"]).nan_to_num()
    return result
