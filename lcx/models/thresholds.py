"""From a wanted recall, or a wanted share of the large model, to a threshold. A score that reaches it is routed."""

import math
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

Rule = Literal["router", "entropy", "random"]
STEPS = 1000


class Thresholds(nn.Module):
    """Tables made on validation, in steps of 0.1%. So a saved run can be moved along its curve without its data.

    R2R (arXiv 2505.21600) takes the best of 100 even thresholds. Here any gap between two scores may be chosen.
    """

    router: Tensor
    entropy: Tensor
    divergent: Tensor

    def __init__(self) -> None:
        super().__init__()
        for name in ("router", "entropy", "divergent"):
            self.register_buffer(name, torch.linspace(1, 0, STEPS + 1, dtype=torch.float64))

    def calibrate(self, router: np.ndarray, entropy: np.ndarray, is_divergent: np.ndarray) -> None:
        """Fill the tables from each token's two scores and its label."""
        self.router.copy_(_table(router, router))
        self.entropy.copy_(_table(entropy, entropy))
        self.divergent.copy_(_table(router[is_divergent], router))

    def for_recall(self, recall: float) -> float:
        """The router's threshold that routes least, among those that catch this share of the divergent tokens."""
        return float(self.divergent[_step(recall)])

    def for_share(self, rule: Rule, share: float) -> float:
        return 1 - share if rule == "random" else float(self.get_buffer(rule)[_step(share)])

    def share_at(self, threshold: float) -> float:
        """The share of the tokens that the router routes at this threshold."""
        return int((self.router[1:] >= threshold).sum()) / STEPS


def _step(share: float) -> int:
    return math.ceil(round(share * STEPS, 6))


def _table(wanted: np.ndarray, scores: np.ndarray) -> Tensor:
    """For each step, what that share of `wanted` reaches. It lies between two scores, safe from their round-off."""
    falling = np.sort(wanted)[::-1]
    levels = np.unique(np.append(scores, 0))
    last = falling[-(-np.arange(1, STEPS + 1) * len(falling) // STEPS) - 1]
    below = levels[(np.searchsorted(levels, last) - 1).clip(min=0)]
    return torch.tensor([levels[-1] + 1, *(last + below) / 2])
