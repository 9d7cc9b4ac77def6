"""Sequences cut into chunks, for the recurrences in plain PyTorch."""

from torch import Tensor
from torch.nn import functional as F


def in_chunks(sequence: Tensor, chunk: int) -> Tensor:
    """From [batch, length, heads, n] to [batch, heads, chunks, tokens, n], with zeros to fill the last chunk."""
    return F.pad(sequence.transpose(1, 2), (0, 0, 0, -sequence.shape[1] % chunk)).unflatten(2, (-1, chunk))


def joined(chunks: Tensor, length: int) -> Tensor:
    """The inverse of `in_chunks`."""
    return chunks.flatten(2, 3)[:, :, :length].transpose(1, 2)


def products_between(logs: Tensor) -> Tensor:
    """From the logarithms of gates, [..., tokens, 1], the product of those after i up to t at [t, i], or 0 for i > t.

    Each is summed by itself, since a difference of two large sums would lose its digits.
    """
    return logs.expand(*logs.shape[:-1], logs.shape[-2]).tril(-1).cumsum(-2).exp().tril()
