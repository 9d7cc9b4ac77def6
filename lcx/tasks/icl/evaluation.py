"""Asking the model about prompts. Every answer goes through the run's cache."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Literal

import numpy as np
import torch
from scipy.special import log_softmax

from lcx.core.errors import RunError
from lcx.core.result_cache import ResultCache
from lcx.core.seeds import derive_seed
from lcx.data.labelled.rows import gist
from lcx.data.labelled.spec import Examples
from lcx.generation.loop import sample
from lcx.memory.costs import Costs
from lcx.memory.policy import Policy
from lcx.tasks.icl.calibration import Calibration
from lcx.tasks.icl.prompts import Blocks
from lcx.tasks.icl.reader import LanguageModelReader, Reader

ATTEMPTS = 3
SPARE = 1.25
"""How many probes are begun for each that is wanted."""

ProbeLabel = Literal["top", "sampled"]


class NoProbeError(RunError):
    pass


class PromptEvaluator:
    """Has the model label texts, and write probes, behind given demonstrations."""

    def __init__(self, reader: Reader, classes: int, cache: ResultCache) -> None:
        self.reader = reader
        self.classes = classes
        self.cache = cache
        self.probes_begun = 0
        self.probes_dropped = 0

    def answers(self, prompts: Sequence[Blocks], texts: Sequence[str], offsets: np.ndarray | None = None) -> np.ndarray:
        """The log-probabilities, [texts, labels], scaled to add up to 1 over the labels.

        Args:
            prompts: Their log-probabilities are averaged.
            texts: The queries.
            offsets: What will be added before the top label is taken, [labels] or [texts, labels]. Labels that cannot
                win, with them or without, may then be skipped. If None, all are read whole.
        """
        if not self.reader.skips_labels:
            offsets = None
        key = ["answers", prompts, texts, None if offsets is None else offsets.tolist()]
        for_each = None if offsets is None else np.broadcast_to(offsets, (len(texts), self.classes))
        return np.array(self.cache.get_or_compute(key, lambda: _scaled(self.reader.ask(prompts, texts, for_each))))

    def uncalibrated(self, blocks: Blocks, texts: Sequence[str]) -> np.ndarray:
        """The answers behind one prompt, where nothing will be added to them."""
        return self.answers([blocks], texts, np.zeros(self.classes))

    def calibration(self, prompts: Sequence[Blocks], rows: Examples) -> Calibration:
        """No label is skipped for these rows, so that skipping cannot change the calibration, nor any prediction."""
        if not rows.texts:
            return Calibration.none(self.classes)
        return Calibration.fit(self.answers(prompts, rows.texts), np.array(rows.labels))

    def answers_from_memory(self, blocks: Blocks, texts: Sequence[str], policy: Policy) -> tuple[np.ndarray, Costs]:
        def ask() -> tuple[list[list[float]], Costs]:
            assert isinstance(self.reader, LanguageModelReader)
            costs = Costs()
            return _scaled(self.reader.ask_from_memory(blocks, texts, policy, costs)), costs

        log_p, costs = self.cache.get_or_compute(["answers from memory", blocks, texts], ask)
        return np.array(log_p), Costs(costs)

    def full_cache_bytes(self, blocks: Blocks, texts: Sequence[str]) -> int | None:
        """What `answers_from_memory` would hold with no policy, if the model has a cache."""
        if not isinstance(self.reader, LanguageModelReader):
            return None
        measure = partial(self.reader.full_cache_bytes, blocks, texts)
        return self.cache.get_or_compute(["full cache bytes", blocks, texts], measure)

    def blank_answer(self, blocks: Blocks) -> np.ndarray:
        """The log-probabilities for an empty query, behind the same labels with no texts."""
        return self.answers([[[("", label) for _, label in block] for block in blocks]], [""])[0]

    def write_probes(
        self, writers: Sequence[Blocks], count: int, temperature: float, label: ProbeLabel, seed: int
    ) -> Examples:
        """Examples that the model writes behind these prompts. One that is broken, or a copy, is dropped."""
        known = {gist(text) for block in writers[0] for text, _ in block}
        probes = Examples([], [])
        for attempt in range(ATTEMPTS):
            share = math.ceil(SPARE * (count - len(probes.texts)) / len(writers))
            written = []
            for place, blocks in enumerate(writers):
                how = blocks, share, temperature, label, derive_seed(seed, attempt, place)
                written.append(self.cache.get_or_compute(["probes", *how], partial(self._write, *how)))
            for text, own_label in (probe for turn in zip(*written, strict=True) for probe in turn):
                self.probes_begun += 1
                if not text or gist(text) in known:
                    self.probes_dropped += 1
                elif len(probes.texts) < count:
                    known.add(gist(text))
                    probes.texts.append(text)
                    probes.labels.append(own_label)
            if len(probes.texts) == count:
                break
        if not probes.texts:
            raise NoProbeError(
                "The model wrote no usable probe: each was broken, or a copy of a demonstration. Try another model, "
                "data.template or task.temperature, or take real texts with task.probe_source=training."
            )
        return probes

    def _write(
        self, blocks: Blocks, count: int, temperature: float, label: ProbeLabel, seed: int
    ) -> list[tuple[str, int]]:
        """`count` probes, each a text and its label. A broken probe has no text."""
        random = torch.Generator().manual_seed(seed)
        texts = self.reader.write(blocks, count, temperature, random)
        if not (sound := list(filter(None, texts))):
            return [("", 0)] * count
        log_p = torch.tensor(_scaled(self.reader.ask([blocks], sound, np.zeros((len(sound), self.classes)))))
        chosen = log_p.argmax(1) if label == "top" else sample(log_p, temperature, random)
        labels = dict(zip(sound, chosen.tolist(), strict=True))
        return [(text, labels.get(text, 0)) for text in texts]


def _scaled(log_p: np.ndarray) -> list[list[float]]:
    if not np.isfinite(log_p).all():
        raise RunError("The model's logits are not finite. Try model.dtype=float32 or bfloat16.")
    return log_softmax(log_p, 1).tolist()
