"""The checks of a memory policy, on a stand-in for a model whose outputs show which tokens each head has read."""

from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from lcx.config.schema import Config
from lcx.core.mixer import Context
from lcx.data.text.tokenizer import Bytes
from lcx.generation.prompt_format import PromptFormat
from lcx.memory import LayerPrefill, ScoringPolicy
from lcx.memory.memory import Memory
from lcx.memory.policy import FULL, Policy
from lcx.run.build import Builder
from lcx.testing.asserts import Checks, require, require_close

LAYERS = 3
HEADS = 4
KEY_HEADS = 2
CONTEXT = 120
FOLLOWING = 8
LENGTH = CONTEXT + FOLLOWING  # and the size of a head, which has a channel for each position
KEEP = 0.25


def checks(config: Config) -> Checks:
    policy = Builder(config).memory or FULL
    chosen = (full_budget, forks, batches) if policy is FULL else (full_budget, budget, forks, batches)
    return {check.__name__: partial(check, policy, Probe()) for check in chosen}


class Probe:
    """Attention layers with random queries and keys. Each value is one-hot, so an output is its attention weights."""

    def __init__(self) -> None:
        generator = torch.Generator().manual_seed(0)
        self.tokens = torch.randint(256, (LENGTH,), generator=generator)
        self.queries = torch.randn(LAYERS, HEADS, 256, LENGTH, generator=generator)
        self.keys = torch.randn(LAYERS, KEY_HEADS, 256, LENGTH, generator=generator)

    def __call__(self, tokens: Tensor, ctx: Context, last: int) -> Tensor:
        """In the place of logits, the `last` tokens' attention weights: [batch, last, layers, heads, positions]."""
        assert ctx.positions is not None
        v = F.one_hot(ctx.positions % LENGTH, LENGTH).float()[:, None].repeat(1, KEY_HEADS, 1, 1)
        queries, keys = (each[:, :, tokens].transpose(1, 2) for each in (self.queries, self.keys))
        weights = torch.stack([ctx.attend(q, k, v, causal=True)[0] for q, k in zip(queries, keys, strict=True)])
        return weights.permute(1, 3, 0, 2, 4)[:, -last:]

    def compressed(self, policy: Policy) -> Memory:
        """The policy's memory of the context."""
        prompt_format = PromptFormat.plain(Bytes())
        return policy.read(self, self.tokens[:CONTEXT], room=FOLLOWING, prompt_format=prompt_format)

    def weights(self, memory: Memory) -> Tensor:
        """The attention weights of the tokens after the context, [following, layers, heads, positions]."""
        return memory.feed(self.tokens[CONTEXT:], FOLLOWING)


def full_budget(policy: Policy, probe: Probe) -> None:
    """With keep=1, the policy gives what the full cache does, unless for its quantisation."""
    found = probe.weights(probe.compressed(policy.with_keep(1).with_options(bits=None)))
    expected = probe.weights(probe.compressed(FULL))
    complaint = "with keep=1, attention differs from the full cache's. Drop nothing then, and change no key or value"
    require_close(found, expected, complaint, 1e-5)


def budget(policy: Policy, probe: Probe) -> None:
    """Heads read no more of the context than their budget, on average. The first layers may be left dense."""
    memory = probe.compressed(policy.with_keep(KEEP))
    held = memory.held()
    if held.kv + held.host <= probe.compressed(_KeepsFirst(keep=KEEP)).held().kv:
        return  # however many tokens it has merged into each value
    counts = (probe.weights(memory)[..., :CONTEXT] != 0).sum(-1).double().mean((0, 2))  # by layer
    dense_layers = int((counts[:-1] == CONTEXT).cumprod(0).sum())
    count = counts[dense_layers:].mean()
    require(count <= KEEP * LENGTH, f"with keep={KEEP}, a head reads {count:.0f} of {CONTEXT} tokens. See `budget`")


def forks(policy: Policy, probe: Probe) -> None:
    """One question leaves no trace for the next that is asked of the same context."""
    memory = probe.compressed(policy.with_keep(KEEP))
    first = probe.weights(memory.fork())
    memory.fork().feed(probe.tokens[:FOLLOWING])
    complaint = "a question changes the answer to the next. A layer's `fork` must copy what is changed in place"
    require_close(probe.weights(memory.fork()), first, complaint, 1e-5)


def batches(policy: Policy, probe: Probe) -> None:
    """Questions of different lengths that are answered side by side each get what they would alone."""
    memory = probe.compressed(policy.with_keep(KEEP))
    questions = [probe.tokens[:3], probe.tokens[10:17], probe.tokens[20:25]]
    together = memory.feed_batch([memory.fork() for _ in questions], questions, FOLLOWING)
    alone = [memory.fork().feed(question, FOLLOWING) for question in questions]
    complaint = "the questions of a batch change one another's answers. A layer's forks must share nothing that changes"
    require_close(torch.cat(together), torch.cat(alone), complaint, 1e-5)


class _KeepsFirst(ScoringPolicy):
    """A yardstick for the bytes that a budget's worth of tokens takes."""

    def score(self, layer: LayerPrefill) -> Tensor:
        return -layer.positions
