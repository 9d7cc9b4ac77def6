"""The best that choosing tokens can do."""

from typing import Any

from torch import Tensor

from lcx.memory.layer import CacheLayer, TokenwiseLayer
from lcx.memory.policy import Policy
from lcx.memory.prefill import LayerPrefill
from lcx.memory.rows import attention_rows, best


class Oracle(Policy):
    """Each query reads only the tokens that full attention weighs most.

    Finding those tokens takes full attention, so this policy is a reference that saves no memory or time.
    """

    def make_layer(self, layer: LayerPrefill, analysis: Any) -> CacheLayer:
        return OracleLayer(self, layer)


class OracleLayer(TokenwiseLayer):
    def __init__(self, policy: Oracle, layer: LayerPrefill) -> None:
        super().__init__(layer.store, layer.rules)
        self.policy = policy

    def step(self, q: Tensor, k: Tensor, v: Tensor, position: int) -> Tensor:
        self.store = self.store.appended(k, v, position)
        keys, _, positions = self.store.even()
        row = attention_rows(q, position, keys, positions, self.rules)[:, 0]
        return self.store.attend(q, position, self.rules, best(row, self.policy.budget(position + 1)))[0]
