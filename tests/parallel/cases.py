"""What a rank does in the tests of attention. It is a module of its own so that other processes can import it."""

from dataclasses import dataclass, field, replace

import torch

from lcx.core.mixer import Context


@dataclass(frozen=True)
class Case:
    length: int
    causal: bool = True
    heads: int = 4
    key_heads: int = 4
    size: int = 8
    rules: dict = field(default_factory=dict)

    def tensors(self):
        """q, k, v and the output's gradient, as [batch, length, heads, size]."""
        random, counts = torch.Generator().manual_seed(0), (self.heads, self.key_heads, self.key_heads, self.heads)
        return [torch.randn(2, self.length, n, self.size, generator=random, dtype=torch.float64) for n in counts]


def attend(split_sequence, traffic, case):
    """The whole output and gradients, as this rank puts them together, and what its forward pass sent."""
    part = split_sequence(case.length, causal=case.causal)
    *inputs, dout = (part.take(each).transpose(1, 2) for each in case.tensors())
    inputs = [each.requires_grad_() for each in inputs]
    out = part.context(Context()).attend(*inputs, causal=case.causal, **case.rules)[0]
    forward = replace(traffic)
    results = out.detach(), *torch.autograd.grad(out, inputs, dout)
    return [part.join(each.transpose(1, 2)) for each in results], forward
