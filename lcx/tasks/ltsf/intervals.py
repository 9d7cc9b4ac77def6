"""Prediction intervals from validation errors."""

import torch
from torch import Tensor, nn


class Intervals(nn.Module):
    """For each step ahead and each channel, the scaled half-width that held `level` of the validation errors.

    This is split conformal prediction without its guarantee, since overlapping windows of a drifting series are not
    exchangeable. `test/coverage` says how well it held.
    """

    def __init__(self, level: float) -> None:
        super().__init__()
        self.level = level
        self.half_width = torch.empty(0)

    def calibrate(self, errors: Tensor) -> None:
        """`errors` is [windows, horizon, channels], with NaN at holes."""
        ordered = errors.abs().sort(0).values  # NaN sorts last
        count = (~errors.isnan()).sum(0)
        rank = torch.minimum(((count + 1).double() * self.level).ceil().long(), count)
        widths = ordered.gather(0, (rank - 1).clamp(min=0)[None])[0]
        # Where validation had no value to measure, the widest interval stands in.
        self.half_width = widths.nan_to_num(float(widths.nan_to_num().max())).float()

    # Extra state, not a buffer: the shape follows the data that a saved run is evaluated on.
    def get_extra_state(self) -> Tensor:
        return self.half_width

    def set_extra_state(self, state: Tensor) -> None:
        self.half_width = state
