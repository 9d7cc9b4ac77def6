"""The items that validation and the test run through."""

from typing import Self

from torch import Tensor

from lcx.data.labelled.spec import Texts


class OrderSplit:
    """An item answers all of the split's texts. Item 0 is the run's own classifier, and the rest are random orders.

    Args:
        texts: The split.
        pool: The training examples that are no demonstrations.
        random_orders: How many there are.
        is_test: Whether the cheap classifiers answer too.
    """

    def __init__(self, texts: Texts, pool: Texts, random_orders: int, *, is_test: bool) -> None:
        self.examples = texts.examples
        self.left_out = texts.left_out
        self.pool = pool
        self.random_orders = random_orders
        self.is_test = is_test

    def __len__(self) -> int:
        return 1 + self.random_orders

    def __getitem__(self, ids: Tensor) -> tuple[list[int], Self]:
        return ids.tolist(), self
