"""The optimiser, and its learning rate as a function of the step."""

import inspect
import math
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Literal

from lcx.core.options import NonNegative, Positive, Probability
from lcx.core.protocols import SkipsWeightDecay

if TYPE_CHECKING:
    import torch
    from torch import nn


@dataclass(frozen=True, kw_only=True)
class OptimizerSettings:
    lr: Positive
    weight_decay: NonNegative
    betas: tuple[Probability, Probability]
    schedule: Literal["constant", "cosine", "linear"]
    warmup: NonNegative
    """Below 1, a share of the run. From 1 on, a number of steps."""

    algorithm: Literal["adamw", "sgd"] = "adamw"

    def build(
        self, model: "nn.Module", make: "partial[torch.optim.Optimizer] | None" = None, *, fused: bool = False
    ) -> "torch.optim.Optimizer":
        """The optimiser of `algorithm`, or the one that `make` returns, which is given `betas` if it takes them.

        Biases, norms, and parameters that their module lists in `no_weight_decay` are not decayed.
        `fused` is for AdamW alone.
        """
        import torch  # here, so that composing a config does not wait for it

        exempt = {
            id(getattr(module, name))
            for module in model.modules()
            if isinstance(module, SkipsWeightDecay)
            for name in module.no_weight_decay
        }
        decayed: list[nn.Parameter] = []
        others: list[nn.Parameter] = []
        for parameter in model.parameters():
            (decayed if parameter.ndim > 1 and id(parameter) not in exempt else others).append(parameter)
        groups = [{"params": decayed, "weight_decay": self.weight_decay}, {"params": others, "weight_decay": 0.0}]
        if make:
            betas = {"betas": self.betas} if "betas" in inspect.signature(make.func).parameters else {}
            return make([group for group in groups if group["params"]], lr=self.lr, **betas)
        if self.algorithm == "sgd":
            return torch.optim.SGD(groups, lr=self.lr, foreach=True)
        if fused:
            return torch.optim.AdamW(groups, lr=self.lr, betas=self.betas, fused=True)
        return torch.optim.AdamW(groups, lr=self.lr, betas=self.betas, foreach=True)

    def rate_at(self, step: int, total: int) -> float:
        """The learning rate of step 0 to total - 1. It has no state, so there is none to lose when a run resumes."""
        warmup = round(self.warmup if self.warmup >= 1 else self.warmup * total)
        if step < warmup:
            return self.lr * (step + 1) / warmup
        done = (step - warmup) / (total - warmup)
        return (
            self.lr * {"constant": 1, "cosine": (1 + math.cos(math.pi * done)) / 2, "linear": 1 - done}[self.schedule]
        )
