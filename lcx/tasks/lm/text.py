"""Corpora: one stream of tokens, cut into three splits and then into windows."""

import hashlib
import itertools
import math
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from lcx.core.data import SPLIT_NAMES, SplitName
from lcx.core.errors import UserError
from lcx.core.options import Count, OpenFraction
from lcx.data.marks import MarkedSplit, Record, Remainder, ScoredSplit, unpack
from lcx.data.text import tokenizer as tokenizers
from lcx.data.text.spec import TextSpec
from lcx.data.text.tokenizer import Tokenizer
from lcx.tasks.lm.bigram import Bigram
from lcx.tasks.lm.corpus import Corpus
from lcx.tasks.lm.examples import IGNORED, Examples, Sequences
from lcx.tasks.lm.seen import Chunks, without
from lcx.tasks.lm.source import TextSource


class Windows(Sequences):
    """Windows that score each token of `spans` once or, past `max_windows` of them, that many spread evenly over them.

    A window's context may reach back before its span. Its targets never do.
    """

    def __init__(
        self, corpus: Corpus, spans: Sequence[range], length: int, *, max_windows: int | None = None,
        baseline: Bigram | None = None, lengths: Sequence[int] = (), probes: int = 0, left_out: int = 0,
    ) -> None:  # fmt: skip
        self.corpus = corpus
        self.length = length
        self.baseline = baseline
        self.left_out = left_out
        self.starts = np.array([span.start for span in spans])
        self.sizes = np.array([len(span) for span in spans])
        self.windows = -(-self.sizes // length)  # in each span
        self.whole = int(self.windows.sum())
        self.count = min(self.whole, max_windows or self.whole)
        self.tokens = int(self.sizes.sum())
        # Half of the shortest length, so that every target has at least as much context.
        self.probe_size = min(self.tokens, max(1, min(lengths, default=0) // 2))
        super().__init__(lengths, min(probes, self.count, self.tokens // self.probe_size))

    def __len__(self) -> int:
        return self.count

    def examples(self, ids: Tensor) -> Examples:
        span, window = _locate(ids.numpy() * self.whole // self.count, self.windows)
        return self._starting_at(span, window * self.length, self.length, self.length)

    def probe(self, ids: Tensor, length: int) -> Examples:
        span, offset = _locate(ids.numpy() * self.tokens // self.probes, self.sizes)
        return self._starting_at(span, offset, length, self.probe_size)

    def _starting_at(self, span: np.ndarray, offset: np.ndarray, length: int, scored: int) -> Examples:
        """Sequences of `length` inputs, whose `scored` targets begin `offset` tokens into their spans."""
        firsts = self.starts[span] + offset
        # A span's last window steps back to be whole, and leaves out what lies before its first target.
        ends = self.starts[span] + np.minimum(offset + scored, self.sizes[span])
        places = ends[:, None] + np.arange(-length - 1, 0)
        tokens = self.corpus.tokens[places].astype(np.int64)
        before = tokens[:, -scored - 1 : -1]
        targets = tokens[:, -scored:]
        places = places[:, -scored:]
        baseline = np.zeros(targets.shape) if self.baseline is None else self.baseline.loss(before, targets)
        return Examples(
            inputs=torch.from_numpy(tokens[:, :-1]),
            targets=torch.from_numpy(np.where(places >= firsts[:, None], targets, IGNORED)),
            sizes=torch.from_numpy(self.corpus.sizes[places].astype(np.int64)),
            baseline=torch.from_numpy(baseline),
        )


def _locate(numbers: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For things numbered through several spans that hold `counts` of them: the span, and the number within it."""
    ends = counts.cumsum()
    span = ends.searchsorted(numbers, side="right")
    return span, numbers - (ends - counts)[span]


@dataclass(frozen=True, kw_only=True)
class TextData(TextSource):
    """A source of one stream of text. A subclass says what the corpus is."""

    caches: ClassVar[tuple[str, ...]] = ("_unseen",)

    own_tokenizer: Callable[[], str] | None
    """The definition of the model's, if it has one."""
    tokenizer: str
    split: tuple[OpenFraction, OpenFraction, OpenFraction]
    eval_tokens: Count
    skip_repeats: bool

    def __post_init__(self) -> None:
        if not math.isclose(sum(self.split), 1):
            raise UserError(f"data.split={list(self.split)} must add up to 1.")

    @abstractmethod
    def read(self, tokenizer: Tokenizer) -> Corpus: ...

    def adopt(self, spec: TextSpec | None) -> None:
        super().adopt(spec)
        if spec is not None and spec.tokenizer_name == self.tokenizer:
            vars(self)["_tokenizer"] = tokenizers.restore(spec.tokenizer)

    def prepare(self) -> None:
        self._chunks  # noqa: B018

    @property
    def spec(self) -> TextSpec:
        return TextSpec(
            vocabulary=self._tokenizer.vocabulary,
            length=self.length,
            tokenizer=self._tokenizer.definition,
            tokenizer_name=self.tokenizer,
            items_apart=self.items_apart,
            marks=self.marks,
        )

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256((self._corpus.fingerprint + self._tokenizer.definition).encode()).hexdigest()

    def items(self, name: SplitName) -> Windows:
        if name == "train":
            return Windows(self._corpus, [self._spans[name]], self.length)
        self.require_remainder(name)
        return Windows(
            self._corpus,
            self._unseen_spans(name),
            self.length,
            max_windows=math.ceil(self.eval_tokens / self.length),
            baseline=self._bigram,
            lengths=self.lengths,
            probes=self.probes,
            left_out=self.remainder(name).left_out,
        )

    def split_size(self, name: SplitName) -> int:
        return self.items(name).tokens

    def mark(self, name: MarkedSplit) -> Record:
        if name not in self._records:
            self._records[name] = self._chunks.mark(self._spans[name])
        return self._records[name]

    def remainder(self, name: ScoredSplit) -> Remainder:
        kept = sum(map(len, self._unseen_spans(name)))
        return Remainder(len(self._spans[name]) - kept, kept > 0)

    def own_prompt(self) -> str:
        start = self._spans["val"].start
        return self._tokenizer.decode(self._corpus.tokens[start : start + self.length].tolist())

    def _unseen_spans(self, name: ScoredSplit) -> list[range]:
        if name not in self._unseen:
            passages = [each for record in self.barred_records(name) for each in self._seen_passages(name, record)]
            self._unseen[name] = without(self._spans[name], passages)
        return self._unseen[name]

    def _seen_passages(self, name: ScoredSplit, record: str) -> list[range]:
        """A record may hold only a sample. Where it is that of an earlier split here, all of that text is compared."""
        earlier: list[MarkedSplit] = ["train"] if name == "val" else ["train", "val"]
        saved = unpack(record)
        for split in earlier:
            if all(np.array_equal(saved[key], own) for key, own in self.mark(split).items()):
                return self._chunks.repeats(self._spans[name], self._spans[split]) if self.skip_repeats else []
        return self._chunks.find(self._spans[name], saved)

    @cached_property
    def _unseen(self) -> dict[ScoredSplit, list[range]]:
        return {}

    @cached_property
    def _records(self) -> dict[MarkedSplit, Record]:
        return {}

    @cached_property
    def _chunks(self) -> Chunks:
        return Chunks(self._corpus, self._tokenizer)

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
    def _spans(self) -> dict[SplitName, range]:
        """The places of each split's targets. The very first token is no target, since nothing comes before it."""
        total = len(self._corpus.tokens)
        longest = max(self.lengths)
        borders = [1, *(round(total * share) for share in itertools.accumulate(self.split))]
        spans = dict(zip(SPLIT_NAMES, itertools.starmap(range, itertools.pairwise(borders)), strict=True))
        if len(spans["train"]) < longest or not all(spans.values()):
            key = "task.length" if len(spans["train"]) < self.length else "task.eval_lengths"
            raise UserError(
                f"The data has {total:,} tokens, too few for data.split={list(self.split)} and sequences of "
                f"{longest:,}. Give more text, or lower {key}."
            )
        return spans
