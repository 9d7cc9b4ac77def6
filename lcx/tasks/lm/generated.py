"""Generated text whose answers can only be recalled from far back. Only the answers are scored, and trained on."""

import hashlib
import math
import string
from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from lcx.core.data import SplitName
from lcx.core.errors import UserError
from lcx.core.options import Count, ForFit
from lcx.core.seeds import derive_seed
from lcx.data.draws import FEW_ITEMS, NOT_KEPT_APART, item_seed
from lcx.data.marks import MarkedSplit, Remainder, ScoredSplit
from lcx.data.text.reference import python_reference
from lcx.data.text.spec import TextSpec
from lcx.data.text.tokenizer import BYTES
from lcx.tasks.lm.examples import IGNORED, Examples, Sequences
from lcx.tasks.lm.source import TextSource

LOWER, UPPER, DIGITS = (
    np.frombuffer(symbols.encode(), np.uint8)
    for symbols in (string.ascii_lowercase, string.ascii_uppercase, string.digits)
)


@dataclass(frozen=True, kw_only=True)
class Generated(TextSource):
    """An item follows from its split and number alone, and has the same answers at any length."""

    size_unit: ClassVar[str] = "sequences"
    answer_symbols: ClassVar[int]

    train_items: ForFit[Count]
    eval_items: Count
    answer_length: Count

    def __post_init__(self) -> None:
        if min(self.lengths) < self.shortest():
            raise UserError(
                f"These items need {self.shortest()} tokens. Raise task.length and task.eval_lengths to that."
            )

    @abstractmethod
    def shortest(self) -> int: ...

    @property
    @abstractmethod
    def different_items(self) -> int:
        """The rough number of different items at the training length. Any from `FEW_ITEMS` on means many."""

    @abstractmethod
    def draw(self, random: np.random.Generator, size: int) -> tuple[np.ndarray, np.ndarray]:
        """`size` bytes, and which of the last of them are answers. Whatever depends on `size` is drawn last."""

    @property
    def spec(self) -> TextSpec:
        return TextSpec(
            vocabulary=256,
            length=self.length,
            tokenizer=BYTES,
            tokenizer_name=BYTES,
            answer_length=self.answer_length,
            items_apart=self.items_apart,
            marks=self.marks,
        )

    @property
    def fingerprint(self) -> str:
        texts = [self.text(derive_seed(0, "val", number), self.length)[0] for number in range(16)]
        sample = np.stack(texts)[:, :-1].astype(np.int64).tobytes()
        return hashlib.sha256(sample + repr((self.train_items, self.eval_items)).encode()).hexdigest()

    def text(self, seed: int, length: int) -> tuple[np.ndarray, np.ndarray]:
        """What `draw` gives for a sequence of `length` inputs."""
        return self.draw(np.random.default_rng(seed), length + 1)

    def mark(self, name: MarkedSplit) -> None:
        """The splits are drawn apart, so they need no marks."""

    def remainder(self, name: ScoredSplit) -> Remainder:
        return Remainder(0, True)

    def require_unseen(self) -> None:
        if "test" in self.splits_used and self.different_items < FEW_ITEMS and not self.items_apart:
            raise UserError(NOT_KEPT_APART)

    def items(self, name: SplitName) -> "Items":
        return Items(self, name)

    def own_prompt(self) -> str:
        text, _ = Items(self, "val").draw(0, self.length)
        return text[: -self.answer_length].tobytes().decode()


