"""SnapKV."""

from collections.abc import Sequence
from typing import Literal

from torch import Tensor
from torch.nn import functional as F

from lcx.core.options import Count, Natural
from lcx.memory.prefill import LayerPrefill, Prefill
from lcx.memory.rows import attention_rows, best, marked
from lcx.memory.scoring import ScoringPolicy


class SnapKV(ScoringPolicy):
    """Li et al., "SnapKV: LLM Knows What You are Looking for Before Generation", NeurIPS 2024, arXiv 2404.14469.

    Each head keeps the last `window` tokens, and the tokens to which those attend most. In the paper, the window
    includes the question.
    """

    window: Count = 32
    neighbours: Natural = 3
    pooling: Literal["max", "mean"] = "max"

    def queries_needed(self, length: int) -> int:
        return self.window

    def score(self, layer: LayerPrefill) -> Tensor:
        queries = layer.last_queries(self.window)
        window_start = layer.prefill.length - queries.shape[1]
        first = layer.prefill.start + window_start
        votes = attention_rows(queries, first, layer.keys, layer.positions, layer.rules).mean(1)
        votes[:, window_start:] = 0
        pool = F.max_pool1d if self.pooling == "max" else F.avg_pool1d
        pooled = pool(votes, 2 * self.neighbours + 1, 1, self.neighbours)
        return pooled.unflatten(0, (len(layer.keys), -1)).mean(1)

    def select(self, scores: Sequence[Tensor], prefill: Prefill) -> list[Tensor]:
        budget = self.budget(prefill.length)
        return [marked(best(each, budget, last=min(self.window, budget)), prefill.length) for each in scores]
