"""Scoring a language model through a memory policy."""

import torch
from torch import Tensor

from lcx.generation.model import LanguageModel
from lcx.generation.prompt_format import PromptFormat
from lcx.memory.costs import Costs, clock
from lcx.memory.policy import Policy


def through_memory(
    model: LanguageModel, policy: Policy, prompt_format: PromptFormat, inputs: Tensor, targets: int, costs: Costs
) -> Tensor:
    """The logits after the last tokens of each of [batch, length], when those before them have been compressed.

    They are those that have `targets`, but at most half of the sequence.
    """
    count, logits = min(targets, inputs.shape[1] // 2), []
    for tokens in inputs:
        with costs.prefilling(len(tokens) - count):
            read = policy.prefill(model, tokens[:-count], room=count, prompt_format=prompt_format)
        with costs.compressing():
            memory = policy.compress(read)
        del read
        began, moved = clock(), memory.bytes_moved
        logits.append(memory.feed(tokens[-count:], count))
        costs.add_decoding(count, clock() - began, memory.bytes_moved - moved)
        costs.add_held(memory)
    return torch.stack(logits)
