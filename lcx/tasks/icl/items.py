"""The items that validation and the test run through."""

from typing import Self

from torch import Tensor

from lcx.data.labelled.spec import Texts


class OrderSplit:
    """An item is an order, which answers all of the split's texts. Item 0 is the chosen one, the rest are random."""

    def __init__(self, texts: Texts, random_orders: int, pool: Texts) -> None:
        """`pool` holds the training examples that are no demonstrations."""
        self.examples = texts.examples
        self.left_out = texts.left_out
        self.random_orders = random_orders
        self.pool = pool

    def __len__(self) -> int:
        return 1 + self.random_orders

    def __getitem__(self, ids: Tensor) -> tuple[list[int], Self]:
        return ids.tolist(), self
