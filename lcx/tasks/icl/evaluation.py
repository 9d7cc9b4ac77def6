"""Asking the model about orders of the demonstrations. Every answer goes through the run's cache."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from lcx.core.errors import RunError
from lcx.core.result_cache import ResultCache
from lcx.core.seeds import derive_seed
from lcx.data.labelled.rows import gist
from lcx.data.labelled.spec import Examples, LabelledSpec
from lcx.generation.loop import sample
from lcx.generation.model import require_fits
from lcx.memory.costs import Costs
from lcx.memory.policy import Policy
from lcx.models.pretrained import Pretrained
from lcx.models.pretrained.exact_logits import exact_logits
from lcx.tasks.icl import compressed
from lcx.tasks.icl.hido import Order
from lcx.tasks.icl.prefix_cache import PrefixCache
from lcx.tasks.icl.prompts import Blocks, Prompter

MARGIN = 8  # tokens, since another order, or a probe, may take a few more
ATTEMPTS = 3
SPARE = 1.25
"""How many probes are begun for each that is wanted."""


class NoProbeError(RunError):
    pass


class OrderEvaluator:
    """Has the model label texts, and write probes, behind a given order of the demonstrations."""

    def __init__(
        self, model: Pretrained, spec: LabelledSpec, prompter: Prompter, cache: ResultCache, pack: int
    ) -> None:
        self.model = model
        self.spec = spec
        self.prompter = prompter
        self.cache = cache
        device = model.base.network.device
        self.prefixes, self.blank_prefixes = (PrefixCache(model, device, spec.length, pack) for _ in range(2))
        self.probes_begun = self.probes_dropped = 0

    def blocks(self, order: Order) -> Blocks:
        return [[(self.spec.texts[at], self.spec.labels[at]) for at in block] for block in order]

    def answers(self, order: Order, texts: Sequence[str]) -> np.ndarray:
        """The log-probabilities, [texts, labels], scaled to add up to 1 over the labels."""
        work = partial(self._ask, self.prefixes, self.blocks(order), texts)
        return np.array(self.cache.get_or_compute(["answers", order, texts], work))

    def answers_from_memory(self, order: Order, texts: Sequence[str], policy: Policy) -> tuple[np.ndarray, Costs]:
        def ask() -> tuple[list[list[float]], Costs]:
            prompt = self.prompter.prompt(self.blocks(order), texts)
            costs = Costs()
            with self._exact_labels():
                log_p = compressed.log_probabilities(self.model, policy, prompt, self.prompter.labels, costs)
            return _scaled(log_p), costs

        log_p, costs = self.cache.get_or_compute(["answers from memory", order, texts], ask)
        return np.array(log_p), Costs(costs)

    def full_cache_bytes(self, order: Order, texts: Sequence[str]) -> int:
        """What `answers_from_memory` would hold with no policy."""

        def measure() -> int:
            prompt = self.prompter.prompt(self.blocks(order), texts)
            return compressed.full_cache_bytes(self.model, prompt, self.prompter.labels)

        return self.cache.get_or_compute(["full cache bytes", order, texts], measure)

    def prior(self, order: Order) -> np.ndarray:
        """The log-probabilities for an empty query, behind the same labels with no texts."""
        blanks = [[("", label) for _, label in block] for block in self.blocks(order)]
        return np.array(
            self.cache.get_or_compute(["prior", blanks], partial(self._ask, self.blank_prefixes, blanks, [""]))
        )[0]

    def write_probes(self, orders: Sequence[Order], count: int, temperature: float, seed: int) -> Examples:
        """Examples that the model writes behind these orders. One that is broken, or a copy of another, is dropped.

        Its label is drawn from the model's chances among the labels, where the paper lets the model write it freely.
        """
        known = {gist(text) for text in self.spec.texts}
        probes = Examples([], [])
        for attempt in range(ATTEMPTS):
            share = math.ceil(SPARE * (count - len(probes.texts)) / len(orders))
            written = []
            for place, order in enumerate(orders):
                how = order, share, temperature, derive_seed(seed, attempt, place)
                written.append(self.cache.get_or_compute(["probes", *how], partial(self._write, *how)))
            for text, label in (probe for turn in zip(*written, strict=True) for probe in turn):
                self.probes_begun += 1
                if not text or gist(text) in known:
                    self.probes_dropped += 1
                elif len(probes.texts) < count:
                    known.add(gist(text))
                    probes.texts.append(text)
                    probes.labels.append(label)
            if len(probes.texts) == count:
                break
        if not probes.texts:
            raise NoProbeError(
                "The model wrote no usable probe: each was broken, or a copy of a demonstration. Try another model, "
                "data.template or task.temperature, or take real texts with task.probe_source=training."
            )
        return probes

    @cached_property
    def longest_probe(self) -> int:
        """A probe's most tokens: those of the longest demonstration's text, with the mark of its end."""
        return 2 + max(
            map(len, self.prompter.encode_all([text + self.prompter.template.end_of_text for text in self.spec.texts]))
        )

    def require_room(self, texts: Sequence[str]) -> None:
        """Refuse a prompt that would not fit the model's window with the longest of `texts` behind it."""
        prompter = self.prompter
        demonstrations = list(zip(self.spec.texts, self.spec.labels, strict=True))
        sizes = list(map(len, prompter.encode_all(texts)))
        longest = texts[sizes.index(max(sizes))]

        def needed(shots: int) -> int:
            pieces, (tail,) = prompter.prompt([demonstrations[:shots]], [longest])
            return sum(map(len, pieces)) + len(tail) + max(map(len, prompter.labels)) + MARGIN

        if self.model.window and (total := needed(len(demonstrations))) > self.model.window:
            fitting = bisect_right(range(1, len(demonstrations)), self.model.window, key=needed)
            query = f"the longest query ({longest[:40]!r}, {max(sizes):,} tokens)"
            remedy = f"At most {fitting} shots fit." if fitting > 1 else "Shorten that text, or choose another model."
            require_fits(self.model, total, f"task.shots={len(demonstrations)} with {query}", remedy)

    def _ask(self, prefixes: PrefixCache, blocks: Blocks, texts: Sequence[str]) -> list[list[float]]:
        pieces, tails = self.prompter.prompt(blocks, texts)
        prefix = prefixes.read(pieces)
        with self._exact_labels():
            return _scaled(prefixes.log_probabilities(prefix, tails, self.prompter.labels))

    def _exact_labels(self) -> AbstractContextManager[None]:
        return exact_logits(self.model.base.network, [token for label in self.prompter.labels for token in label])

    def _write(self, order: Order, count: int, temperature: float, seed: int) -> list[tuple[str, int]]:
        """`count` probes, each a text and its label. A broken probe has no text."""
        prompter = self.prompter
        blocks = self.blocks(order)
        random = torch.Generator().manual_seed(seed)

        def choose(logits: Tensor) -> Tensor:
            return sample(logits.cpu(), temperature, random)

        prefix = self.prefixes.read(prompter.probe_prompt(blocks))
        replies = self.prefixes.generate(prefix, count, self.longest_probe, choose, prompter.ends)
        texts = list(map(prompter.text_of, replies))
        if not (sound := list(filter(None, texts))):
            return [("", 0)] * count
        labels = dict(zip(sound, choose(torch.tensor(self._ask(self.prefixes, blocks, sound))).tolist(), strict=True))
        return [(text, labels.get(text, 0)) for text in texts]


def _scaled(log_p: Tensor) -> list[list[float]]:
    if not (log_p := log_p.log_softmax(1)).isfinite().all():
        raise RunError("The model's logits are not finite. Try model.dtype=float32 or bfloat16.")
    return log_p.tolist()
