"""Finding the keys whose products with a query are largest."""

from abc import ABC, abstractmethod

from torch import Tensor


class Index(ABC):
    """A search for the largest inner products among one key head's tokens."""

    nbytes = 0
    """Its size, beside the keys that the store holds."""
    products = 0
    """The inner products that its searches have taken so far."""

    @abstractmethod
    def search(self, q: Tensor, count: int, effort: float) -> Tensor:
        """From [query heads, queries, head size] to the places of `count` keys for each, with -1 for none.

        It holds about `effort` times as many candidates.
        """


class Flat(Index):
    """An exact scan, which tells what sparsity loses from what an index loses."""

    def __init__(self, keys: Tensor) -> None:
        self.keys = keys

    def search(self, q: Tensor, count: int, effort: float) -> Tensor:
        self.products += q[..., 0].numel() * len(self.keys)
        return (q @ self.keys.T).topk(count, sorted=False).indices
