"""Labelling queries behind demonstrations that a memory policy has compressed."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from lcx.generation.model import Tokens
from lcx.generation.prompt_format import PromptFormat
from lcx.memory.costs import Costs
from lcx.memory.memory import Memory, MixerMemory
from lcx.memory.policy import Policy
from lcx.models.pretrained import Pretrained
from lcx.tasks.icl.prefix_cache import LabelTree
from lcx.tasks.icl.prompts import Prompt


@torch.inference_mode()
def log_probabilities(
    model: Pretrained, policy: Policy, prompt: Prompt, labels: Sequence[Tokens], costs: Costs
) -> Tensor:
    """Each label's log-probability, [queries, labels]. A policy may choose by query, so they go one by one."""
    tensor = partial(torch.tensor, dtype=torch.int64, device=model.base.network.device)
    tokens = tensor([token for piece in prompt.pieces for token in piece])
    tree = LabelTree(labels)
    room = _room(prompt, labels)
    form = PromptFormat.of(model.tokenizer, chat=model.chat_template)
    memory = policy.read(model, tokens, costs, room=room, protected=len(form.opening), prompt_format=form)
    costs.add_held(memory)

    def score(asked: Memory, tail: Tokens) -> Tensor:
        steps = [asked.feed(tensor(tail)), *(asked.fork().feed(tensor(stem), len(stem)) for stem in tree.stems)]
        log_p = torch.cat(steps).log_softmax(-1)
        return torch.stack([log_p[places, label].double().sum() for label, places in tree.paths])

    with costs.decoding(memory, steps=sum(len(tail) + len(tree.tokens) for tail in prompt.tails)):
        return torch.stack([score(memory.fork(), tail) for tail in prompt.tails]).cpu()


def full_cache_bytes(model: Pretrained, prompt: Prompt, labels: Sequence[Tokens]) -> int:
    """The bytes of the uncompressed demonstrations, with the room for a query that a policy's cache has too."""
    tokens = [token for piece in prompt.pieces for token in piece] + [0] * _room(prompt, labels)
    return MixerMemory.after(model, torch.tensor(tokens, device=model.base.network.device), room=0).held().kv


def _room(prompt: Prompt, labels: Sequence[Tokens]) -> int:
    return max(map(len, prompt.tails)) + max(map(len, labels))
