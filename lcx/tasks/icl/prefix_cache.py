"""A language model behind a long prompt, which it reads once for many continuations."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lcx.core.mixer import Attend, Cache, Context
from lcx.generation.loop import Replies, generate
from lcx.generation.model import Tokens
from lcx.kernels.attention import attention, merge
from lcx.tasks.icl.label_tree import ROOT, LabelTree, Wanted


class Prefix(NamedTuple):
    piece: Tokens
    """The last of the pieces that it consists of."""
    length: int
    cache: Cache
    logits: Tensor
    """The logits of the next token, [vocabulary]."""


class PrefixCache:
    """The cache after each piece of the latest prompt. The next prompt is read from the first piece that differs.

    A piece is always read whole and by itself, so that no result depends on the prompts that came before.
    """

    def __init__(self, model: nn.Module, device: torch.device, length: int) -> None:
        self.model = model
        self.length = length
        self.tensor = partial(torch.tensor, dtype=torch.int64, device=device)
        self.chain: list[Prefix] = []

    @torch.inference_mode()
    def read(self, pieces: Sequence[Tokens]) -> Prefix:
        for place, piece in enumerate(pieces):
            if place < len(self.chain) and self.chain[place].piece == piece:
                continue
            del self.chain[place:]
            cache, length = (self.chain[-1].cache.fork(), self.chain[-1].length) if place else (Cache(self.length), 0)
            logits = self.model(self.tensor([piece]), Context(cache=cache), 1)[0, 0]
            self.chain.append(Prefix(piece, length + len(piece), cache, logits))
        return self.chain[len(pieces) - 1]

    @torch.inference_mode()
    def generate(
        self,
        prefix: Prefix,
        count: int,
        max_new_tokens: int,
        sample: Callable[[Tensor], Tensor],
        is_done: Callable[[Tokens], bool],
    ) -> list[Tokens]:
        """`count` continuations, side by side behind one copy of the prefix."""
        cache = replace(prefix.cache.fork(), keeps_all=True)
        owners: list[int] = []

        def next_tokens(unfinished: Replies) -> Tensor:
            if not any(unfinished.values()):
                return sample(prefix.logits.expand(count, -1))
            owners.extend(unfinished)
            positions = self.tensor([[prefix.length + len(reply) - 1 for reply in unfinished.values()]])
            ctx = Context(positions=positions, cache=cache, attend=partial(_attend_apart, self.tensor(owners)))
            return sample(self.model(self.tensor([[reply[-1] for reply in unfinished.values()]]), ctx)[0])

        return list(generate(next_tokens, range(count), max_new_tokens, lambda _, reply: is_done(reply)).values())


class PackedQueries:
    """Queries side by side behind one prefix, each with as much of the labels' tree behind it as is asked for.

    Args:
        prefixes: It has the model.
        prefix: What all queries see.
        tails: Each query's tokens.
        tree: The labels.
    """

    def __init__(self, prefixes: PrefixCache, prefix: Prefix, tails: Sequence[Tokens], tree: LabelTree) -> None:
        self.model = prefixes.model
        self.tensor = prefixes.tensor
        self.start = prefix.length
        self.tails = tails
        self.tree = tree
        self.cache = replace(prefix.cache.fork(), keeps_all=True)
        self.owners: list[int] = []
        """The query of each token that has been read behind the prefix."""
        self.slots: dict[tuple[int, int], int] = {}
        """The places of the labels' tokens among those, by their query and node."""

    @torch.inference_mode()
    def read(self, wanted: Wanted) -> np.ndarray:
        """One pass of the model, as `label_tree.Read` describes it."""
        tokens: list[int] = []
        positions: list[int] = []
        lasts: list[int] = []
        ancestors: list[tuple[int, int]] = []
        for query, node in wanted:
            whole = [*self.tails[query], *self.tree.nodes[node]]
            first = 0 if node == ROOT else len(whole) - 1
            if node != ROOT:
                self.slots[query, node] = len(self.owners)
                ancestors += [(len(tokens), self.slots[query, each]) for each in self.tree.lineage(node)]
            tokens += whole[first:]
            positions += range(self.start + first, self.start + len(whole))
            self.owners += [query] * (len(whole) - first)
            lasts.append(len(tokens) - 1)
        attend = partial(_attend_apart, self.tensor(self.owners))
        if ancestors:
            of_labels = set(self.slots.values())
            is_query = self.tensor([slot not in of_labels for slot in range(len(self.owners))])
            attend = partial(_attend_to_ancestors, attend, is_query, self.tensor(ancestors))
        ctx = Context(positions=self.tensor([positions]), cache=self.cache, attend=attend)
        logits = self.model(self.tensor([tokens]), ctx, self.tensor(lasts))[0]
        log_p = logits[:, self.tensor(self.tree.vocabulary)] - logits.logsumexp(-1, keepdim=True)
        return log_p.cpu().double().numpy()


def _attend_apart(owners: Tensor, q: Tensor, k: Tensor, v: Tensor, **rules: Any) -> tuple[Tensor, Tensor]:
    """The last keys have `owners`, and the others are the prefix. A token sees the prefix and its owner's tokens."""
    owners = owners.to(q.device)
    k_segments = F.pad(owners, (k.shape[2] - len(owners), 0), value=-1)
    return attention(q, k, v, **{**rules, "q_segments": owners[-q.shape[2] :], "k_segments": k_segments})


def _attend_to_ancestors(
    attend: Attend, is_query: Tensor, ancestors: Tensor, q: Tensor, k: Tensor, v: Tensor, **rules: Any
) -> tuple[Tensor, Tensor]:
    """As `attend`, but of the labels' tokens each sees only its own ancestors, and itself.

    Args:
        attend: Attention to the prefix and a token's own query.
        is_query: For each key behind the prefix: 1 if it is a query's, and 0 if a label's.
        ancestors: Pairs of a place in `q` and the place of a label's token behind the prefix, [pairs, 2].
        q, k, v, rules: As for the attention primitive.
    """
    past = k.shape[2] - len(is_query)
    trunk = attend(q, k, v, **{**rules, "key_mask": F.pad(is_query.to(q.device), (past, 0), value=1) == 1})
    viewers, slots = ancestors.to(q.device).T.contiguous()
    seen = past + slots
    rules |= {
        "q_segments": torch.arange(q.shape[2], device=q.device),
        "k_segments": viewers,
        "k_positions": rules["k_positions"][:, seen],
        "sink_logits": None,  # the trunk has counted them
    }
    return merge([trunk, attention(q, k[:, :, seen], v[:, :, seen], **rules)])
