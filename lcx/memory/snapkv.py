"""SnapKV."""

from typing import Literal

from pydantic.dataclasses import dataclass
from torch import Tensor
from torch.nn import functional as F

from lcx.core.options import Count, Natural
from lcx.memory.layer import Layer
from lcx.memory.policy import OPTIONS, Policy, Site
from lcx.memory.prefill import Prefill, Seen
from lcx.memory.rows import attention_rows, best, marked


@dataclass(**OPTIONS)
class SnapKV(Policy):
    """Li et al., "SnapKV: LLM Knows What You are Looking for Before Generation", NeurIPS 2024, arXiv 2404.14469.

    Each head keeps the last `window` tokens, and what those attend to most. The paper has the question among them.
    """

    window: Count = 32
    neighbours: Natural = 3
    pooling: Literal["max", "mean"] = "max"

    def queries_needed(self, length: int) -> int:
        return self.window

    def study(self, read: Prefill) -> list[Tensor]:
        return [self._scores(seen, read.length) for seen in read.layers]

    def layer(self, site: Site, found: Tensor) -> Layer:
        budget = self.budget(site.prefill.length)
        return site.keeping(marked(best(found, budget, last=min(self.window, budget)), site.prefill.length))

    def _scores(self, seen: Seen, length: int) -> Tensor:
        q, (k, _, positions) = seen.last_queries(self.window), seen.store.even()
        before = length - q.shape[1]
        votes = attention_rows(q, before, k, positions, seen.rules).mean(1)
        votes[:, before:] = 0
        pool = F.max_pool1d if self.pooling == "max" else F.avg_pool1d
        return pool(votes, 2 * self.neighbours + 1, 1, self.neighbours).unflatten(0, (len(k), -1)).mean(1)
