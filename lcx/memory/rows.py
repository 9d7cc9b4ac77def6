"""Single rows of the attention map, and choosing tokens by them."""

import torch
from torch import Tensor
from torch.nn import functional as F

from lcx.kernels.inputs import accumulator, without_autocast
from lcx.memory.store import Rules


def attention_rows(q: Tensor, first: int, k: Tensor, positions: Tensor, rules: Rules) -> Tensor:
    """The probabilities, [heads, queries, keys], for a few queries from position `first` on.

    Unlike in the kernels, each head of k has its own `positions`. A key at -1 is absent.
    """
    heads, count, size = q.shape
    q, k = q.to(accumulator(q)), k.to(accumulator(q))
    with without_autocast(q):
        logits = (q.reshape(len(k), -1, size) @ k.mT).view(heads, count, -1) * (rules.get("scale") or size**-0.5)
    if softcap := rules.get("softcap"):
        logits = softcap * (logits / softcap).tanh()
    positions = positions.repeat_interleave(heads // len(k), 0)[:, None]
    distance = first + torch.arange(count, device=q.device)[:, None] - positions
    hidden = (distance < 0) | (positions < 0)
    if tau := rules.get("tau"):
        spread = 2 * torch.log1p(distance.abs().to(q.dtype) / tau)
        logits = (1 + spread).sqrt() * logits - spread
    if (slopes := rules.get("alibi")) is not None:
        logits = logits - slopes[:, None, None].to(q) * distance
    if window := rules.get("window"):
        hidden |= (distance >= window) & (positions >= rules.get("sinks", 0))
    logits = logits.masked_fill(hidden, -torch.inf)
    if (sink_logits := rules.get("sink_logits")) is None:
        return logits.softmax(-1)
    return torch.cat([logits, sink_logits[:, None, None].to(q).expand(-1, count, 1)], -1).softmax(-1)[..., :-1]


def in_blocks(rows: Tensor, size: int) -> Tensor:
    """The largest probability in each block of keys."""
    return F.pad(rows, (0, -rows.shape[-1] % size)).unflatten(-1, (-1, size)).amax(-1)


def tokens_of(blocks: Tensor, size: int) -> Tensor:
    return (blocks[..., None] * size + torch.arange(size, device=blocks.device)).flatten(-2)


def best(scores: Tensor, count: int, *, first: int = 0, last: int = 0) -> Tensor:
    """The places of each row's `count` highest scores, among which the first and the last so many always are."""
    places = torch.arange(length := scores.shape[-1], device=scores.device)
    forced = scores.masked_fill((places < first) | (places >= length - last), torch.inf)
    return forced.topk(min(count, length), sorted=False).indices


def marked(places: Tensor, length: int) -> Tensor:
    """A mask, [rows, length], that is true at each row's places. -1 stands for none."""
    marks = torch.zeros(len(places), length + 1, dtype=torch.bool, device=places.device)
    return marks.scatter_(1, places.long() + 1, True)[:, 1:]
