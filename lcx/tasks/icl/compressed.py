"""Labelling queries behind demonstrations that a memory policy has compressed."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from lcx.generation.prompt_format import PromptFormat
from lcx.memory.costs import Costs, clock
from lcx.memory.memory import Memory
from lcx.memory.policy import Policy
from lcx.models.pretrained import Pretrained
from lcx.tasks.icl.prompts import Prompt, Tokens
from lcx.tasks.icl.reader import LabelTree


@torch.inference_mode()
def log_probabilities(
    model: Pretrained, policy: Policy, prompt: Prompt, labels: Sequence[Tokens], costs: Costs
) -> Tensor:
    """[queries, labels]. The prompt is compressed once, but a policy may choose by query, so they go one by one."""
    tensor = partial(torch.tensor, dtype=torch.int64, device=model.base.network.device)
    tokens, tree = tensor([token for piece in prompt.pieces for token in piece]), LabelTree(labels)
    room, prompt_format = (
        max(map(len, prompt.tails)) + max(map(len, labels)),
        PromptFormat.of(model.tokenizer, chat=model.chat_template),
    )
    with costs.prefilling(len(tokens)):
        read = policy.prefill(
            model, tokens, room=room, protected=len(prompt_format.opening), prompt_format=prompt_format
        )
    with costs.compressing():
        memory = policy.compress(read)
    del read
    costs.add_held(memory)

    def score(asked: Memory, tail: Tokens) -> Tensor:
        steps = [asked.feed(tensor(tail)), *(asked.fork().feed(tensor(stem), len(stem)) for stem in tree.stems)]
        log_p = torch.cat(steps).log_softmax(-1)
        return torch.stack([log_p[places, label].double().sum() for label, places in tree.paths])

    began, moved = clock(), memory.bytes_moved
    found = torch.stack([score(memory.fork(), tail) for tail in prompt.tails]).cpu()
    steps = sum(len(tail) + len(tree.tokens) for tail in prompt.tails)
    costs.add_decoding(steps, clock() - began, memory.bytes_moved - moved)
    return found
