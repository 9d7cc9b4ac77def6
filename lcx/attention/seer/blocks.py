"""From scores to a block mask. Masks and scores are [batch, heads, n, n], or broadcast to that."""

import torch
from torch import Tensor
from torch.nn import functional as F


def in_blocks(x: Tensor, size: int) -> Tensor:
    """Cut [batch, heads, length, d] into blocks, [batch, heads, n, size, d], with zeros at the end."""
    return F.pad(x, (0, 0, 0, -x.shape[2] % size)).unflatten(2, (-1, size))


def allowed(is_real: Tensor, size: int, causal: bool) -> Tensor:
    """The blocks that dense attention would compute, where padding comes last."""
    has_tokens = is_real[:, None, ::size]
    pairs = has_tokens[..., :, None] & has_tokens[..., None, :]
    return pairs.tril() if causal else pairs


def even_counts(allowed: Tensor, sparsity: float, causal: bool) -> Tensor:
    """The paper's budget: one number of blocks for all rows, which drops about this share of the allowed ones."""
    rows = allowed[..., :1].sum(-2, keepdim=True).double()
    return _whole_blocks(rows * (1 - (sparsity**0.5 if causal else sparsity)))


def causal_counts(allowed: Tensor, sparsity: float, training_rows: int) -> Tensor:
    """The blocks that each row keeps, [n, 1], whatever number of rows follows it.

    The rows of a training sequence have the paper's budget. Each later row drops the share `sparsity` of its own.
    """
    widths = torch.arange(1, allowed.shape[-1] + 1, dtype=torch.float64, device=allowed.device)[:, None]
    later = (widths * (1 - sparsity)).round()
    return _whole_blocks(later.where(widths > training_rows, training_rows * (1 - sparsity**0.5)))


def top_k(scores: Tensor, allowed: Tensor, count: Tensor) -> Tensor:
    """The diagonal and the blocks with the highest scores, `count` in all in each row."""
    ranked = scores.masked_fill(~allowed, -torch.inf).masked_fill(_diagonal(scores), torch.inf)
    order = ranked.argsort(dim=-1, descending=True, stable=True)
    is_ahead = (torch.arange(order.shape[-1], device=order.device) < count).expand_as(order)
    return torch.zeros_like(order, dtype=torch.bool).scatter(-1, order, is_ahead) & allowed


def above_threshold(scores: Tensor, allowed: Tensor, threshold: float) -> Tensor:
    """The diagonal, and the blocks that score above `threshold`."""
    return ((scores > threshold) | _diagonal(scores)) & allowed


def by_distance(like: Tensor) -> Tensor:
    """Scores that favour the nearest blocks. The first block, where attention sinks lie, comes before the third."""
    index = torch.arange(like.shape[-1], device=like.device, dtype=like.dtype)
    return (-(index[:, None] - index).abs()).where(index > 0, (-index[:, None]).clamp(min=-1.5)).expand_as(like)


def at_random(like: Tensor, seed: int) -> Tensor:
    """Random scores. They are the same for every batch row, so that no output depends on the batch."""
    return torch.rand(like.shape[1:], generator=torch.Generator().manual_seed(seed)).to(like).expand_as(like)


def causal_at_random(like: Tensor, seed: int) -> Tensor:
    """Random scores for the lower triangle. They are drawn row by row, so the rows that follow change none."""
    heads, n = like.shape[1:3]
    rows, columns = torch.tril_indices(n, n)
    scores = torch.zeros(heads, n, n)
    scores[:, rows, columns] = torch.rand(len(rows), heads, generator=torch.Generator().manual_seed(seed)).T
    return scores.to(like).expand_as(like)


def _whole_blocks(count: Tensor) -> Tensor:
    return (count + 1e-9).floor().clamp(min=1)


def _diagonal(like: Tensor) -> Tensor:
    return torch.eye(like.shape[-1], dtype=torch.bool, device=like.device)
