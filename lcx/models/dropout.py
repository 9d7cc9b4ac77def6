"""Dropout that is cheap on a CPU."""

import torch
from torch import Tensor, nn

LEVELS = 256


class Dropout(nn.Dropout):
    """On a CPU, torch draws a random number for every value, which takes much of a small model's step.

    This draws one for every eight values, and so rounds `p` to a multiple of 1/256. The mean stays exact.
    """

    def forward(self, x: Tensor) -> Tensor:
        dropped = round(self.p * LEVELS)
        if not (self.training and 0 < dropped < LEVELS and x.is_cpu) or torch.compiler.is_compiling():
            return super().forward(x)
        words = torch.empty(-(-x.numel() // 8), dtype=torch.int64).random_(-(2**63), None)
        # In-place arithmetic on bytes vectorises, and a comparison that makes booleans does not.
        kept = words.view(torch.uint8)[: x.numel()].view(x.shape).ge_(dropped)
        return x * kept.to(x.dtype).mul_(LEVELS / (LEVELS - dropped))
