"""The short convolution in front of a recurrence."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lcx.core.mixer import Context


class CausalConvolution(nn.Conv1d):
    """Mixes each channel of [batch, length, width] with its own last `size` values."""

    def __init__(self, width: int, size: int) -> None:
        super().__init__(width, width, size, groups=width)

    def forward(self, x: Tensor, ctx: Context) -> Tensor:  # type: ignore[override]
        tail = ctx.recall(self)
        padded = F.pad(x, (0, 0, self.kernel_size[0] - 1, 0)) if tail is None else torch.cat([tail, x], 1)
        if ctx.cache is not None:
            ctx.keep(self, padded[:, x.shape[1] :].clone())
        # As an image one row high, the channels stay last, with no copy.
        image = padded[:, None].permute(0, 3, 1, 2)
        return F.conv2d(image, self.weight[:, :, None], self.bias, groups=self.groups).permute(0, 2, 3, 1).flatten(1, 2)
