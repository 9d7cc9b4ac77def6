"""How a softmax mixer learns the order of its tokens."""

import math
from typing import Literal

import torch
from torch import Tensor, nn

Scheme = Literal["none", "rope", "p_rope", "ntk", "alibi", "logn"]


class Positions(nn.Module):
    """A position scheme, for a model that is trained on sequences of `length`:

    - `rope` turns pairs of channels by angles that grow with position (Su et al., arXiv 2104.09864).
    - `p_rope` turns half of the pairs, and none slowly, as Anson et al. do (arXiv 2505.17083). Their base is a
      quarter of the training length. The default here is a sixteenth, so that training sees every pair turn in full.
    - `ntk` is `rope`, with its base raised for sequences longer than `length`.
    - `alibi` lowers a logit in proportion to its distance (Press et al., arXiv 2108.12409). The slopes are
      2^(-8h / heads) for any number of heads, where the authors have a rule of their own between powers of two.
    - `logn` is `p_rope`, with logits multiplied by s ln(n), where the query sees n keys and each head learns its s
      (Nakanishi, arXiv 2501.19399). s starts at 1 / ln(length).
    """

    def __init__(
        self, scheme: Scheme, *, heads: int, size: int, length: int, base: float | None, fraction: float | None
    ) -> None:
        super().__init__()
        self.scheme = scheme
        self.heads = heads
        self.size = size
        self.length = length
        self.partial = scheme in ("p_rope", "logn")
        self.base = base or (max(2, length / 16) if self.partial else 10_000)
        share = 0 if scheme in ("none", "alibi") else fraction or (0.5 if self.partial else 1)
        self.pairs = int(size * share / 2)
        if scheme == "logn":
            self.sharpness = nn.Parameter(torch.full((heads,), 1 / math.log(max(2, length))))

    def forward(
        self, q: Tensor, k: Tensor, positions: Tensor, length: int | None, causal: bool
    ) -> tuple[Tensor, Tensor]:
        """Rotate and scale q and k, [batch, heads, tokens, head size].

        `positions` is [batch or 1, tokens]. `length` is that of the full sequence, if it does not end with these.
        """
        if self.pairs:
            angles = positions[:, None, :, None] * self._frequencies(positions, length)
            cos = angles.cos().to(q.dtype)
            sin = angles.sin().to(q.dtype)
            q = _turn(q, cos, sin)
            k = _turn(k, cos, sin)
        if self.scheme == "logn":
            seen = (positions + 1 if causal else _full_lengths(positions, length)).clamp(min=1).to(self.sharpness.dtype)
            q = (q * (self.sharpness[:, None, None] * seen.log()[:, None, :, None])).to(q.dtype)
        return q, k

    def slopes(self, device: torch.device) -> Tensor | None:
        """ALiBi's slopes, [heads], or None under another scheme."""
        if self.scheme != "alibi":
            return None
        return 2 ** (torch.arange(1, self.heads + 1, device=device) * (-8 / self.heads))

    def _frequencies(self, positions: Tensor, length: int | None) -> Tensor:
        """The angle by which each pair turns at each step. It is in float64, since float32 drifts in long sequences."""
        steps = torch.arange(0, -self.pairs, -1, dtype=torch.float64, device=positions.device)
        exponents = steps / (max(1, self.pairs - 1) if self.partial else self.pairs)
        if self.scheme != "ntk":
            return self.base**exponents
        total = _full_lengths(positions, length)
        stretch = (total.double() / self.length).clamp(min=1) ** (self.size / max(1, self.size - 2))
        return (self.base * stretch[:, None, :, None]) ** exponents


def rotate(x: Tensor, angles: Tensor) -> Tensor:
    """Turn channels i and i + n by the i-th of n angles. The channels from 2n on are left as they are."""
    return _turn(x, angles.cos().to(x.dtype), angles.sin().to(x.dtype))


def _full_lengths(positions: Tensor, length: int | None) -> Tensor:
    """The length of each full sequence, [batch or 1, 1]."""
    return positions.new_full((len(positions), 1), length) if length else positions.amax(1, keepdim=True) + 1


def _turn(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    pairs = cos.shape[-1]
    first, second, rest = x.split([pairs, pairs, x.shape[-1] - 2 * pairs], dim=-1)
    return torch.cat([first * cos - second * sin, first * sin + second * cos, rest], dim=-1)
