"""Path-following labels: would the small model's token lead the large one away from its own answer?"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from itertools import repeat
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from lcx.core.seeds import digest
from lcx.data.cache import cached_file, load_cached_tensors
from lcx.generation.model import Tokens
from lcx.kernels.compile_time import work_clock
from lcx.tasks.routing.decoding import PairDecoder, Proposals
from lcx.tasks.routing.packed_cache import PackedCache
from lcx.tasks.routing.verifiers import Fork, Verifier

SENTENCE_END = re.compile(r"\n|(?<!\d)[.!?]$|[.!?]\s")
"""After a digit a full stop may be a decimal point, so it takes the next token to tell."""
BRANCHES = 128
"""The continuations that are written side by side."""
LOGITS = 512
"""The places whose logits are held at once."""
VERSION = 2
"""The version of what the cache holds."""


class Kind(IntEnum):
    IDENTICAL, NEUTRAL, DIVERGENT = range(3)


class Labels(NamedTuple):
    """The large model's answer to a prompt, with a label and the small model's proposal for each of its tokens."""

    answer: Tensor
    kind: Tensor
    proposals: Proposals
    seconds: float
    """This prompt's share of the time that labelling took."""


@dataclass(frozen=True, kw_only=True)
class Labeller:
    decoder: PairDecoder
    verify: Verifier
    sentence_tokens: int

    def label(self, prompts: Sequence[Tokens]) -> list[Labels]:
        began = work_clock()
        pair = self.decoder.pair
        large = PackedCache(pair.large, len(prompts))
        answers = self.decoder.continue_all(large, prompts)
        proposals = []
        kinds = [torch.full([len(answer)], Kind.IDENTICAL) for answer in answers]
        forks = []
        for number, (prompt, answer) in enumerate(zip(prompts, answers, strict=True)):
            proposals.append(found := self._propose(prompt, answer))
            forks += [(number, at, token) for at, token in enumerate(found.token.tolist()) if token != answer[at]]
        for some in (forks[at : at + BRANCHES] for at in range(0, len(forks), BRANCHES)):
            others = self._follow(large.copy(), [(text, len(prompts[text]) + at, token) for text, at, token in some])
            sentences = [
                self._fork(prompts[number], answers[number], at, other)
                for (number, at, _), other in zip(some, others, strict=True)
            ]
            for (number, at, _), diverges in zip(some, self.verify(sentences), strict=True):
                kinds[number][at] = Kind.DIVERGENT if diverges else Kind.NEUTRAL
        seconds = (work_clock() - began) / len(prompts)
        return list(map(Labels, map(torch.tensor, answers), kinds, proposals, repeat(seconds)))

    def _propose(self, prompt: Tokens, answer: Tokens) -> Proposals:
        """What the small model would write in the place of each token of the answer."""
        small = PackedCache(self.decoder.pair.small, 1)
        text = prompt + answer[:-1]
        parts = []
        for at in range(0, len(answer), LOGITS):
            unread = text[small.lengths[0] : len(prompt) + at + LOGITS - 1]
            parts.append(Proposals.of(small.read({0: unread}, [min(LOGITS, len(answer) - at)])))
        return Proposals(*(torch.cat(field).cpu() for field in zip(*parts, strict=True)))

    def _follow(self, large: PackedCache, forks: Sequence[tuple[int, int, int]]) -> list[Tokens]:
        """Each (text, place, token) continued by the large model, to the end of the sentence."""
        starts = {large.branch(number, place): [token] for number, place, token in forks}
        going = {branch: start for branch, start in starts.items() if not self._ends_sentence(start)}
        rests = large.generate(going, self.sentence_tokens, lambda at, rest: self._ends_sentence(starts[at] + rest))
        return [start + rests.get(branch, []) for branch, start in starts.items()]

    def _ends_sentence(self, tokens: Tokens) -> bool:
        if len(tokens) >= self.sentence_tokens or tokens[-1] in self.decoder.pair.ends:
            return True
        return bool(SENTENCE_END.search(self._text(tokens)))

    def _parts_sentences(self, token: int, following: int) -> bool:
        before = self._text([token])
        after = self._text([following])
        return before.endswith("\n") or (before.endswith((".", "!", "?")) and after[:1].isspace())

    def _fork(self, prompt: Tokens, answer: Tokens, at: int, other: Tokens) -> Fork:
        ends = (end for end in range(at + 1, len(answer)) if self._ends_sentence(answer[at:end]))
        if (end := next(ends, len(answer))) == len(answer) and not self._ends_sentence(answer[at:]):
            other = other[: end - at]  # the limit on its length cut the answer short, so cut both alike
        start = next((start for start in range(at, 0, -1) if self._parts_sentences(*answer[start - 1 : start + 1])), 0)
        return Fork(*map(self._text, (prompt + answer[:start], answer[start:end], answer[start:at] + other)))

    def _text(self, tokens: Tokens) -> str:
        return self.decoder.pair.tokenizer.decode(tokens, skip_special_tokens=True)


def cached(identity: dict[str, Any], prompts: Sequence[Tokens], label: Callable[..., list[Labels]]) -> list[Labels]:
    """The prompts' labels, through the user's cache. They are mapped from its file, and take no memory."""

    def save(path: Path) -> None:
        torch.save([(answer, kind, tuple(found), seconds) for answer, kind, found, seconds in label(prompts)], path)

    path = cached_file("routing", identity | {"version": VERSION, "prompts": digest(prompts)}, ".pt", save)
    stored = load_cached_tensors(path, mmap=True)
    return [Labels(answer, kind, Proposals(*found), seconds) for answer, kind, found, seconds in stored]