class Items(Sequences):
    def __init__(self, source: Generated, name: SplitName) -> None:
        super().__init__(*(() if name == "train" else (source.lengths, source.probes)))
        self.source = source
        self.name = name

    def __len__(self) -> int:
        return self.source.train_items if self.name == "train" else self.source.eval_items

    def draw(self, number: int, length: int) -> tuple[np.ndarray, np.ndarray]:
        source = self.source

        def content(seed: int) -> bytes:
            return source.text(seed, source.length)[0].tobytes()

        return source.text(item_seed(self.name, number, source.different_items, content), length)

    def examples(self, ids: Tensor) -> Examples:
        return self.probe(ids, self.source.length)

    def probe(self, ids: Tensor, length: int) -> Examples:
        drawn = [self.draw(number, length) for number in ids.tolist()]
        text, is_answer = (torch.from_numpy(np.stack(part)) for part in zip(*drawn, strict=True))
        targets = text[:, -is_answer.shape[1] :].long().where(is_answer, IGNORED)
        chance = torch.full(targets.shape, math.log(self.source.answer_symbols), dtype=torch.float64)
        return Examples(text[:, :-1].long(), targets, torch.ones_like(targets), chance)


@dataclass(frozen=True, kw_only=True)
class Recall(Generated):
    """Pairs such as `aQ`, a gap of digits, and then each key again, in another order, followed by its value.

    It is the multi-query associative recall of Arora et al. (arXiv 2312.04927), with all queries behind the gap.
    Values may repeat, so the earlier answers tell nothing of the later ones.
    """

    answer_symbols: ClassVar[int] = len(UPPER)

    pairs: Count
    key_length: Annotated[int, Field(ge=1, le=12)]  # 26**12 still fits 64 bits

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.pairs > len(LOWER) ** self.key_length:
            raise UserError(f"data.pairs={self.pairs} needs as many different keys. Raise data.key_length.")

    def shortest(self) -> int:
        return 2 * self.pairs * (self.key_length + self.answer_length)

    @cached_property
    def different_items(self) -> int:
        keys = math.perm(len(LOWER) ** self.key_length, self.pairs)
        values = len(UPPER) ** (self.pairs * self.answer_length)
        gaps = len(DIGITS) ** min(9, self.length + 1 - self.shortest())
        return keys * values * math.factorial(self.pairs) * gaps

    def draw(self, random: np.random.Generator, size: int) -> tuple[np.ndarray, np.ndarray]:
        numbers = random.choice(len(LOWER) ** self.key_length, self.pairs, replace=False)
        keys = LOWER[numbers[:, None] // len(LOWER) ** np.arange(self.key_length) % len(LOWER)]
        pairs = np.hstack([keys, UPPER[random.integers(len(UPPER), size=(self.pairs, self.answer_length))]])
        queries = pairs[random.permutation(self.pairs)].ravel()
        gap = DIGITS[random.integers(len(DIGITS), size=size - 2 * pairs.size)]
        return np.concatenate([pairs.ravel(), gap, queries]), np.arange(pairs.size) % pairs.shape[1] >= self.key_length


class Needle(Generated):
    """A pass key at a random depth in Python's reference, and a question for it (after Mohtashami and Jaggi, 2023)."""

    answer_symbols: ClassVar[int] = len(DIGITS)
    SAYING = np.frombuffer(b" The key is ", np.uint8)

    def shortest(self) -> int:
        return 2 * (len(self.SAYING) + self.answer_length) + 1

    @cached_property
    def different_items(self) -> int:
        filler = self.length + 1 - self.shortest()
        # The reference has about 400,000 places to begin at, and fewer different texts if they are short.
        fillers = min(400_000, 10 ** min(6, filler))
        return len(DIGITS) ** self.answer_length * fillers * (filler + 1)

    def draw(self, random: np.random.Generator, size: int) -> tuple[np.ndarray, np.ndarray]:
        needle = np.concatenate([self.SAYING, DIGITS[random.integers(len(DIGITS), size=self.answer_length)]])
        depth = random.random()
        start = random.integers(len(self._haystack))
        filler = size - 2 * len(needle) - 1
        hay = self._haystack.take(start + np.arange(filler), mode="wrap")
        at = round(depth * filler)
        text = np.concatenate([hay[:at], needle, self.SAYING[:1], hay[at:], needle])
        return text, np.ones(self.answer_length, bool)

    @cached_property
    def _haystack(self) -> np.ndarray:
        return np.frombuffer(" ".join(python_reference().split()).encode("ascii", "ignore"), np.uint8)
