"""A control and two cheap rivals, which score tokens from one layer's tensors alone."""

import torch
from torch import Tensor

from lcx.core.options import Count, Natural
from lcx.core.seeds import derive_seed
from lcx.kernels.inputs import accumulator, without_autocast
from lcx.memory.prefill import LayerPrefill
from lcx.memory.scoring import ScoringPolicy


class Random(ScoringPolicy):
    """A baseline for scoring policies: each head keeps the first `sinks` tokens, and a random sample of the others."""

    sinks: Natural = 4
    draw: Natural = 0
    """Another number gives another sample."""

    def queries_needed(self, length: int) -> int:
        return 0

    def score(self, layer: LayerPrefill) -> Tensor:
        generator = torch.Generator().manual_seed(derive_seed(self.draw, layer.index, layer.prefill.start))
        scores = torch.rand(layer.positions.shape, generator=generator).to(layer.keys.device)
        return scores.masked_fill(layer.positions < self.sinks, torch.inf)


class KeyNorm(ScoringPolicy):
    """Devoto et al., "A Simple and Effective L2 Norm-Based Strategy for KV Cache Compression", EMNLP 2024,
    arXiv 2406.11430.

    Each head keeps the keys with the smallest L2 norm. The paper leaves the first two layers uncompressed, and lcx
    compresses all layers.
    """

    def queries_needed(self, length: int) -> int:
        return 0

    def score(self, layer: LayerPrefill) -> Tensor:
        return -layer.keys.to(accumulator(layer.keys)).norm(dim=-1)


class ExpectedAttention(ScoringPolicy):
    """Devoto, Jeblick and Jégou, "Expected Attention: KV Cache Compression by Estimating Attention from Future Queries
    Distribution", 2025, arXiv 2510.00636.

    The policy assumes that future queries are Gaussian. A token's score is the attention that it can then expect,
    times the norm of its value. The paper fits the Gaussian before the rotary embedding, and applies the mean rotation
    of the coming positions. lcx fits it to the last `window` queries after their rotation, which needs no knowledge of
    the model's rotary embedding.
    """

    window: Count = 512
    sinks: Natural = 4

    def queries_needed(self, length: int) -> int:
        return self.window

    def score(self, layer: LayerPrefill) -> Tensor:
        dtype = accumulator(layer.keys)
        q = layer.last_queries(self.window).to(dtype).unflatten(0, (len(layer.keys), -1))
        q = q * (layer.rules.get("scale") or q.shape[3] ** -0.5)
        k = layer.keys.to(dtype)[:, None]
        mean = q.mean(2, keepdim=True)
        with without_autocast(q):
            covariance = (q - mean).mT @ (q - mean) / q.shape[2]
            log_expected = (k * (mean + k @ covariance / 2)).sum(3)  # of exp(q . k), for a Gaussian q
        is_sink = layer.positions < self.sinks
        weights = log_expected.masked_fill(is_sink[:, None], -torch.inf).softmax(2).mean(1)
        return (weights * layer.values.to(dtype).norm(dim=-1)).masked_fill(is_sink, torch.inf)
