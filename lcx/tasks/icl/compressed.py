"""Labelling queries behind demonstrations that a memory policy has compressed."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch

from lcx.attention.cache import KVCache
from lcx.core.mixer import Cache
from lcx.generation.model import Tokens
from lcx.generation.prompt_format import PromptFormat
from lcx.memory.costs import Costs
from lcx.memory.memory import Memory
from lcx.memory.policy import Policy
from lcx.models.pretrained import Pretrained
from lcx.tasks.icl.label_tree import ROOT, LabelTree
from lcx.tasks.icl.prefix_cache import Prefix
from lcx.tasks.icl.prompts import Prompt


@torch.inference_mode()
def log_probabilities(
    model: Pretrained, policy: Policy, prompt: Prompt, labels: Sequence[Tokens], costs: Costs
) -> np.ndarray:
    """Each label's log-probability, [queries, labels]. A policy may choose by query, so they go one by one."""
    tensor = partial(torch.tensor, dtype=torch.int64, device=model.base.network.device)
    tokens = tensor([token for piece in prompt.pieces for token in piece])
    tree = LabelTree(labels)
    room = max(map(len, prompt.tails)) + max(map(len, labels))
    form = PromptFormat.of(model.tokenizer, chat=model.chat_template)
    memory = policy.read(model, tokens, costs, room=room, protected=len(form.opening), prompt_format=form)
    costs.add_held(memory)

    lineages = [tree.lineage(node) for node in range(len(tree.nodes))]
    parents = {node for lineage in lineages for node in lineage[:-1]}
    leaves = [node for node in range(1, len(tree.nodes)) if node not in parents]

    def score(asked: Memory, tail: Tokens) -> np.ndarray:
        """A policy keeps one sequence, so the way to each leaf is read from the root."""
        logits = {ROOT: asked.feed(tensor(tail))[0]}
        for leaf in leaves:
            stem = tree.nodes[leaf]
            logits |= zip(lineages[leaf], asked.fork().feed(tensor(stem), len(stem)), strict=True)
        log_p = torch.stack([logits[node] for node in range(len(tree.nodes))]).log_softmax(-1)
        return tree.log_probabilities(lambda _: log_p[:, tree.vocabulary].cpu().double().numpy(), 1)[0]

    stem_tokens = sum(len(tree.nodes[leaf]) for leaf in leaves)
    with costs.decoding(memory, steps=sum(len(tail) + stem_tokens for tail in prompt.tails)):
        return np.stack([score(memory.fork(), tail) for tail in prompt.tails])


def full_cache_bytes(prefix: Prefix) -> int:
    """The bytes of the uncompressed demonstrations. As in a policy's cache, no room for a query is among them."""
    total = 0
    for mixer, state in prefix.cache.states.items():
        if isinstance(state, KVCache):
            total += state.k.nbytes + state.v.nbytes + state.positions.nbytes
        else:
            total += Cache(0, {mixer: state}).nbytes
    return total
