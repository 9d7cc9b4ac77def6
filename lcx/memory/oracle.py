"""The best that choosing tokens can do."""

from typing import Any

from pydantic.dataclasses import dataclass
from torch import Tensor

from lcx.memory.layer import Layer, Stepping
from lcx.memory.policy import OPTIONS, Policy, Site
from lcx.memory.rows import attention_rows, best


@dataclass(**OPTIONS)
class Oracle(Policy):
    """Each query reads the tokens that full attention weighs most. To find them it reads all, so it saves nothing."""

    def layer(self, site: Site, found: Any) -> Layer:
        return OracleLayer(self, site)


class OracleLayer(Stepping):
    def __init__(self, policy: Oracle, site: Site) -> None:
        super().__init__(site.seen.store, site.seen.rules)
        self.policy = policy

    def step(self, q: Tensor, k: Tensor, v: Tensor, position: int) -> Tensor:
        self.store = self.store.appended(k, v, position)
        keys, _, positions = self.store.even()
        row = attention_rows(q, position, keys, positions, self.rules)[:, 0]
        return self.store.attend(q, position, self.rules, best(row, self.policy.budget(position + 1)))[0]
