"""What a fit of the games finds."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from lcx.core.errors import UserError


class Solutions(nn.Module):
    """Buffers of [games, betas, ...], so that a checkpoint holds it."""

    betas: Tensor
    checks: Tensor
    readouts: Tensor
    solved_gaps: Tensor
    descent: Tensor

    def __init__(self, betas: Sequence[float], checks: Sequence[int], readout: Sequence[int]) -> None:
        super().__init__()
        self.register_buffer("betas", torch.tensor(betas, dtype=torch.float64))
        self.register_buffer("checks", torch.tensor(checks))
        for name, rest in {"readouts": readout[1:], "solved_gaps": [], "descent": [len(checks)]}.items():
            self.register_buffer(name, torch.zeros(readout[0], len(betas), *rest, dtype=torch.float64))

    def place(self, beta: float) -> int:
        if beta not in (solved := self.betas.tolist()):
            raise UserError(f"The saved games were solved at {solved}, and not at task.beta={beta}. Start a new run.")
        return solved.index(beta)
