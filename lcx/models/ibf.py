"""The Information Bottleneck Filter."""

import math

import torch
from torch import Tensor, nn

from lcx.core.mixer import Context
from lcx.models.encoder import TokenBatchNorm

EPSILON = 1e-6


class IBF(nn.Module):
    """A gate that drowns each token of [batch, length, dim] in noise, unless the token earns its place.

    From Zhang, Zhou, Du and Wang, "Enhancing the Maximum Effective Window for Long-Term Time Series Forecasting",
    NeurIPS 2025. It follows the paper's text, where the authors' 2024 code draws uniform noise and leaves the
    logarithm out of the loss. Two choices are ours. At evaluation the gate is its probability and the noise its
    mean, so forecasts are deterministic. The loss keeps its constant, so it is a true divergence and never negative.
    """

    def __init__(self, dim: int, *, beta: float, temperature: float) -> None:
        super().__init__()
        self.beta = beta
        self.temperature = temperature
        self.score = nn.Sequential(nn.Linear(dim, dim), TokenBatchNorm(dim), nn.ReLU(), nn.Linear(dim, 1))

    def forward(self, z: Tensor, ctx: Context) -> Tensor:
        mean = z.detach().mean(1, keepdim=True)
        if not self.training:
            return blend(z, mean, self.kept_share(z))
        spread = (z.detach() - mean).square().mean(1, keepdim=True).sqrt().clamp(min=EPSILON)
        gate = sample_gate(self.score(z), self.temperature)
        ctx.add_loss("compression", self.beta * compression_loss((z - mean) / spread, gate))
        return blend(z, torch.addcmul(mean, spread, torch.randn_like(z)), gate)

    def kept_share(self, z: Tensor) -> Tensor:
        """The share of each token that is kept at evaluation, [batch, length, 1]."""
        return self.score(z).sigmoid()


def blend(z: Tensor, noise: Tensor, gate: Tensor) -> Tensor:
    return noise + gate * (z - noise)


def sample_gate(logits: Tensor, temperature: float) -> Tensor:
    """A Gumbel-sigmoid sample, which is above one half with probability sigmoid(logits)."""
    uniform = torch.rand_like(logits, dtype=torch.float32)
    return ((logits + uniform.logit(eps=1e-4)) / temperature).sigmoid().to(logits.dtype)


def compression_loss(standardised: Tensor, gate: Tensor) -> Tensor:
    """The KL divergence of the sum of the gated tokens from the sum of pure noise, averaged over rows and features."""
    tokens = gate.shape[1]
    variance = (1 - gate.float()).square().sum(1).clamp(min=EPSILON)
    shift = (gate * standardised).float().sum(1)
    return ((variance + shift.square()) / tokens - variance.log() + math.log(tokens) - 1).mean() / 2
