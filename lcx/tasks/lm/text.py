"""Corpora: one stream of tokens, cut into three splits and then into windows."""

import hashlib
import itertools
import logging
import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from lcx.core.data import SplitName
from lcx.core.errors import UserError
from lcx.core.options import Count, OpenFraction
from lcx.data.text import tokenizer as tokenizers
from lcx.data.text.corpus import Corpus
from lcx.data.text.spec import TextSpec
from lcx.data.text.tokenizer import Tokenizer
from lcx.tasks.lm.bigram import Bigram
from lcx.tasks.lm.examples import IGNORED, Examples, Sequences
from lcx.tasks.lm.source import TextSource

log = logging.getLogger(__name__)


class Windows(Sequences):
    """Windows that score each token of `span` once or, past `most` of them, that many spread evenly over it.

    A window's context may reach back into an earlier split. Its targets never do.
    """

    def __init__(
        self, corpus: Corpus, span: range, length: int, *, most: int | None = None, baseline: Bigram | None = None,
        lengths: Sequence[int] = (), probes: int = 0,
    ) -> None:  # fmt: skip
        self.corpus, self.span, self.length, self.baseline = corpus, span, length, baseline
        self.whole = math.ceil(len(span) / length)
        self.count = min(self.whole, most or self.whole)
        # Half of the shortest length, so that every target has at least as much context.
        self.probe_size = min(len(span), max(1, min(lengths, default=0) // 2))
        super().__init__(lengths, min(probes, self.count, len(span) // self.probe_size))

    def __len__(self) -> int:
        return self.count

    def examples(self, ids: Tensor) -> Examples:
        firsts = self.span.start + ids.numpy() * self.whole // self.count * self.length
        # The last window steps back to be whole, and leaves out what the one before it has scored.
        ends = np.minimum(firsts + self.length, self.span.stop)
        return self._ending_at(ends, self.length, self.length, firsts)

    def probe(self, ids: Tensor, length: int) -> Examples:
        firsts = self.span.start + ids.numpy() * len(self.span) // self.probes
        return self._ending_at(firsts + self.probe_size, length, self.probe_size, firsts)

    def _ending_at(self, ends: np.ndarray, length: int, scored: int, firsts: np.ndarray) -> Examples:
        places = ends[:, None] + np.arange(-length - 1, 0)
        tokens = self.corpus.tokens[places].astype(np.int64)
        before, targets, places = tokens[:, -scored - 1 : -1], tokens[:, -scored:], places[:, -scored:]
        baseline = np.zeros(targets.shape) if self.baseline is None else self.baseline.loss(before, targets)
        return Examples(
            inputs=torch.from_numpy(tokens[:, :-1]),
            targets=torch.from_numpy(np.where(places >= firsts[:, None], targets, IGNORED)),
            sizes=torch.from_numpy(self.corpus.sizes[places].astype(np.int64)),
            baseline=torch.from_numpy(baseline),
        )


@dataclass(frozen=True, kw_only=True)
class TextData(TextSource):
    """A subclass says what the corpus is."""

    own_tokenizer: Callable[[], str] | None
    """The definition of the model's, if it has one."""
    tokenizer: str
    split: tuple[OpenFraction, OpenFraction, OpenFraction]
    eval_tokens: Count

    def __post_init__(self) -> None:
        if not math.isclose(sum(self.split), 1):
            raise UserError(f"data.split={list(self.split)} must add up to 1.")

    @abstractmethod
    def read(self, tokenizer: Tokenizer) -> Corpus: ...

    @property
    def origin(self) -> str | None:
        """Where the corpus lies, if it can change there."""
        return None

    def adopt(self, spec: TextSpec) -> None:
        if spec.tokenizer_name == self.tokenizer:
            vars(self)["_tokenizer"] = tokenizers.restore(spec.tokenizer)

    def prepare(self) -> None:
        self.read(self._tokenizer)

    @cached_property
    def spec(self) -> TextSpec:
        return TextSpec(
            vocabulary=self._tokenizer.vocabulary,
            length=self.length,
            tokenizer=self._tokenizer.definition,
            tokenizer_name=self.tokenizer,
            origin=self.origin,
            trained=self._spans["train"].stop,
            seen=self._spans["val"].stop,
        )

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256((self._corpus.fingerprint + self._tokenizer.definition).encode()).hexdigest()

    def items(self, name: SplitName) -> Windows:
        if name == "train":
            return Windows(self._corpus, self._spans[name], self.length)
        return Windows(
            self._corpus,
            self._spans[name],
            self.length,
            most=math.ceil(self.eval_tokens / self.length),
            baseline=self._bigram,
            lengths=self.lengths,
            probes=self.probes,
        )

    def require_like(self, spec: TextSpec, *, same_data: bool) -> None:
        super().require_like(spec, same_data=same_data)
        if same_data and self._spans["test"].start < spec.seen:
            raise UserError(
                "With this data.split, the test would hold text that the saved run has seen. Make it shorter."
            )
        if same_data and self._spans["val"].start < spec.trained:
            log.warning("With this data.split, validation holds text that the saved run was trained on.")
        if not same_data and self.origin and self.origin == spec.origin:
            raise UserError(
                f"{self.origin} has changed since the saved run read it, so the test might now hold text that it was "
                "trained on. Point data.path at the original, or at text that the run has not seen."
            )

    def own_prompt(self) -> str:
        start = self._spans["val"].start
        return self._tokenizer.decode(self._corpus.tokens[start : start + self.length].tolist())

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        return tokenizers.chosen(self.tokenizer, self.own_tokenizer)

    @cached_property
    def _corpus(self) -> Corpus:
        return self.read(self._tokenizer)

    @cached_property
    def _bigram(self) -> Bigram:
        return Bigram(self._corpus.tokens[: self._spans["train"].stop], self._tokenizer.vocabulary)

    @cached_property
    def _spans(self) -> dict[str, range]:
        """The places of each split's targets. The very first token is no target, since nothing comes before it."""
        total, longest = len(self._corpus.tokens), max(self.lengths)
        borders = [1, *(round(total * share) for share in itertools.accumulate(self.split))]
        spans = dict(zip(("train", "val", "test"), itertools.starmap(range, itertools.pairwise(borders)), strict=True))
        if len(spans["train"]) < longest or not all(spans.values()):
            key = "task.length" if len(spans["train"]) < self.length else "task.eval_lengths"
            raise UserError(
                f"The data has {total:,} tokens, too few for data.split={list(self.split)} and sequences of "
                f"{longest:,}. Give more text, or lower {key}."
            )
        return spans
