"""A language model behind a long prompt, which it reads once for many continuations."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from lcx.core.mixer import Cache, Context
from lcx.generation.loop import Replies, generate
from lcx.generation.model import Tokens
from lcx.kernels.attention import attention, merge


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

    def __init__(self, model: nn.Module, device: torch.device, length: int, pack: int) -> None:
        """`pack` is about the most tokens of queries and labels in one pass."""
        self.model = model
        self.length = length
        self.pack = pack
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
    def log_probabilities(self, prefix: Prefix, tails: Sequence[Tokens], labels: Sequence[Tokens]) -> Tensor:
        """The log-probability of each whole label after the prefix and each tail, [tails, labels]."""
        tree = LabelTree(labels)
        packs = [list[Tokens]()]
        size = 0
        for tail in tails:
            if (size := size + len(tail) + len(tree.tokens)) > self.pack and packs[-1]:
                packs.append([])
                size = len(tail) + len(tree.tokens)
            packs[-1].append(tail)
        return torch.cat([self._score_pack(prefix, pack, tree) for pack in packs])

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
            ctx = Context(positions=positions, cache=cache, attend=partial(_attend_apart, self.tensor(owners), None))
            return sample(self.model(self.tensor([[reply[-1] for reply in unfinished.values()]]), ctx)[0])

        return list(generate(next_tokens, range(count), max_new_tokens, lambda _, reply: is_done(reply)).values())

    def _score_pack(self, prefix: Prefix, tails: Sequence[Tokens], tree: "LabelTree") -> Tensor:
        tokens, positions, owners, branches, kept = (list[int]() for _ in range(5))
        for owner, tail in enumerate(tails):
            tokens += tail + tree.tokens
            positions += [*range(len(tail)), *(len(tail) + depth for depth in tree.depths)]
            owners += [owner] * (len(tail) + len(tree.tokens))
            branches += [0] * len(tail) + [1 + owner * len(tree.stems) + stem for stem in tree.branches]
            kept += range(len(tokens) - len(tree.tokens) - 1, len(tokens))
        attend = partial(_attend_apart, self.tensor(owners), self.tensor(branches) if tree.tokens else None)
        ctx = Context(positions=prefix.length + self.tensor([positions]), cache=prefix.cache.fork(), attend=attend)
        logits = self.model(self.tensor([tokens]), ctx, self.tensor(kept))[0].unflatten(0, (len(tails), -1))
        totals = logits.logsumexp(-1)
        steps = [logits[:, places, label] - totals[:, places] for label, places in tree.paths]
        return torch.stack([each.double().sum(1) for each in steps], 1).cpu()


class LabelTree:
    """The labels' tokens that have to be read: all but their last, as stems that each stand behind the query."""

    def __init__(self, labels: Sequence[Tokens]) -> None:
        fronts = sorted(label[:-1] for label in labels)
        self.stems = [stem for stem, later in pairwise([*fronts, []]) if stem and later[: len(stem)] != stem]
        self.tokens = [token for stem in self.stems for token in stem]
        self.depths = [depth for stem in self.stems for depth in range(len(stem))]
        self.branches = [branch for branch, stem in enumerate(self.stems) for _ in stem]
        starts = list(zip(self.stems, accumulate(map(len, self.stems), initial=1), strict=False))
        self.paths: list[tuple[Tokens, list[int]]] = []
        """Each label, with the places that predict its tokens. 0 is the query's last token, and 1 the first stem's."""
        for label in labels:
            start = next((start for stem, start in starts if stem[: len(label) - 1] == label[:-1]), 0)
            self.paths.append((label, [0, *range(start, start + len(label) - 1)]))


def _attend_apart(
    owners: Tensor, branches: Tensor | None, q: Tensor, k: Tensor, v: Tensor, **rules: Any
) -> tuple[Tensor, Tensor]:
    """The last keys have `owners`, and the others are the prefix. A token sees the prefix and its owner's tokens.

    Of those it sees only the trunk, whose branch is 0, and its own branch.
    """
    past = k.shape[2] - len(owners)
    owners = owners.to(q.device)
    rules |= {"q_segments": owners[-q.shape[2] :], "k_segments": F.pad(owners, (past, 0), value=-1)}
    if branches is None:
        return attention(q, k, v, **rules)
    branches = branches.to(q.device)
    trunk = attention(q, k, v, **{**rules, "key_mask": F.pad(branches, (past, 0)) == 0})
    rules |= {"q_segments": branches, "k_segments": branches, "key_mask": branches > 0}
    return merge(
        [trunk, attention(q, k[:, :, past:], v[:, :, past:], **{**rules, "k_positions": rules["q_positions"]})]
    )
