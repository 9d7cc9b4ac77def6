"""Running a model behind demonstrations: to label texts, and to write new ones."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from functools import partial

import numpy as np
import torch

from lcx.generation.loop import sample
from lcx.generation.model import Tokens, require_fits
from lcx.memory.costs import Costs
from lcx.memory.policy import Policy
from lcx.models.planted_order import PlantedOrder
from lcx.models.pretrained import Pretrained
from lcx.models.pretrained.exact_logits import exact_logits
from lcx.tasks.icl import compressed
from lcx.tasks.icl.label_tree import SMALL_TREE, LabelTree, Wanted
from lcx.tasks.icl.prefix_cache import PackedQueries, PrefixCache
from lcx.tasks.icl.prompts import Blocks, Demonstration, Prompter

MARGIN = 8  # tokens, since another order, or a probe, may take a few more


class Reader(ABC):
    """What the methods ask of a model."""

    skips_labels = False
    """Whether `ask` makes use of its `offsets`."""

    @abstractmethod
    def ask(self, prompts: Sequence[Blocks], texts: Sequence[str], offsets: np.ndarray | None = None) -> np.ndarray:
        """The labels' log-probabilities, [texts, labels], as the mean over the `prompts`.

        `offsets` are as for `LabelTree.log_probabilities`.
        """

    @abstractmethod
    def write(self, blocks: Blocks, count: int, temperature: float, random: torch.Generator) -> list[str]:
        """`count` texts that might follow the demonstrations. One that is broken is empty."""


class LanguageModelReader(Reader):
    """A pretrained model. It keeps the cache of the latest prompts.

    Args:
        model: The model.
        prompter: It has the template and the labels' tokens.
        length: Roughly the tokens of a prompt.
        pack: About the most tokens of queries and labels in one pass.
        skip_labels: Whether to skip the labels that cannot win.
    """

    def __init__(self, model: Pretrained, prompter: Prompter, *, length: int, pack: int, skip_labels: bool) -> None:
        self.model = model
        self.prompter = prompter
        self.pack = pack
        self.tree = LabelTree(prompter.labels)
        self.skips_labels = skip_labels and not self.tree.is_small
        self.prefixes: defaultdict[int | str, PrefixCache] = defaultdict(
            partial(PrefixCache, model, model.base.network.device, length)
        )
        """One for each of the prompts that are averaged, and one for those with blank texts."""

    def ask(self, prompts: Sequence[Blocks], texts: Sequence[str], offsets: np.ndarray | None = None) -> np.ndarray:
        offsets = offsets if self.skips_labels else None
        readings = []
        for place, blocks in enumerate(prompts):
            pieces, tails = self.prompter.prompt(blocks, texts)
            prefixes = self.prefixes[place if any(texts) else "blank"]
            readings.append((prefixes, prefixes.read(pieces), tails))
        found = []
        with self._exact_labels():
            for pack in self._packs(tails, self.tree.tokens_to_read if offsets is None else SMALL_TREE):
                packed = [PackedQueries(prefixes, prefix, own[pack], self.tree) for prefixes, prefix, own in readings]
                own_offsets = None if offsets is None else offsets[pack]
                found.append(self.tree.log_probabilities(partial(_mean, packed), len(tails[pack]), own_offsets))
        return np.concatenate(found)

    def write(self, blocks: Blocks, count: int, temperature: float, random: torch.Generator) -> list[str]:
        prompter = self.prompter
        ended = [text + prompter.template.end_of_text for block in blocks for text, _ in block]
        longest = 2 + max(map(len, prompter.encode_all(ended)))
        prefixes = self.prefixes[0]
        prefix = prefixes.read(prompter.probe_prompt(blocks))
        replies = prefixes.generate(
            prefix, count, longest, lambda logits: sample(logits.cpu(), temperature, random), prompter.ends
        )
        return list(map(prompter.text_of, replies))

    def ask_from_memory(self, blocks: Blocks, texts: Sequence[str], policy: Policy, costs: Costs) -> np.ndarray:
        """As `ask`, behind demonstrations that `policy` has compressed."""
        prompt = self.prompter.prompt(blocks, texts)
        with self._exact_labels():
            return compressed.log_probabilities(self.model, policy, prompt, self.prompter.labels, costs)

    def full_cache_bytes(self, blocks: Blocks, texts: Sequence[str]) -> int:
        """What `ask_from_memory` would hold with no policy."""
        prompt = self.prompter.prompt(blocks, texts)
        return compressed.full_cache_bytes(self.prefixes[0].read(prompt.pieces))

    def tokens_needed(self, demonstrations: Sequence[Demonstration], query: str) -> int:
        """The room in the model's window that the query takes behind these demonstrations."""
        pieces, (tail,) = self.prompter.prompt([demonstrations], [query])
        return sum(map(len, pieces)) + len(tail) + max(map(len, self.prompter.labels)) + MARGIN

    def require_room(self, demonstrations: Sequence[Demonstration], texts: Sequence[str]) -> None:
        """Refuse a prompt that would not fit the model's window with the longest of `texts` behind it."""
        sizes = list(map(len, self.prompter.encode_all(texts)))
        longest = texts[sizes.index(max(sizes))]

        def needed(shots: int) -> int:
            return self.tokens_needed(demonstrations[:shots], longest)

        if self.model.window and (total := needed(len(demonstrations))) > self.model.window:
            fitting = bisect_right(range(1, len(demonstrations)), self.model.window, key=needed)
            query = f"the longest query ({longest[:40]!r}, {max(sizes):,} tokens)"
            remedy = f"At most {fitting} shots fit." if fitting > 1 else "Shorten that text, or choose another model."
            require_fits(self.model, total, f"task.shots={len(demonstrations)} with {query}", remedy)

    def _packs(self, tails: Sequence[Tokens], label_tokens: int) -> Iterator[slice]:
        first = 0
        size = 0
        for place, tail in enumerate(tails):
            size += len(tail) + label_tokens
            if size > self.pack and place > first:
                yield slice(first, place)
                first = place
                size = len(tail) + label_tokens
        yield slice(first, len(tails))

    def _exact_labels(self) -> AbstractContextManager[None]:
        return exact_logits(self.model.base.network, self.tree.vocabulary)


class PlantedReader(Reader):
    """The stand-in of the positive control, which reads the demonstrations as they are."""

    def __init__(self, model: PlantedOrder) -> None:
        self.model = model

    def ask(self, prompts: Sequence[Blocks], texts: Sequence[str], offsets: np.ndarray | None = None) -> np.ndarray:
        return np.mean([self.model([each for block in blocks for each in block], texts) for blocks in prompts], 0)

    def write(self, blocks: Blocks, count: int, temperature: float, random: torch.Generator) -> list[str]:
        return self.model.write([each for block in blocks for each in block], count, random)


def _mean(packed: Sequence[PackedQueries], wanted: Wanted) -> np.ndarray:
    return np.mean([each.read(wanted) for each in packed], 0)
